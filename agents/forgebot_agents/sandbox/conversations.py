"""Moves one conversation between the account's home and a sealed one, when `sandbox` has changed.

Most agents file a conversation under the folder that they worked in. A sealed run has its workspace
at another path, so the conversation is filed anew on the way.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forgebot_agents import storage
from forgebot_agents.profiles import StateFolder
from forgebot_agents.sandbox import run_files

MAX_BYTES = 1024**3
MAX_HEADER_BYTES = 1024**2
PLAIN_ID = re.compile(r"[\w-]{8,100}", re.ASCII)


class Move(NamedTuple):
    """One conversation's way from one of an agent's folders to another."""

    id: str
    source: Path
    target: Path
    workspace: Path
    """Where the agent will work."""

    @property
    def is_inward(self) -> bool:
        return self.workspace == storage.SEALED_WORKSPACE


class Conversations:
    """Knows which conversations a thread's sealed home holds, and in which of its stores.

    The records are outside every sandbox. A sealed agent can name any id as its own, but that id is
    then held here, and so is never fetched from the account's home.
    """

    def __init__(self, paths: storage.WorkspacePaths) -> None:
        self._paths = paths

    def store(self, name: str, kind: StateFolder) -> Path:
        return self._paths.own_home / "agents" / name / kind.name

    def holder(self, conversation: str) -> str | None:
        """Return the name of the store that has a conversation, if it is a sealed one."""
        record = self._record(conversation)
        return os.readlink(record) if record.is_symlink() else None

    def hold(self, conversation: str, name: str) -> None:
        """Record the store of a conversation, unless it has one."""
        record = self._record(conversation)
        record.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            record.symlink_to(name)  # Unlike a file, a link is never half written.

    def bring_in(self, conversation: str, kind: StateFolder, real: Path, name: str) -> None:
        """Copy a conversation from where an unsealed run left it into a store."""
        for source in (real, self._paths.conversations / kind.name):
            _carry(
                kind, Move(conversation, source, self.store(name, kind), storage.SEALED_WORKSPACE)
            )
        self.hold(conversation, name)

    def hand_back(self, conversation: str, kind: StateFolder, target: Path) -> None:
        """Copy a sealed conversation to where an unsealed run looks for it."""
        if name := self.holder(conversation):
            target.mkdir(0o700, parents=True, exist_ok=True)
            _carry(kind, Move(conversation, self.store(name, kind), target, self._paths.workspace))
            self._record(conversation).unlink()

    def _record(self, conversation: str) -> Path:
        digest = hashlib.sha256(conversation.encode(errors="replace")).hexdigest()
        return self._paths.own_home / "holders" / digest


def _carry(kind: StateFolder, move: Move) -> None:
    # The agent reports a conversation that did not arrive as lost, and the run begins a new one.
    if PLAIN_ID.fullmatch(move.id):
        with suppress(OSError, ValueError, TypeError, RecursionError):
            _CARRIERS[kind.path](move)


def _copy(move: Move, old: Path, new: Path, header: Callable[[bytes], bytes] = bytes) -> None:
    """Copy one file of a conversation. `header` may change its first line."""
    with (
        run_files.entered(move.source, old.parent.parts) as source,
        run_files.entered(move.target, new.parent.parts, make=True) as target,
        run_files.reading(source / old.name) as reading,
        run_files.replacing(target / new.name) as writing,
    ):
        if os.fstat(reading.fileno()).st_size > MAX_BYTES:
            raise ValueError("the conversation is too large")
        writing.write(header(reading.readline(MAX_HEADER_BYTES)))
        shutil.copyfileobj(reading, writing)


def _claude(move: Move) -> None:
    folder = Path("projects", re.sub(r"[^a-zA-Z0-9]", "-", str(move.workspace)))
    for path in run_files.matching(move.source, f"projects/*/{move.id}.jsonl"):
        _copy(move, path, folder / path.name)


def _codex(move: Move) -> None:
    # It files them by date, and builds its databases from these files.
    for path in run_files.matching(move.source, f"sessions/*/*/*/rollout-*-{move.id}*"):
        _copy(move, path, path)


def _pi(move: Move) -> None:
    def header(line: bytes) -> bytes:
        return json.dumps(json.loads(line) | {"cwd": str(move.workspace)}).encode() + b"\n"

    key = re.sub(r"[/\\:]", "-", str(move.workspace)[1:])
    for path in run_files.matching(move.source, f"sessions/*/*_{move.id}.jsonl"):
        _copy(move, path, Path("sessions", f"--{key}--", path.name), header)


def _gemini(move: Move) -> None:
    # A file's name has only the start of the id.
    for path in run_files.matching(move.source, f"tmp/*/chats/session-*-{move.id[:8]}.json*"):
        if move.id.encode() in _start_of(move.source, path):
            _copy(move, path, _gemini_project(move) / "chats" / path.name)


def _gemini_project(move: Move) -> Path:
    """Return the folder that Gemini CLI has for the workspace, claiming one if there is none."""
    marks, owner = run_files.matching(move.target, "tmp/*/.project_root"), bytes(move.workspace)
    for mark in marks:
        if _start_of(move.target, mark).strip() == owner:
            return mark.parent
    folder = Path("tmp", move.workspace.name.lower())
    with (
        run_files.entered(move.target, folder.parts, make=True) as pinned,
        (pinned / ".project_root").open("xb") as file,
    ):
        file.write(owner)
    return folder


def _start_of(top: Path, path: Path) -> bytes:
    with (
        run_files.entered(top, path.parent.parts) as folder,
        run_files.reading(folder / path.name) as file,
    ):
        return file.read(4096)


def _opencode(move: Move) -> None:
    from forgebot_agents.sandbox import opencode_store  # SQLite is slow to import.

    for path in run_files.matching(move.source, "opencode*.db"):
        source, target = move.source / path, move.target / path
        carry = opencode_store.bring_in if move.is_inward else opencode_store.hand_back
        carry(move.id, source, target, move.workspace)


_CARRIERS = {
    ".claude": _claude,
    ".codex": _codex,
    ".pi/agent": _pi,
    ".gemini": _gemini,
    ".local/share/opencode": _opencode,
}
