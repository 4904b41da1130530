"""Looks after Gemini CLI's record of a conversation, and reads tokens and to-do lists from it.

Over ACP it gives tokens only as one sum at the end of a turn, and not at all for one that is
stopped. Of a to-do list it gives only the length.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from forgebot_agents.drivers import checklists, usage
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.sandbox import run_files
from forgebot_agents.wire import ChecklistItem, Usage

LONGEST_LINE = 4 * 1024 * 1024
LARGEST_FILE = 64 * 1024 * 1024
_REPLY = re.compile(rb'"type": ?"gemini"')
_MESSAGE = re.compile(rb'^\{"id":.*\n', re.MULTILINE)
_WANTED = re.compile(rb'"(tokens|todos)"')
_STAMP_LENGTH = len("session-2026-01-01T00-00")


def _age(path: Path) -> tuple[str, int]:
    """Sort the oldest file first. Each is named by its minute, and a counter if that is taken."""
    return path.name[:_STAMP_LENGTH], len(path.name)


def _read(path: Path) -> bytes:
    with run_files.reading(path) as file:
        if len(content := file.read(LARGEST_FILE)) == LARGEST_FILE:
            raise OSError(f"{path.name} is too large")
        return content


class ChatRecord:
    """Follows the files of one conversation, in which a reply is written again at each change."""

    def __init__(self, folder: Path, conversation: str) -> None:
        self._folder = folder
        self._pattern = f"tmp/*/chats/session-*-{conversation[:8]}.jsonl"
        self._offsets: dict[Path, int] = {}
        self._counted: set[str] = set()
        self._listed: set[str] = set()
        self.checklist: list[ChecklistItem] = []
        """The latest to-do list that `new_requests` has come across."""

    def remove_stray_files(self) -> None:
        """Delete the damaged files that loading the conversation leaves beside the real one.

        At its next start, Gemini CLI would delete the real one along with them. Most are empty.
        One without a header has a takeover's messages, which are first moved to the real one.
        """
        # The oldest is the real one, even if it has no reply yet.
        paths = sorted(run_files.matching(self._folder, self._pattern), key=_age)
        for path in paths[1:]:
            with suppress(OSError), run_files.entered(self._folder, path.parent.parts) as folder:
                content = _read(folder / path.name)
                if _REPLY.search(content):
                    if content.startswith(b'{"sessionId"') or path.parent != paths[0].parent:
                        continue
                    real = folder / paths[0].name
                    messages = b"".join(_MESSAGE.findall(content))
                    run_files.write(real, _read(real).rstrip(b"\n") + b"\n" + messages)
                (folder / path.name).unlink()

    def new_requests(self) -> Iterator[Usage]:
        """Yield the usage of each request that has been recorded since the last call."""
        for path in run_files.matching(self._folder, self._pattern):
            for reply in self._new_replies(path):
                self._note_checklist(reply)
                if (tokens := reply["tokens"]) and reply["id"].text not in self._counted:
                    self._counted.add(reply["id"].text)
                    yield usage.from_figures(
                        tokens["input"].number,
                        usage.total([tokens], ["output", "thoughts"]),
                        model=reply["model"].text,
                        cached=tokens["cached"].number,
                    )

    def _note_checklist(self, reply: Fields) -> None:
        # `write_todos` and the task tracker's tools all have the whole list as their result.
        for call in reply["toolCalls"]:
            if "todos" in call["resultDisplay"] and call["id"].text not in self._listed:
                self._listed.add(call["id"].text)
                self.checklist = checklists.read(call["resultDisplay"]["todos"], "description")

    def _new_replies(self, path: Path) -> Iterator[Fields]:
        with (
            suppress(OSError),
            run_files.entered(self._folder, path.parent.parts) as folder,
            run_files.reading(folder / path.name) as file,
        ):
            offset = self._offsets.get(path, 0)
            file.seek(offset if offset <= file.seek(0, 2) else 0)  # It may have been rewritten.
            while (line := file.readline(LONGEST_LINE)).endswith(b"\n") or len(
                line
            ) == LONGEST_LINE:
                self._offsets[path] = file.tell()
                if _WANTED.search(line) and (reply := Fields.parse(line.decode(errors="replace"))):
                    yield reply
