"""Learns why Gemini CLI's last reply ended, from telemetry that it writes to a local file.

Over ACP and in its chat record, a reply that was cut off or blocked midway ends like any other.
`--record-responses` tells too, but turns off a Google sign-in's quota checks and admin controls.
"""

import asyncio
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from forgebot_agents.drivers import usage
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.reporter import OUTPUT_LIMIT
from forgebot_agents.sandbox import run_files

MOST_READ = 16 * 1024 * 1024
WAIT_SECONDS = 10
"""How long to wait for a reply's entry. Gemini CLI holds each back for up to a second."""
FAULTS = {
    "length": OUTPUT_LIMIT,
    "content_filter": "it was blocked by a content filter",
    "error": "it had a malformed tool call",
}
_ENTRY_END = b"\n}\n"  # Entries are indented JSON, so only the last brace begins a line.
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_ENABLED = "GEMINI_TELEMETRY_ENABLED"


def has_own_telemetry(env: Mapping[str, str], state_folder: Path) -> bool:
    """Tell whether the operator has turned telemetry on. It can go to only one place."""
    if _ENABLED in env:
        return env[_ENABLED] in ("true", "1")
    if re.search(rf"^(export )?{_ENABLED}=['\"]?(true|1)", _text(state_folder / ".env"), re.M):
        return True
    system = Path(env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or "/etc/gemini-cli/settings.json")
    defaults = env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.parent / "system-defaults.json"
    for path in (system, state_folder / "settings.json", Path(defaults)):
        settings = Fields.parse(_STRING_OR_COMMENT.sub(r"\1", _text(path))) or Fields()
        if "enabled" in settings["telemetry"]:
            return bool(settings["telemetry"]["enabled"])
    return False


def _text(path: Path) -> str:
    # A link is followed, as the CLI does. Nothing of the file is passed on but a yes or no.
    with suppress(OSError), run_files.reading(Path(os.path.realpath(path))) as file:
        return file.read(MOST_READ).decode(errors="replace")
    return ""


class ReplyLog:
    """Matches the replies that a turn has had over ACP with their entries, which come later."""

    def __init__(self, scratch: Path) -> None:
        self.path = scratch / f".telemetry-{uuid.uuid4().hex}.json"
        self.session = ""
        self._offset = 0
        self._begin_turn()

    def _begin_turn(self) -> None:
        self._awaited = 0
        """How many more replies have ended than have been logged."""
        self._tokens: float | None = None
        """The size of the last request with its reply."""
        self._is_open = False
        """Text has come since the last reply's figures, as when a reply ends without any."""
        self._last = Fields()

    def environment(self) -> dict[str, str]:
        """Return the variables that send telemetry to this file alone, without the conversation."""
        return {
            _ENABLED: "true",
            "GEMINI_TELEMETRY_TARGET": "local",
            "GEMINI_TELEMETRY_OUTFILE": str(self.path),
            "GEMINI_TELEMETRY_LOG_PROMPTS": "false",
            "GEMINI_TELEMETRY_TRACES_ENABLED": "false",
        }

    def note(self, update: Fields) -> None:
        """Count the replies in a turn's updates: each ends with a `usage_update`."""
        kind = update["sessionUpdate"].text
        if kind == "agent_message_chunk":
            self._is_open = True
        elif kind == "usage_update":
            self._awaited += 1
            self._tokens, self._is_open = update["used"].number, False
            self._read()

    async def take_fault(self) -> str | None:
        """Return why the turn's last reply is incomplete, "" if it is whole, or None if unknown."""
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                while not self._has_caught_up():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
            unknown = ""
        except TimeoutError:
            unknown = None
        # There is a reason for each piece of the reply, and "stop" also stands for none.
        faults = [FAULTS.get(reason.text) for reason in self._last["finish_reasons"]]
        self._begin_turn()
        return next(filter(None, faults), unknown)

    def _has_caught_up(self) -> bool:
        self._read()
        if self._is_open:
            return self._awaited < 0
        # A reply that broke off and was retried has an entry too, so the count alone can mislead.
        logged = usage.total([self._last], ["input_token_count", "output_token_count"])
        return self._awaited <= 0 and logged == self._tokens

    def _read(self) -> None:
        for entry in self._new_responses():
            # The others are from subagents, its own errands, or a Gemini CLI that the agent runs.
            if (entry["role"].text, entry["session.id"].text) == ("main", self.session):
                self._awaited -= 1
                self._last = entry

    def _new_responses(self) -> Iterator[Fields]:
        entries: list[bytes] = []
        with suppress(OSError), run_files.reading(self.path) as file:
            start = file.seek(max(self._offset, file.seek(0, os.SEEK_END) - MOST_READ))
            *entries, unfinished = (new := file.read(MOST_READ)).split(_ENTRY_END)
            self._offset = start + len(new) - len(unfinished)
        for text in entries:
            if b'"gemini_cli.api_response"' in text:
                yield (Fields.parse(text.decode(errors="replace") + "}") or Fields())["attributes"]
