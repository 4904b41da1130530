"""The working state of one decision, and the moves that every part of the machine shares."""

import copy
import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from forgebot.forges.model import Place
from forgebot.model import effects as fx
from forgebot.model import status, wording, work_wording
from forgebot.model.facts import STALLED, Cooldown, Facts
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot.model.state import Outcome, Repeatable, Request, Result, Run, ThreadState
from forgebot_agents import wire

EXIT_GRACE_SECONDS = 30
TEARDOWN_GRACE_SECONDS = 600
QUICK_START_SECONDS = 1
"""A run that starts within this is first shown as running, which spares the forge a request."""


class Step:
    """One decision in the making: the state being changed, the facts, and the effects so far."""

    def __init__(self, state: ThreadState, facts: Facts) -> None:
        self.state = state
        self.facts = facts
        self.now = facts.now
        self.cooldowns = dict(facts.cooldowns)
        self.effects: list[fx.Effect] = []
        self.wants_slot = False

    @property
    def run_id(self) -> str | None:
        return self.state.run.id if self.state.run else None

    def emit(self, effect: fx.Effect) -> None:
        self.effects.append(effect)

    def note(self, kind: str, text: str, quoting: str | None = None) -> None:
        """Add a line to the thread's history."""
        self.emit(fx.Note(self.run_id, kind, text, quoting))

    def say(self, key: str, places: Sequence[Place], text: str) -> None:
        """Post the text once in each of the places."""
        for index, place in enumerate(dict.fromkeys(places)):
            self.emit(fx.Say(f"{key}:{index}", place, text, self.run_id))

    def publish(self, run: Run, *, ended: bool = False) -> None:
        """Update the run's row and its status comment."""
        text = status.final(run, self.facts) if ended else status.current(run, self.facts)
        embedded = text if run.options.embedded else ""
        self.emit(fx.RecordRun(copy.copy(run), ended, self.facts.host, embedded))
        if run.is_unannounced or embedded:
            return
        delay = QUICK_START_SECONDS if run.phase == "starting" and not ended else 0
        self.emit(fx.Say(f"status:{run.id}", run.place, text, run.id, delay))

    def set_cooldown(self, agent: str, cooldown: Cooldown | None) -> None:
        if cooldown:
            self.cooldowns[agent] = cooldown
        else:
            self.cooldowns.pop(agent, None)
        self.emit(fx.SetCooldown(self.facts.host, agent, cooldown))

    @property
    def conversations(self) -> dict[str, str]:
        """The conversations that the current run may resume, by agent."""
        run = self.state.run
        return run.conversations if run and run.options.isolated else self.state.conversations

    def settle(self, requests: Sequence[Request], result: Result, text: str = "") -> None:
        """End requests with a result, and remember them for `/retry`."""
        run = self.state.run
        if first := next((r for r in requests if not r.options.steer_only), None):
            # A retry must not give one request's text the rights of another.
            alike = [r for r in requests if r.options in (first.options, PLAIN)]
            texts = tuple(dict.fromkeys(text for request in alike for text in request.texts))
            head, place = (first.head, first.place) if first.options.isolated else (None, None)
            each = tuple(map(copy.copy, alike))
            self.state.last_request = Repeatable(
                texts, first.agent, first.options, head, place, first.tuning, each
            )
        settled = {request.id for request in requests}
        self.state.requests = [r for r in self.state.requests if r.id not in settled]
        for request in requests:
            evidence = (tuple(run.executed), run.commit) if run and request.joined else ((), None)
            self.emit(fx.Settle(request.id, result, self.run_id, request.options, text, *evidence))

    def settle_answered(self) -> None:
        """Mark as done the requests that have their answer, and were only held open."""
        while held := [r for r in self.state.requests if r.held_answer is not None]:
            answer = held[0].held_answer
            self.settle([r for r in held if r.held_answer == answer], "done", answer or "")

    def survey(self, run: Run) -> wire.Survey | None:
        """Return a command to survey the workspace, if that is needed and the runner can do it."""
        work = run.work
        if not (work.can_survey and work_wording.is_unchecked(run)):
            return None
        work.awaited = work.surveys = work.surveys + 1
        return wire.Survey(number=work.surveys, pushes=tuple(work.pushes))

    def decline(self, run: Run, requests: Sequence[Request], reason: str) -> None:
        """End plain replies that the agent found were not meant for it, with no comment."""
        self.note("attempt", f"The reply was not meant for the bot.\n{reason}".strip())
        run.is_declined = not run.answered
        repeatable = self.state.last_request
        self.settle(requests, "done")
        self.state.last_request = repeatable

    def drop_steer_only(self) -> None:
        """Cancel the steer-only requests that no agent has been given."""
        idle = [r for r in self.state.requests if r.options.steer_only and not r.prompt]
        self.settle(idle, "cancelled")

    def open_run(self, opener: Request) -> Run:
        state, policy, options = self.state, self.facts.policy, opener.options
        if options.fresh and not options.isolated:
            state.conversations.clear()
        if opener.id not in opener.texts and not options.isolated:
            state.told = []  # A retry answers for what the earlier try has left.
        # The agent that remembers the thread carries on with it.
        remembers = state.last_agent in state.conversations and not options.isolated
        first = opener.agent or (state.last_agent if remembers else None)
        state.runs = max(state.runs + 1, state.least_number)
        state.run = Run(
            id=f"{self.facts.thread_id}-{state.runs}",
            place=opener.place.conversation,
            opener=opener.id,
            requester=opener.author,
            sequence=list(dict.fromkeys(filter(None, [first, *policy.sequence]))),
            generation=state.generation,
            opened_at=self.now,
            epoch=self.facts.epoch,
            seconds_left=self.seconds_allowed(options),
            options=options,
            usage={},
            is_unannounced=opener.is_plain_reply,
        )
        if (earlier := opener.follows) and earlier.agent and earlier.conversation:
            self.conversations[earlier.agent] = earlier.conversation
        return state.run

    def seconds_allowed(self, options: RunOptions) -> float:
        return (options.timeout_minutes or self.facts.policy.timeout_minutes) * 60

    def start_clock(self, run: Run) -> None:
        run.deadline = self.now + run.seconds_left

    def stop_clock(self, run: Run) -> None:
        if run.deadline is not None:
            run.seconds_left, run.deadline = run.deadline - self.now, None

    def close_attempt(self, run: Run, ending: str) -> None:
        """End the current attempt. The requests that it had not completed become pending again."""
        self.settle_answered()
        if run.attempt:
            self.emit(fx.EndAttempt(run.id, run.attempt.number, ending))
        run.attempt = None
        for request in self.state.requests:
            request.prompt, request.taken, request.answered = None, False, False

    def fail(self, run: Run, requests: Sequence[Request], summary: str, detail: str = "") -> None:
        """Fail the requests and their run, with a new comment, since an edit notifies nobody."""
        if requests and all(r.options.steer_only for r in requests):
            self.note("attempt", f"{summary}\n{detail}".strip())
            self.end_run(run, Outcome("done"))  # Nothing that was asked for has failed.
            return
        places = [r.place for r in requests if not r.options.quiet] if requests else [run.place]
        text = wording.failure(summary, detail, [r.url for r in requests], self.facts.handle)
        self.say(f"failure:{run.id}", places, text)
        self.note("failure", f"{summary}\n{detail}".strip())
        self.settle(requests, "failed", f"{summary}\n{detail}".strip())
        self.end_run(run, Outcome("failed", summary))

    def end_run(self, run: Run, outcome: Outcome) -> None:
        """Give the run its outcome, and close its session. Open requests go to the next run."""
        if not (run.is_declined and outcome.result == "done"):
            run.is_unannounced = False
        elif not outcome.summary:
            outcome = Outcome("done", wording.NOT_FOR_THE_BOT)
        run.outcome = outcome
        self.close_attempt(run, outcome.result)
        self.drop_steer_only()
        for request in self.state.requests:
            request.joined = False
        self.end_session(run, outcome.summary or outcome.result)

    def end_session(self, run: Run, reason: str) -> None:
        """Ask the runner to finish, or drop the session at once if it was never launched."""
        self.stop_clock(run)
        if not (run.session and run.launched):
            # A runner touches nothing before its hello is stored, and now that cannot happen.
            self.leave_session(run)
        elif run.phase != "ending":
            grace = TEARDOWN_GRACE_SECONDS if self.facts.policy.teardown else EXIT_GRACE_SECONDS
            run.phase, run.kill_at = "ending", self.now + grace
            self.emit(fx.Instruct(run.session, wire.Finish(reason=reason, survey=self.survey(run))))

    def leave_session(self, run: Run) -> None:
        """Release an ended session. The run ends if it has an outcome, or else queues again."""
        self.stop_clock(run)
        if run.session:
            self.emit(fx.Release(run.session))
        if run.is_probe and (turn := self.cooldowns.get(key := self.facts.checkout_key)):
            self.set_cooldown(key, dataclasses.replace(turn, until=self.now, ending=STALLED))
        run.is_probe = False
        run.session, run.launched, run.kill_at, run.revoked = None, False, None, False
        run.phase, run.holder, run.is_setting_up = "queued", None, False
        if run.outcome:
            if run.outcome.result == "done":
                run.outcome = replace(run.outcome, caveat=work_wording.caveat(run.work))
            if run.work.is_surveyed:
                self.state.told = run.work.marks
            self.note("result", f"{run.outcome.result}: {run.outcome.words}".rstrip(": "))
            self.publish(run, ended=True)
            self.state.run = None
            if not run.is_unannounced:
                self.state.last_outcome = run.outcome
            self.state.ended_at = self.now
