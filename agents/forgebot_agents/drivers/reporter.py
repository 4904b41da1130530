"""Passes a driver's reports to the runner, each once and in order."""

import time
from collections.abc import Iterable

from forgebot_agents.drivers import limits
from forgebot_agents.drivers.answers import Answer
from forgebot_agents.drivers.base import Activity, ChecklistListener, InterimListener, Listener
from forgebot_agents.drivers.lines import Tail
from forgebot_agents.profiles import Profile
from forgebot_agents.wire import ChecklistItem, Ending, Prompt, Usage

OUTPUT_LIMIT = "it was cut off at the output limit"


class Reporter:
    """Wraps a `Listener`, dropping repeated and empty reports and classifying errors."""

    def __init__(self, profile: Profile, listener: Listener) -> None:
        self.closed = False
        """The attempt has ended or is being stopped: no new turn begins, no ending is reported."""
        self._patterns = profile.limit_patterns
        self._listener = listener
        self._seen: set[str] = set()
        self._taken: set[str] = set()
        self._completed: set[str] = set()
        self._checklist: list[ChecklistItem] = []
        self.conversation = ""

    def accept(self, prompt: Prompt) -> bool:
        """Note a prompt, and return whether it is new and the attempt still goes on."""
        fresh = prompt.id not in self._seen
        self._seen.add(prompt.id)
        return fresh and not self.closed

    def show(self, kind: Activity, text: str) -> None:
        if text.strip():
            self._listener.show(kind, text)

    def conversing(self, conversation: str) -> None:
        if conversation and conversation != self.conversation:
            self.conversation = conversation
            self._listener.conversing(conversation)

    def take(self, *prompts: Prompt) -> None:
        """Report that these prompts have entered the conversation."""
        for prompt in prompts:
            if prompt.id not in self._taken:
                self._taken.add(prompt.id)
                self._listener.taken(prompt.id)

    def spend(self, usage: Usage) -> None:
        if usage != Usage():
            self._listener.spent(usage)

    def spend_for_now(self, usage: Usage) -> None:
        """Report a rough figure, which stands until the next call of `spend`."""
        if usage.model and isinstance(self._listener, InterimListener):
            self._listener.spending(usage)

    def checklist(self, items: list[ChecklistItem]) -> None:
        """Report the agent's to-do list, if it has changed."""
        if (items := [item for item in items if item.text.strip()]) != self._checklist:
            self._checklist = items
            if isinstance(self._listener, ChecklistListener):
                self._listener.checklist(items)

    def complete(self, prompts: Iterable[Prompt], answer: str) -> None:
        """Report the answer to those of the prompts that have none yet."""
        if fresh := {prompt.id: prompt for prompt in prompts if prompt.id not in self._completed}:
            self.take(*fresh.values())
            self._completed.update(fresh)
            self._listener.completed(list(fresh), str(Answer(answer)))

    def end(self, ending: Ending, detail: str, reset_at: float | None = None) -> None:
        """Report why the attempt cannot go on, unless it has already ended."""
        if not self.closed:
            self.closed = True
            self._listener.ended(ending, detail, reset_at)

    def cut_off(self, cause: str, text: str) -> None:
        """End the attempt because the model's last reply is incomplete, and quote how it ended."""
        tail = Tail()
        tail.feed(text.encode())
        quoted = f" It ended:\n{tail}" if str(tail) else ""
        self.end("failure", f"The model's reply is incomplete: {cause}.{quoted}")

    def classify(self, error: str, status: float | None = None) -> Ending | None:
        """Return the kind of limit that an error stands for, with the profile's own patterns."""
        return limits.classify(error, status, self._patterns)

    def fail(
        self,
        error: str,
        *,
        known: Ending | None = None,
        status: float | None = None,
        reset_at: float | None = None,
        plan: limits.Plan | None = None,
        otherwise: Ending = "failure",
    ) -> None:
        """End the attempt with an error, classified by its text and status unless it is `known`.

        Pass only text from the protocol's error channel, never the model's own words.
        Only a usage limit waits for the reset of the subscription's `plan`.
        """
        ending = known or self.classify(error, status) or otherwise
        if ending == "usage_limit" and plan:
            if plan.has_overflow:
                # The text names the window's end, but the account can work long before that.
                self.end(ending, error, reset_at)
                return
            reset_at = limits.plausible_reset(plan.resets_at, time.time()) or reset_at
        if ending in limits.TEMPORARY:
            self.end(ending, error, reset_at or limits.find_reset(error, time.time()))
        else:
            self.end(ending, error or "the agent reported an error, but not which")
