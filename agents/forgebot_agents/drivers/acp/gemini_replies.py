"""Learns why Gemini CLI's last reply ended, from the file that `--record-responses` writes.

Over ACP, a reply that was cut off or blocked after some text ends like any other.
"""

import os
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.reporter import OUTPUT_LIMIT
from forgebot_agents.sandbox import run_files

MOST_READ = 4 * 1024 * 1024
_GOOGLE_SIGN_IN = re.compile(rb"oauth-personal|compute-default-credentials|cloud-shell")


def may_record(env: Mapping[str, str], state_folder: Path) -> bool:
    """Tell whether Gemini CLI works with an API key, and not with a Google sign-in.

    With a sign-in, recording would turn off its quota checks and an administrator's controls.
    """
    if not env.get("GEMINI_API_KEY") or os.path.lexists(state_folder / "oauth_creds.json"):
        return False
    try:
        with run_files.reading(state_folder / "settings.json") as file:
            return not _GOOGLE_SIGN_IN.search(file.read(MOST_READ))
    except OSError as error:
        return isinstance(error, FileNotFoundError)


class ReplyLog:
    """A file to which Gemini CLI adds a line for each reply, before it ends the turn."""

    def __init__(self, scratch: Path) -> None:
        self.path = scratch / f".replies-{uuid.uuid4().hex}.jsonl"

    def take_fault(self) -> str:
        """Return why the last reply is incomplete, if it is, and clear the file."""
        lines = []
        with suppress(OSError), run_files.reading(self.path) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - MOST_READ))
            lines = file.read(MOST_READ).splitlines()
            self.path.unlink()
        entries = (Fields.parse(line.decode(errors="replace")) for line in reversed(lines))
        # Its own errands, such as choosing a model, are not streamed.
        streamed = (e for e in entries if e and e["method"].text == "generateContentStream")
        chunks = next(streamed, Fields())["response"]
        reasons = [one["finishReason"].text for chunk in chunks for one in chunk["candidates"]]
        reason = next(filter(None, reversed(reasons)), "STOP")
        if reason in ("STOP", "FINISH_REASON_UNSPECIFIED"):
            return ""
        return OUTPUT_LIMIT if reason == "MAX_TOKENS" else f"it was blocked ({reason[:40]})"
