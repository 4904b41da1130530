"""Serves the `aaau` command line, whether it comes from `aaau` or from plain `ssh`."""

import asyncio
import json
import os
import shlex
import time
from dataclasses import asdict

from aaau import arguments
from aaau.errors import BridgeRefused, printable
from aaau.server import calls, replay
from aaau.server.account import AgentAccount
from aaau.server.channel import Channel
from aaau.server.session import Session
from aaau.server.sessions import Sessions
from aaau.server.settings import BUILT_IN_ALIASES, OPENCODE_CHORES, Settings, split_command
from aaau.server.viewers import Viewer
from aaau.terminal.modes import RESET
from aaau.wire import SessionInfo, Start

_COMMAND_WIDTH = 80


async def serve(
    channel: Channel, sessions: Sessions, settings: Settings, agent: AgentAccount
) -> int:
    """Carry out the command line of a channel, and return its exit status."""
    words = split_command(channel.command)
    parsed = arguments.parse(words[1:] if words[:1] == ["aaau"] else words)
    options = parsed.options
    if "--help" in options:
        channel.print(arguments.USAGE)
    elif parsed.action == "start":
        return await _start(channel, sessions, options, _command(parsed, settings, agent))
    elif parsed.action == "join":
        return await _join(channel, sessions, options["--session"], "--readonly" in options)
    elif parsed.action == "ls":
        found = sessions.list_recent() if "--all" in options else sessions.list_running()
        as_json = "--json" in options
        channel.print(_as_json(found) if as_json else _as_table(found, time.time()))
    elif parsed.action == "kill":
        info = _running(sessions.resolve(parsed.words[0]))
        await sessions.kill(channel.person, info.id)
        channel.say(f"killed session {info.id}")
    elif "--cast" in options:
        await calls.send_recording(channel, sessions, sessions.resolve(parsed.words[0]).id)
    else:
        speed = replay.parse_speed(options.get("--speed", "1"))
        await replay.play(channel, sessions, sessions.resolve(parsed.words[0]), speed)
    return 0


def _command(parsed: arguments.Arguments, settings: Settings, agent: AgentAccount) -> list[str]:
    """Work out which program to start, from an alias, the arguments or the server's default."""
    if parsed.alias is None:
        if "--program" in parsed.options:
            return split_command(parsed.options["--program"])
        return parsed.words or split_command(settings.program) or [agent.shell]
    if parsed.alias not in settings.aliases:
        word, known = printable(parsed.alias[:200]), ", ".join(settings.aliases)
        advice = f"to run that program, use `aaau -- {word}`"
        raise BridgeRefused("invalid", f"{word} is no command or alias ({known}): {advice}")
    command = settings.aliases[parsed.alias]
    if command == BUILT_IN_ALIASES["opencode"] and OPENCODE_CHORES.intersection(parsed.words[:1]):
        command = command[:1]
    return command + parsed.words


def _running(info: SessionInfo) -> SessionInfo:
    """Return `info`, or refuse if that session has ended."""
    if not info.running:
        advice = f"see what it did with `aaau replay {info.id}`"
        raise BridgeRefused("unknown_session", f"session {info.id} has ended: {advice}")
    return info


async def _start(
    channel: Channel, sessions: Sessions, options: dict[str, str], command: list[str]
) -> int:
    id = sessions.new_id()
    program = printable(os.path.basename(command[0]))[:64] if command else ""
    request = Start(tuple(command), id, options.get("--name") or program or id)
    if "--detach" in options:
        await sessions.start(channel.person, request)
        channel.print(f"{id}\n")
        return 0
    viewer = Viewer(channel, may_type=True)
    try:
        session = await sessions.start(channel.person, request, starter=viewer)
    except asyncio.CancelledError:
        viewer.left.set()
        if started := sessions.running.get(id):
            started.leave(viewer)
        raise
    session.window_changed(viewer)  # It may have done so during the start.
    return await _relay(session, viewer, started_it=True)


async def _join(channel: Channel, sessions: Sessions, wanted: str, readonly: bool) -> int:
    session = sessions.running[_running(sessions.resolve(wanted)).id]
    viewer = Viewer(channel, may_type=channel.person.may_start and not readonly)
    doing = "joined" if viewer.may_type else "watching (read-only)"
    channel.say(f"{doing} session {session.info.id}; Ctrl-] d detaches")
    session.join(viewer)
    return await _relay(session, viewer, started_it=False)


async def _relay(session: Session, viewer: Viewer, *, started_it: bool) -> int:
    """Pass a viewer's input to a session until it detaches or the session ends.

    Then reset its terminal, say what happened, and return the exit status.
    """
    channel, last_input = viewer.channel, b"\n"

    def on_input(data: bytes) -> None:
        nonlocal last_input
        if data:
            last_input = data[-1:]
            session.receive(viewer, data)
        elif not channel.window:  # As in `aaau -- sort < file`.
            session.end_input(viewer, send_eof=started_it, mid_line=last_input != b"\n")

    waits = [asyncio.create_task(event.wait()) for event in (viewer.left, session.ended)]
    try:
        channel.on_resize = lambda: session.window_changed(viewer)
        channel.listen(on_input)
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        session.leave(viewer)
        for wait in waits:
            wait.cancel()

    info = session.info
    if channel.window:
        channel.write(RESET)
    if info.running:
        farewell = f"detached; come back with `aaau -n {info.id}`"
    elif session.cause:
        farewell = f"session {info.id} ended: {session.cause}"
    elif started_it:
        return info.exit_status or 0
    else:
        farewell = f"session {info.id} ended with status {info.exit_status}"
    if channel.window:
        channel.print("\n")
    channel.say(farewell)
    return info.exit_status or 0


def _as_json(sessions: list[SessionInfo]) -> str:
    return json.dumps([asdict(session) for session in sessions], indent=2) + "\n"


def _as_table(sessions: list[SessionInfo], now: float) -> str:
    rows = [("ID", "NAME", "OWNER", "STATE", "AGE", "VIEWERS", "COMMAND")]
    rows += [_row(session, now) for session in sessions]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _row(session: SessionInfo, now: float) -> tuple[str, str, str, str, str, str, str]:
    ended = "lost" if session.exit_status is None else f"exit {session.exit_status}"
    command = printable(shlex.join(session.command)[: _COMMAND_WIDTH + 1])
    if len(command) > _COMMAND_WIDTH:
        command = command[: _COMMAND_WIDTH - 3] + "..."
    state, age = "running" if session.running else ended, _age(now - session.started_at)
    viewers = ",".join(dict.fromkeys(session.viewers)) or "-"
    return session.id, session.name, session.owner, state, age, viewers, command


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"
