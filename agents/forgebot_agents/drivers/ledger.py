"""Keeps a driver's reports to the runner true: each said once, and in order."""

import time
from collections.abc import Iterable

from forgebot_agents.drivers import limits, resets
from forgebot_agents.drivers.base import Activity, Listener
from forgebot_agents.profiles import Profile
from forgebot_agents.wire import MAX_ANSWER_CHARACTERS, Ending, Prompt, Usage


class Ledger:
    def __init__(self, profile: Profile, listener: Listener) -> None:
        self.over = False
        """The attempt has ended or is being stopped: no new turn begins, no ending is reported."""
        self._patterns = profile.limit_patterns
        self._listener = listener
        self._seen: set[str] = set()
        self._taken: set[str] = set()
        self._completed: set[str] = set()
        self.conversation = ""

    def admit(self, prompt: Prompt) -> bool:
        """Whether this prompt is new, and still has an agent to go to."""
        fresh = prompt.id not in self._seen
        self._seen.add(prompt.id)
        return fresh and not self.over

    def show(self, kind: Activity, text: str) -> None:
        if text.strip():
            self._listener.show(kind, text)

    def conversing(self, conversation: str) -> None:
        if conversation and conversation != self.conversation:
            self.conversation = conversation
            self._listener.conversing(conversation)

    def take(self, *prompts: Prompt) -> None:
        for prompt in prompts:
            if prompt.id not in self._taken:
                self._taken.add(prompt.id)
                self._listener.taken(prompt.id)

    def spend(self, usage: Usage) -> None:
        if usage != Usage():
            self._listener.spent(usage)

    def complete(self, prompts: Iterable[Prompt], answer: str) -> None:
        if fresh := {prompt.id: prompt for prompt in prompts if prompt.id not in self._completed}:
            self.take(*fresh.values())
            self._completed.update(fresh)
            self._listener.completed(list(fresh), answer[:MAX_ANSWER_CHARACTERS])

    def end(self, ending: Ending, detail: str, reset_at: float | None = None) -> None:
        if not self.over:
            self.over = True
            self._listener.ended(ending, detail, reset_at)

    def judge(self, error: str, status: float | None = None) -> Ending | None:
        return limits.classify(error, status, self._patterns)

    def fail(
        self,
        error: str,
        *,
        known: Ending | None = None,
        status: float | None = None,
        reset_at: float | None = None,
        otherwise: Ending = "failure",
    ) -> None:
        """End with an error from the protocol's error channel, never with the agent's words."""
        ending = known or self.judge(error, status) or otherwise
        if ending in limits.PASSING:
            self.end(ending, error, reset_at or resets.find(error, time.time()))
        else:
            self.end(ending, error or "the agent reported an error, but not which")
