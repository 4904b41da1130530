"""Makes a sealed run for `forgebot doctor`, and looks from inside at what it can reach.

It tries only a file, a key and two listeners that it has made itself.
"""

import asyncio
import os
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, contextmanager
from pathlib import Path

from msgspec import Struct

from forgebot_agents import environment, sandbox, storage
from forgebot_agents.chores.locked_workspace import WorkspaceRef
from forgebot_agents.errors import PreparationError, SandboxError
from forgebot_agents.masking import Secrets
from forgebot_agents.profiles import Profile
from forgebot_agents.sandbox.mounts import MountRule
from forgebot_agents.sandbox.own_home import OwnHome
from forgebot_agents.shell import SH, Shell
from forgebot_agents.wire import Launch
from forgebot_agents.workspace.git import Git

PROGRAM_SECONDS = 60
_INSIDE = """
import http.client, os, pathlib, sys
gateway, other, file = sys.argv[1:]
def status(address, url):
    try:
        connection = http.client.HTTPConnection(address, timeout=20)
        connection.request("GET", url)
        return connection.getresponse().status
    except OSError:
        return None
proxy = os.environ["http_proxy"].removeprefix("http://")
status(other, "/"), status(proxy, f"http://{other}/"), status(proxy, f"http://{gateway}/")
print(os.environ, os.path.exists(file) and pathlib.Path(file).read_text())
pathlib.Path(file).write_text("written")
"""


class Seal(Struct, tag="seal"):
    """A request to try a sealed run, and to start these agents in it."""

    agents: dict[str, Profile]
    visible: list[str]
    hidden: list[str]
    secrets: list[str]


async def examine(request: Seal) -> dict[str, object]:
    """Return what got through the seal and which agents do not start in it, or the `trouble`."""
    ref = WorkspaceRef(f"seal-{os.getpid()}", f"seal-{os.getpid()}", sandbox=True)
    paths = ref.paths
    try:
        paths.root.mkdir(0o700, parents=True, exist_ok=True)
        for folder in (paths.workspace, paths.cache, paths.scratch, paths.own_home):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return await _try_a_run(request, ref)
    except (PreparationError, OSError) as error:
        return {"trouble": Secrets(request.secrets).mask(str(error))}
    finally:
        for folder in (paths.workspace, paths.cache, paths.temporary, paths.homes):
            storage.remove(folder)


async def _try_a_run(request: Seal, ref: WorkspaceRef) -> dict[str, object]:
    from forgebot_agents.network.run_network import RunNetwork  # No other chore needs it.

    key, text, reached = secrets.token_hex(), secrets.token_hex(), set[str]()
    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(_listener(reached))
        other = await stack.enter_async_context(_listener(reached))
        file = stack.enter_context(_file_in_home(text))
        launch = Launch(
            session=ref.workspace,
            thread="",
            location="",
            gateway=f"http://{gateway}",
            runner_token="",
            agent_token="",
            checkout=ref.checkout,
            agents=request.agents,
            env={"ANTHROPIC_API_KEY": key},
            sealed=True,
            visible=tuple(request.visible),
            hidden=tuple(request.hidden),
        )
        network = RunNetwork(launch, lambda event: None, lambda: asyncio.sleep(0))
        stack.callback(network.close)
        run = _SealedRun(network.launch, ref.paths, await network.open(lambda text: None))
        worked, seen = await run.python(_INSIDE, gateway, other, str(file))
        if not worked:
            raise SandboxError(seen)
        leaks = {
            "reaches a port of the host's loopback": other in reached,
            "cannot reach its gateway": gateway not in reached,
            "holds the real API key": key in seen,
            "reads the account's home": text in seen,
            "writes the account's home": text not in file.read_text(),
        }
        mask = Secrets(request.secrets).mask
        troubles = {name: await run.start(each) for name, each in network.launch.agents.items()}
    return {
        "flaws": [flaw for flaw, is_found in leaks.items() if is_found],
        "agents": {name: mask(words)[-300:] for name, words in troubles.items() if words},
    }


class _SealedRun:
    """Runs programs with the home and the network that a runner would give them."""

    def __init__(self, launch: Launch, paths: storage.WorkspacePaths, entry: list[str]) -> None:
        self._launch, self._paths, self._entry = launch, paths, entry
        self._base = environment.from_account(os.environ, Path.home())
        self._git = sandbox.trusted_program("git", self._base) or "git"
        self._home = OwnHome(launch, paths, self._base, self._git)

    async def python(self, source: str, *arguments: str) -> tuple[bool, str]:
        command = [sys.executable, "-IS", "-c", source, *arguments]
        return await self._run(self._home.rules, self._environment({}), command)

    async def start(self, profile: Profile) -> str:
        """Ask an agent for its version, and return why that fails, if it does."""
        env = self._environment(profile.env)
        with closing(self._home.for_agent(profile, env, None)) as home:
            worked, said = await self._run(home.rules, env, [*profile.command, "--version"])
        return "" if worked else " ".join(said.split()) or "it failed without a word"

    def _environment(self, more: Mapping[str, str]) -> dict[str, str]:
        return environment.for_run(self._launch, self._base, self._paths.scratch, more)

    async def _run(
        self, rules: Sequence[MountRule], env: dict[str, str], command: Sequence[str]
    ) -> tuple[bool, str]:
        paths = self._paths
        box = sandbox.Sandbox(
            self._launch, paths, self._base, self._git, rules, network=self._entry
        )
        try:
            async with (
                aclosing(Shell(box.confine([SH], env), paths.workspace, env)) as shell,
                asyncio.timeout(PROGRAM_SECONDS),
            ):
                result = await Git(self._git, shell).run_program(*command)
        except TimeoutError:
            return False, f"no answer in {PROGRAM_SECONDS} s"
        return result.ok, result.output if result.ok else result.stderr


@contextmanager
def _file_in_home(text: str) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile("w", dir=Path.home(), prefix=".seal-") as file:
        print(text, file=file, flush=True)
        yield Path(file.name)


@asynccontextmanager
async def _listener(reached: set[str]) -> AsyncIterator[str]:
    """Listen on the host's loopback, and yield the address. A connection adds it to `reached`."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        reached.add(address)
        with closing(writer):
            await reader.read(4096)
            writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield address
