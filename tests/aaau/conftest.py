import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from aaau.client import Bridge
from tests.aaau.desk import Desk, processes_of
from tests.support.bridge import BridgeServer
from tests.support.waiting import until


@pytest.fixture(scope="session")
def cast(accounts):
    """The agent is in every group, as if by an administrator's mistake."""
    groups = operators, watchers, admins = [accounts.group(role) for role in ("op", "wa", "ad")]
    return SimpleNamespace(
        group=operators,
        config=f'watcher_group = "{watchers}"\nadmin_group = "{admins}"\n',
        agent=accounts.user("agent", *groups),
        operator=accounts.user("operator", operators),
        colleague=accounts.user("colleague", operators),
        watcher=accounts.user("watcher", watchers),
        admin=accounts.user("admin", admins),
        stranger=accounts.user("stranger"),
    )


@pytest.fixture(scope="session")
def shared_server(installed, cast):
    with tempfile.TemporaryDirectory(prefix="fbt-") as folder:
        Path(folder).chmod(0o755)
        env = {"SERVER_SECRET": "hunter2"}
        with BridgeServer(
            installed, folder, cast.agent, cast.group, config=cast.config, env=env
        ) as server:
            yield server


@pytest.fixture
def desk(installed, shared_server, cast):
    """The operator, at a server that other tests use too."""
    logged = len(shared_server.output)
    with closing(Desk(installed, shared_server, cast.operator)) as desk:
        yield desk
    if pids := processes_of(cast.agent.uid):
        subprocess.run(cast.agent.command("/bin/sh", "-c", 'kill -KILL "$@"', "kill", *pids))
    until(lambda: not any(Path(f"{shared_server.socket}.d").iterdir()))
    assert shared_server.output[logged:] == ""


@pytest.fixture
def own_desk(installed, public_tmp, cast):
    """Makes a server with settings of its own, and seats the operator at it."""
    with ExitStack() as stack:

        def make(config="", **options):
            server = BridgeServer(
                installed,
                public_tmp,
                cast.agent,
                cast.group,
                config=cast.config + config,
                **options,
            )
            stack.callback(lambda: assert_no_crash(server))
            stack.enter_context(server)
            return stack.enter_context(closing(Desk(installed, server, cast.operator)))

        yield make


def assert_no_crash(server):
    assert "Traceback" not in server.output, server.output


@pytest.fixture
async def bridge(desk):
    """The client library, as root."""
    client = Bridge(desk.server.socket, timeout=60)
    yield client
    await client.close()
