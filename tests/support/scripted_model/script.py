"""The steps that are left, and which of them answers a request."""

import threading

from tests.support.scripted_model.failures import LIMITS

ACTIONS = {"say", "shell", "tool", "subagent", "checklist", "limit"}
MODIFIERS = {
    "input",
    "background",
    "finish",
    "sleep",
    "hold",
    "when",
    "history",
    "times",
    "tokens_in",
}


def check(step):
    if step.keys() - ACTIONS - MODIFIERS:
        raise ValueError(f"{step}: unknown keys")
    actions = len(step.keys() & ACTIONS)
    if actions > 1 or (actions == 0 and "sleep" not in step):
        raise ValueError(f"{step}: needs one of {sorted(ACTIONS)}, or sleep")
    if step.get("limit", {}).get("kind", "usage") not in LIMITS:
        raise ValueError(f"{step}: the kind of limit must be one of {sorted(LIMITS)}")


class Script:
    def __init__(self):
        self._steps = {}
        self._added = 0
        self._lock = threading.Lock()

    def add(self, steps):
        with self._lock:
            for step in steps:
                check(step)
                self._steps[self._added] = dict(step)
                self._added += 1

    def clear(self):
        with self._lock:
            self._steps.clear()

    def take(self, latest, history):
        """Use up the next eligible step; return its index, itself and the seconds to stall."""
        stall = 0.0
        with self._lock:
            for index, step in list(self._steps.items()):
                if step.get("when", "") not in latest or step.get("history", "") not in history:
                    continue
                left = step.get("times", 0 if "limit" in step else 1)
                if left == 1:
                    del self._steps[index]
                elif left > 1:
                    step["times"] = left - 1
                stall += step.get("sleep", 0)
                if step.keys() & ACTIONS:
                    return index, step, stall
        return None, {"say": "Script finished."}, stall
