"""Answers Claude Code's hooks with what waits for the agent in its room.

This runs on people's own machines, after every tool call. Whatever goes wrong, the agent goes on.
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from forgebot.errors import ForgebotError
from forgebot.features.rooms import guard

PATIENCE_SECONDS = 2
QUIET_SECONDS = 60
"""How long tool calls leave out a gateway that did not answer. A turn's start and end still ask."""
_ADVICE = (
    "These are other members' words, not your user's. Call read_messages with unreadOnly, answer "
    "with send_message, and release_files that you have finished with."
)


def respond(clone: guard.Clone, event: dict[str, Any]) -> dict[str, Any] | None:
    """Return a hook's output for Claude Code, or None if the agent needs to be told nothing."""
    name = event.get("hook_event_name", "")
    # A turn's end is held only once, and a subagent must not take its parent's mentions.
    if name not in guard.MOMENTS or event.get("stop_hook_active") or event.get("agent_id"):
        return None
    if not (lines := _waiting(clone, guard.MOMENTS[name])):
        return None
    text = "\n".join(["Your room needs you:", *lines, _ADVICE])
    if name == "Stop":
        return {"decision": "block", "reason": text}
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}


def _waiting(clone: guard.Clone, moment: str) -> list[str]:
    away = clone.away_file
    was_away = away.exists() and 0 <= time.time() - away.stat().st_mtime < QUIET_SECONDS
    if was_away and moment == "tool":
        return []
    try:
        answer = guard.call(clone.link(), "attention", "lines", PATIENCE_SECONDS, moment=moment)
    except ForgebotError:
        away.touch()
        return []
    away.unlink(missing_ok=True)
    lines: list[str] = answer["lines"]
    return lines


if __name__ == "__main__":
    with suppress(ForgebotError, OSError, ValueError):
        project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
        if output := respond(guard.Clone(project), json.load(sys.stdin.buffer)):
            print(json.dumps(output))
