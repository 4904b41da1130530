"""`forgebot attach` and `forgebot login`, which lead a person's terminal to the bridge."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from aaau.client import BridgeError, SessionInfo
from forgebot.cli.output import Json, one_line, progress, say
from forgebot.cli.remote import GatewayClient, OutOfReach, Refused
from forgebot.config import agents
from forgebot.config.hosts import DEFAULT_SOCKET, HostSettings
from forgebot.config.settings import Settings
from forgebot.config.values import Secret
from forgebot.errors import ConfigError, ForgebotError
from forgebot.host import bridge_to

_THREAD_URL = re.compile(
    r"https?://[^/]+/(?P<repo>[^?#]+?)(?:/-)?/(?:issues|work_items|pulls?|merge_requests)"
    r"/(?P<number>[0-9]+)(?:[/?#].*)?"
)


def attach(settings: Settings, name: str, *, readonly: bool) -> NoReturn:
    """Join a thread's session in this terminal, opening one if the thread has none."""
    try:
        with closing(GatewayClient(settings.server)) as gateway:
            thread = _live_thread(settings, gateway, name, readonly=readonly)
        host, session = _host(settings, thread["host"]), thread["session"]
    except OutOfReach as error:
        # Runs outlive the gateway, and the bridge lets its whole group join them.
        if not (found := _ask_the_bridges(settings, name)):
            raise OutOfReach(f"no live session has that name, and {error}") from None
        host, session = found
    _join(host, session, readonly=readonly)


def attach_without_config(config: Path, name: str, *, readonly: bool) -> NoReturn:
    """Join a live session on this machine's bridge, which takes only membership of its group."""
    host = HostSettings.model_construct(
        socket=Path(os.environ.get("AAAU_SOCKET") or DEFAULT_SOCKET)
    )
    lead = f"this account cannot read {config}"
    try:
        session = _named(_sessions(host), name)
    except BridgeError as error:
        advice = "Name a config with -c FILE, or the bridge's socket in AAAU_SOCKET."
        raise ForgebotError(f"{lead}, and {str(error).rstrip('.')}. {advice}") from None
    if session is None:
        advice = "To open one, mention the bot with `/shell` in the thread, and attach again."
        raise ForgebotError(f"no live session has that name, and {lead}. {advice}")
    _join(host, session, readonly=readonly)


def _join(host: HostSettings, session: str, *, readonly: bool) -> NoReturn:
    arguments = ["-n", session, *(["-r"] if readonly else [])]
    if host.url:
        sys.exit(_run_aaau(host, *arguments))
    os.execv(sys.executable, _aaau(host, *arguments))


def _live_thread(settings: Settings, gateway: GatewayClient, name: str, *, readonly: bool) -> Json:
    """Wait until the thread has a session to join, asking for one if it is idle."""
    name = gateway.get("/v1/thread", name=name)["id"]
    asked_for_shell = False
    with progress() as report:
        for thread in gateway.watch("/v1/thread", name=name):
            state, phase = thread["state"], thread["phase"]
            # What is typed before a new shell has opened would be a message to the agent.
            is_ready = phase != "ending" and not (asked_for_shell and phase == "starting")
            if state == "running" and is_ready:
                break
            if not thread["settled"]:
                continue
            if state == "idle" and (readonly or asked_for_shell):
                lead = "nothing is running in" if readonly else "no session could be opened for"
                raise ForgebotError(f"{lead} {thread['ref']}: see `forgebot why {name}`")
            if state in ("idle", "waiting") and not (readonly or asked_for_shell):
                _check_can_join(settings, thread["host"])
                gateway.act("POST", "/v1/thread/shell", name=name)
                asked_for_shell = True
            else:
                report(f"Waiting for the session of {thread['ref']}. {thread['reason'] or ''}")
    return thread


