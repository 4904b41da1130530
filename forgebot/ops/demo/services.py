"""Runs the demo's bridge and gateway, which are the same programs that a server runs."""

import os
import pwd
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import tomli_w

from forgebot.errors import ForgebotError
from forgebot.ops.demo.gitea import HOST, User, free_port
from forgebot_agents.profiles import AGENTS

STAND_IN = "stand-in"
START_SECONDS = 120
# What tells the agents their logins and providers, and how to get through a firewall.
_FOR_AGENTS = re.compile("|".join(rf"{p}\w+" for a in AGENTS.values() for p in a.variable_prefixes))
_FOR_NETWORK = re.compile(r"(https?|all|no)_proxy|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS", re.IGNORECASE)


Check = Callable[[], None]
"""A function that raises if a service has ended."""


@dataclass(frozen=True)
class Layout:
    """The demo's folder, port and secrets."""

    folder: Path
    port: int = field(default_factory=free_port)
    admin_token: str = field(default_factory=lambda: secrets.token_hex(16))
    webhook_secret: str = field(default_factory=lambda: secrets.token_hex(16))

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def socket(self) -> Path:
        return self.folder / "aaau.sock"

    @property
    def config(self) -> Path:
        return self.folder / "forgebot.toml"


def write_config(
    layout: Layout, forge_url: str, bot: User, person: User, agent: str, *, sandbox: bool
) -> None:
    stand_in = {
        "protocol": "command",
        "command": [sys.executable, "-m", "forgebot.ops.demo.stand_in"],
    }
    real = {"env": {name: {"env": name} for name in _variables(_FOR_AGENTS)}}
    server = {
        "listen": f"{HOST}:{layout.port}",
        "internal_listen": f"{HOST}:{free_port()}",
        "public_url": layout.url,
        "data_dir": "data",
        "admin_token": layout.admin_token,
    }
    forge = {
        "kind": "gitea",
        "url": forge_url,
        "token": bot.token,
        "webhook_secret": layout.webhook_secret,
        "poll_seconds": 10,
        "allowed_users": [person.login],
        "allowed_repos": [f"{person.login}/*"],
    }
    runs = {
        "sequence": [agent],
        "sandbox": "sealed" if sandbox else False,
        "network_requests": True,
        "conflict_rounds": 1,
    }
    document = {
        "server": server,
        "forges": {"demo": forge},
        "runs": runs,
        "hosts": {"local": {"socket": str(layout.socket)}},
        "agents": {agent: stand_in if agent == STAND_IN else real},
    }
    layout.config.write_text(tomli_w.dumps(document), encoding="utf-8")


def _variables(names: re.Pattern[str]) -> dict[str, str]:
    return {
        name: text for name, text in os.environ.items() if names.fullmatch(name) and text.strip()
    }


@contextmanager
def tidying(home: Path) -> Iterator[None]:
    """Remove, on exit, the workspaces and caches that appeared in this home meanwhile."""
    root = home / ".local/share/forgebot"
    before = {*root.glob("*/*")} if root.exists() else None
    try:
        yield
    finally:
        for path in [root] if before is None else {*root.glob("*/*")} - before:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def bridge(layout: Layout, path: str, home: Path) -> AbstractContextManager[Check]:
    """Run a bridge under our own account for as long as the context lasts."""
    account = pwd.getpwuid(os.geteuid()).pw_name
    command = ["aaau.server_cli", "run", "-u", account, "-s", str(layout.socket)]
    command += ["-l", str(layout.folder / "audit")]
    env = {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", **_variables(_FOR_NETWORK)}
    return _service("bridge", layout, command, env, layout.socket.exists)


def gateway(layout: Layout) -> AbstractContextManager[Check]:
    """Run the gateway for as long as the context lasts."""

    def is_up() -> bool:
        with suppress(httpx.HTTPError):
            return httpx.get(f"{layout.url}/healthz", trust_env=False).is_success
        return False

    command = ["forgebot", "-c", str(layout.config), "serve"]
    env = {"LANG": "C.UTF-8", **_variables(_FOR_AGENTS)}
    return _service("gateway", layout, command, env, is_up)


@contextmanager
def _service(
    name: str,
    layout: Layout,
    module: Sequence[str],
    env: Mapping[str, str],
    is_up: Callable[[], bool],
) -> Iterator[Check]:
    """Start a Python module, wait until it is up, and stop it on exit."""
    log = layout.folder / f"{name}.log"
    with log.open("wb") as output:
        # In a session of its own, so that Ctrl-C reaches only us, and we stop things in order.
        process = subprocess.Popen(
            [sys.executable, "-m", *module],
            cwd=layout.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def check() -> None:
        if process.poll() is not None:
            raise ForgebotError(f"the {name} has ended:\n{log.read_text(errors='replace')[-2000:]}")

    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_up():
            if process.poll() is not None or time.monotonic() > deadline:
                raise ForgebotError(f"the {name} did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.05)
        yield check
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
