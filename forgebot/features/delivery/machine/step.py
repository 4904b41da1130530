"""One decision in the making, and the moves that every part of the machine shares."""

from typing import Literal

from msgspec.structs import replace

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import progress, wording
from forgebot.features.delivery.inputs import Facts
from forgebot.features.delivery.state import (
    ASK_STAGES,
    OWN_CHECKS,
    OWNER,
    RUN_STAGES,
    AskStage,
    Delivery,
    Outcome,
    RunStage,
    SetCommitStatus,
    Stage,
)
from forgebot.forges.model import Check
from forgebot.model.effects import Note, Say
from forgebot.model.run_options import RunOptions
from forgebot.model.wording import paragraphs

VERIFY_CHECK, REVIEW_CHECK = OWN_CHECKS
REJECT, REVISE = "Reject", "Revise"
OPTIONS: dict[AskStage, tuple[str, ...]] = {
    "plan_approval": ("Approve", REVISE, REJECT),
    "adoption": ("Verify", REJECT),
    "triage": ("Fix", REJECT),
    "halted": ("Continue", REJECT),
    "fault": ("Retry", REJECT),
    "decision": ("Approve", REJECT),
    "busy_base": ("Merge", REJECT),
    "unconfirmed": ("Retry", "Stop checking"),
}
"""The options of each stage's question. The first goes ahead, and the last ends it all."""


class Step:
    """A delivery's state while one input is applied, with the effects collected so far."""

    def __init__(self, state: Delivery, facts: Facts) -> None:
        self.state, self.facts, self.now = state, facts, facts.now
        self.effects: list[fx.Effect] = []
        self.act: fx.Act | None = None

    def emit(self, effect: fx.Effect) -> None:
        self.effects.append(effect)

    def say(self, key: str, text: str) -> None:
        self.emit(Say(f"{OWNER}{self.state.id}:{key}", self.state.where, text, None))

    def enter(self, stage: Stage, remark: str = "") -> None:
        """Move to a stage, and withdraw the question of the one that is left."""
        state = self.state
        if state.stage in ASK_STAGES:
            self.emit(fx.Withdraw(remark or "The delivery has moved on."))
        state.stage, state.remark, state.since = stage, remark, self.now
        state.turn, state.is_stalled, state.is_watching = state.turn + 1, False, True
        state.paused_at = state.last_words = state.plan_draft = state.review_draft = None
        if stage != "inspecting":
            text = f"Delivery: {progress.doing(state)}. {remark}".strip()
            self.emit(Note(None, "delivery", text))

    def inspect(self, remark: str = "") -> None:
        """Have the next stage chosen by a fresh look at the forge."""
        self.enter("inspecting", remark)

    def complete(self) -> None:
        """Count the time of a stage that has run its course. That of a fault is not counted."""
        state = self.state
        seconds = max(self.now - state.since, 0)
        state.budget.seconds += seconds if state.stage in RUN_STAGES else 0
        self.emit(fx.KeepTime(state.stage, seconds))

    def ask(self, stage: AskStage, text: str, remark: str = "") -> None:
        self.enter(stage, remark)
        self.emit(fx.Ask(text, OPTIONS[stage], self.state.where))

    def fault(self, summary: str, detail: str = "") -> None:
        """Ask a person whether to retry, after a failure that is not the code's."""
        self.ask("fault", wording.fault_question(summary, detail, self.facts.handle), summary)
        self.state.is_watching = False

    def halt(self, reason: str, retry: str = "goes on for one more round") -> None:
        """Ask a person whether to go on, when the rounds are not getting anywhere."""
        self.ask("halted", wording.halt_question(self.state, self.facts, reason, retry), reason)

    def end(self, outcome: Outcome, words: str, detail: str = "") -> None:
        state = self.state
        self.enter("ended", words)
        state.outcome = outcome
        for name, commit in state.pending.items():
            unfinished = Check(name=name, state="failure", summary="The delivery ended first")
            state.owed.append(SetCommitStatus(commit, unfinished))
        # An edit of the status notifies nobody.
        self.say(f"end-{state.where.kind}", paragraphs(wording.ending(state), detail))

    @property
    def is_overdue(self) -> bool:
        budget, policy = self.state.budget, self.state.policy
        hours = policy.max_hours if policy else None
        return hours is not None and budget.seconds - budget.seconds_forgiven >= hours * 3600

    def run(
        self, stage: RunStage, text: str, options: RunOptions, agent: str | None = None
    ) -> None:
        """Enter a stage that is a run, unless the delivery's hours are used up."""
        state = self.state
        if self.is_overdue:
            self.halt(f"The work has used up its {state.rules.max_hours:g} h.")
            return
        self.enter(stage)
        # A fault becomes a question, which reaches the channels. The rest is in the status.
        options = replace(options, notify="never", quiet=True, embedded=True)
        options = replace(options, owner=OWNER + state.id, label=stage)
        head = state.head if options.isolated else None
        self.emit(fx.Submit(text, options, state.where, agent, head))

    def set_status(
        self,
        name: str,
        verdict: Literal["pending", "success", "failure"],
        summary: str,
        run_id: str | None = None,
    ) -> None:
        """Queue a commit status for the current commit."""
        assert self.state.commit
        page = self.facts.public_url
        url = f"{page}/runs/{run_id}" if page and run_id else ""
        check = Check(name=name, state=verdict, summary=summary, url=url)
        self.state.owed.append(SetCommitStatus(self.state.commit, check))
        self.state.pending.pop(name, None)
        if verdict == "pending":
            self.state.pending[name] = self.state.commit

    def set_review_status(self) -> None:
        verdict = wording.review_verdict(self.state).capitalize()
        is_blocked = self.state.blockers(self.state.review)
        self.set_status(REVIEW_CHECK, "failure" if is_blocked else "success", verdict)