def _check_can_join(settings: Settings, host: str | None) -> None:
    """Fail early if we could not join a new session, which would hold a slot for nothing."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ForgebotError("nothing is running there, and opening a session needs a terminal")
    [table, *others] = settings.hosts.values()
    table = settings.hosts.get(host or "", table)
    if not table.url and (host in settings.hosts or not others):
        try:
            _sessions(table)
        except BridgeError as error:
            raise ForgebotError(str(error)) from None


def _ask_the_bridges(settings: Settings, name: str) -> tuple[HostSettings, str] | None:
    """Find a live session by name on any host, without the gateway."""
    for host in settings.hosts.values():
        with suppress(BridgeError, ConfigError):
            if session := _named(_sessions(host), name):
                return host, session
    return None


def _named(sessions: Iterable[SessionInfo], name: str) -> str | None:
    """Pick the live session that an id, a ref, or the URL of a thread or a run means."""
    name = name.strip().lower()
    if found := _THREAD_URL.fullmatch(name):
        name = f"{found['repo']}#{found['number']}"
    elif "://" in name:
        name = name.rpartition("/runs/")[2]

    def is_meant(info: SessionInfo) -> bool:
        ids = (info.id, info.id.partition(".")[0], info.id.partition("-")[0])
        return info.running and name in map(str.lower, (*ids, info.name, *info.aliases))

    meant = [info.id for info in sessions if is_meant(info)]
    if len(meant) > 1:
        raise ForgebotError(f"{one_line(name)} could be {' or '.join(meant)}. Give one of those")
    return meant[0] if meant else None


def _sessions(host: HostSettings) -> list[SessionInfo]:
    async def ask() -> list[SessionInfo]:
        async with bridge_to(host) as bridge:
            return await bridge.sessions()

    return asyncio.run(ask())


def login(settings: Settings, agent: str, host: str | None) -> int:
    """Run an agent's login on a host, clear its cooldown, and return the exit status."""
    table, command = _host(settings, host), login_command(settings, agent)
    if status := _run_aaau(table, "--name", f"login:{agent}", "--", *command):
        print(f"forgebot: the login of {agent} ended with status {status}", file=sys.stderr)
        return status if status > 0 else 128 - status
    try:
        with closing(GatewayClient(settings.server)) as gateway:
            cleared = gateway.act("DELETE", f"/v1/agents/{agent}/cooldown", host=host)["cleared"]
    except (OutOfReach, Refused) as error:
        say(f"If {agent} is cooling down, that has to run out, since {error}")
    else:
        if cleared:
            say(f"The cooldown of {agent} is cleared. Threads that waited for it start now.")
    return 0


def login_command(settings: Settings, agent: str) -> list[str]:
    """Build an agent's login command, with those of its variables that are not secret.

    Some of them say where the agent keeps its login.
    """
    tables = {
        name: table.model_copy(update={"env": _plain(table.env)})
        for name, table in settings.agents.items()
    }
    profiles = agents.profiles(settings.model_copy(update={"agents": tables}))
    if agent not in profiles:
        raise ForgebotError(_unknown("agent", agent, profiles))
    command = profiles[agent].login_command()
    if not command:
        raise ForgebotError(f"{agent} has no login command: set `login` under [agents.{agent}]")
    env = agents.revealed(_plain(settings.runs.env)) | profiles[agent].env
    assignments = [f"{name}={value}" for name, value in env.items()]
    return [*(["/usr/bin/env", *assignments] if env else []), *command]


def _plain(env: dict[str, Secret]) -> dict[str, Secret]:
    """Keep only the variables that may stand in arguments, which the audit log records."""
    return {
        name: variable
        for name, variable in env.items()
        if variable.is_inline
        and not any(agents.secret_values({name: variable}))
        and "@" not in variable.value.partition("://")[2]
    }


def _host(settings: Settings, host: str | None) -> HostSettings:
    if host is None and len(settings.hosts) > 1:
        raise ForgebotError(f"name a host with --host: {', '.join(settings.hosts)}")
    host = host or next(iter(settings.hosts))
    if host not in settings.hosts:
        raise ForgebotError(_unknown("host", host, settings.hosts))
    return settings.hosts[host]


def _unknown(kind: str, name: str, known: Iterable[str]) -> str:
    return f"no {kind} is called {one_line(name)}: expected one of {', '.join(known)}"


def _aaau(host: HostSettings, *arguments: str) -> list[str]:
    """Build a command line for the `aaau` that is installed beside us, whatever the PATH."""
    where = host.join_options or ("-s", str(host.socket))
    return [sys.executable, "-I", "-m", "aaau.cli", *where, *arguments]


def _run_aaau(host: HostSettings, *arguments: str) -> int:
    """Run `aaau` and return its exit status.

    A remote host is joined with the gateway's key if we may read it, and else with our own.
    """
    with _unwinding_on_signals(), tempfile.TemporaryDirectory(prefix="forgebot-") as folder:
        files = {"AAAU_KNOWN_HOSTS": f"* {host.host_key}"} if host.url else {}
        with suppress(ConfigError):
            # A copy, since `ssh` refuses a key that a group can read.
            files |= {"AAAU_IDENTITY": host.key.value} if host.key else {}
        env = dict(os.environ)
        for variable, text in files.items():
            (path := Path(folder, variable)).touch(0o600)
            path.write_text(f"{text}\n")
            env[variable] = str(path)
        child = subprocess.Popen(_aaau(host, *arguments), env=env)
        try:
            return child.wait()
        finally:
            child.terminate()  # Not killed, so that it can put the terminal back.


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn fatal signals into an ordinary exit, so that the key's copy is removed."""
    endings = (signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT)
    fatal = [each for each in endings if signal.getsignal(each) == signal.SIG_DFL]

    def leave(number: int, _: object) -> None:
        for each in fatal:  # A terminal that closes can send a second.
            signal.signal(each, lambda *_: None)
        sys.exit(128 + number)

    try:
        for each in fatal:
            signal.signal(each, leave)
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
