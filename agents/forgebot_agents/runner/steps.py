"""Reports an agent's latest step, at a pace that a busy agent cannot raise."""

import asyncio
from collections.abc import Callable

from forgebot_agents.runner.text import shorten

PAUSE_SECONDS = 10
LONGEST_STEP = 160


class LatestStep:
    """Passes on a step at once, and of those that follow within the pause only the last."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._waiting = ""
        self._is_pausing = False

    def note(self, text: str) -> None:
        """Take a tool call. Mask `text` first: shortening could cut a secret in two."""
        self._waiting = shorten(text.strip().partition("\n")[0], LONGEST_STEP)
        if not self._is_pausing:
            self._pass_on()

    def _pass_on(self) -> None:
        text, self._waiting = self._waiting, ""
        self._is_pausing = bool(text)
        if text:
            self._report(text)
            asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._pass_on)
