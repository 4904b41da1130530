"""Checks sessions' ids, names and commands, and finds the session that a person means."""

import re
from collections.abc import Iterable, Mapping, Sequence

from aaau.errors import BridgeRefused, printable
from aaau.wire import SessionInfo

MAX_NAME_CHARACTERS = 512
MAX_ALIASES = 256
MAX_COMMAND_BYTES = 2**20
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_VARIABLE = re.compile(r"[^=\0]+")


def check_id(id: str) -> None:
    if not _ID.fullmatch(id):
        raise _invalid("an id has up to 64 letters, digits and . _ -, and starts with no symbol")


def check_names(name: str, aliases: Sequence[str]) -> None:
    if len(aliases) > MAX_ALIASES:
        raise _invalid(f"a session has at most {MAX_ALIASES} aliases")
    if not all(0 < len(n) <= MAX_NAME_CHARACTERS and n.isprintable() for n in (name, *aliases)):
        raise _invalid(f"a name is one line of up to {MAX_NAME_CHARACTERS} printable characters")


def check_command(command: Sequence[str], env: Mapping[str, str]) -> None:
    text = "".join([*command, *env, *env.values()])
    if not command or not command[0]:
        raise _invalid("the command is empty: name a program")
    if "\0" in text or not all(map(_VARIABLE.fullmatch, env)):
        raise _invalid("no argument or variable may hold a NUL, and no variable's name an =")
    if len(text.encode()) > MAX_COMMAND_BYTES:
        raise _invalid(f"arguments and variables may take up {MAX_COMMAND_BYTES} bytes")


def resolve(wanted: str, sessions: Iterable[SessionInfo]) -> SessionInfo:
    """Find a session by id, else the latest with that name, else the only one with that prefix.

    Running sessions come before ended ones.
    """
    best_last = sorted(sessions, key=lambda session: (session.running, session.started_at))
    by_word = {name: s for s in best_last for name in (s.name, *s.aliases)}
    by_word |= {session.id: session for session in best_last}
    if wanted in by_word:
        return by_word[wanted]
    matches = {s.id: s for word, s in by_word.items() if wanted and word.startswith(wanted)}
    found = [session for session in matches.values() if session.running] or [*matches.values()]
    if len(found) == 1:
        return found[0]
    if not found:
        raise unknown(wanted)
    ids = ", ".join(session.id for session in found[:5]) + (" and more" if found[5:] else "")
    raise _invalid(f"{printable(wanted)} could be {ids}: give more of it")


def unknown(wanted: str) -> BridgeRefused:
    message = f"there is no session {printable(wanted[:MAX_NAME_CHARACTERS])}: see `aaau ls`"
    return BridgeRefused("unknown_session", message)


def _invalid(message: str) -> BridgeRefused:
    return BridgeRefused("invalid", message)
