"""A forge, runs and people in memory, around the state machine alone."""

import json

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import inputs, plans, policy
from forgebot.features.delivery.machine import decide
from forgebot.features.delivery.state import ASK_STAGES, Delivery, PostReview
from forgebot.forges.code import Changes, MergeRules
from forgebot.forges.model import Account, Head, Place, Subject
from forgebot.model.effects import Say, Settle
from forgebot.services.findings import answers, ledger
from forgebot.services.findings.coverage import Selection
from forgebot.services.findings.model import Scope
from forgebot.services.findings.prompts import Briefing
from forgebot.services.findings.reviewer import Examined
from forgebot_agents.wire import Executed
from tests.delivery.rig import PLAN

ALICE = Account("1", "alice")
ISSUE, PULL = Place(repo_id="7", kind="issue", number=1), Place(repo_id="7", kind="pull", number=2)


class World:
    def __init__(self, rules="", task="Do it."):
        self.now, self.commits, self.base = 1000.0, 0 if task else 1, "main"
        self.paths, self.labels, self.checks = ["src/app"], [], []
        self.plan = self.merged = self.refusal = self.job = self.question = None
        self.base_moves, self.is_behind, self.rewritten_at = 0, False, 0
        self.merge_rules = MergeRules(allowed=("merge", "squash"), usual="merge")
        self.merges, self.head_checks = [], None
        self.deployment = inputs.Deployment(False, "It runs an old one.")
        self.facts, self.effects, self.sent = {"sequence": ["claude", "codex"]}, [], []
        self.set_rules(rules)
        self.state = Delivery(
            id="d",
            asker=ALICE,
            place=ISSUE if task else PULL,
            pull=None if task else PULL,
            title="A task",
            number=1,
            task=task,
            began_at=self.now,
            since=self.now,
        )
        self.look()

    def set_rules(self, rules):
        text = f'[delivery]\nverify = [["make", "test"]]\n{rules}'
        self.policy = policy.parse(text.encode(), ["claude", "codex"])

    @property
    def commit(self):
        return f"{self.commits:02x}" * 20 if self.commits else None

    @property
    def base_commit(self):
        return f"b{self.base_moves:03}" * 10

    def move_base(self, *, rewrite=False):
        self.base_moves, self.is_behind = self.base_moves + 1, True
        self.rewritten_at = self.base_moves if rewrite else self.rewritten_at
        return self

    @property
    def status(self):
        return [each.text for each in self.of(Say) if each.key.startswith("status:")][-1]

    @property
    def comments(self):
        """One entry for each comment that the thread has got, however often it was edited."""
        reviews = [each for each in self.sent if isinstance(each, PostReview)]
        return [*{each.key for each in self.of(Say)}, *self.of(fx.Ask), *reviews]

    @property
    def stage(self):
        return self.state.outcome or self.state.stage

    def of(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    def said(self, words):
        return any(words in each.text for each in self.of(Say | fx.Ask))

    def tell(self, given):
        decision = decide(self.state, given, inputs.Facts(now=self.now, **self.facts))
        self.state, self.look_at = decision.state, decision.look_at
        self.effects += decision.effects
        for effect in decision.effects:
            if isinstance(effect, fx.Submit):
                self.job = effect
            elif isinstance(effect, fx.Ask | fx.Withdraw):
                self.question = effect if isinstance(effect, fx.Ask) else None
        if decision.act:
            self.tell(inputs.Found(self.state.turn, self.act(decision.act)))

    def act(self, act):
        if isinstance(act, fx.FilePlan):
            self.plan, self.commits = act.text, self.commits + 1
            return inputs.PlanFiled()
        if isinstance(act, fx.OpenPull):
            return inputs.PullOpened(
                Subject(place=PULL, title="", url="", author=ALICE, is_open=True)
            )
        self.merges.append(act)
        if not self.refusal:
            self.merged = act.commit
        return inputs.MergeTried(self.refusal)

    def look(self):
        """As the worker does, for as long as there is something to do now."""
        for _ in range(50):
            owed = self.state.owed[:1]
            self.sent += owed
            self.tell(inputs.Sent(*owed) if owed else self._news())
            if self.look_at is None or self.look_at > self.now:
                return self
        raise AssertionError(f"it spins in {self.stage}")

    def _news(self):
        state, draft = self.state, self.state.plan_draft
        head = Head(commit=self.commit, ref="", base_branch=self.base, branch="topic", repo_id="7")
        head_state = inputs.HeadState(
            commit=self.commit,
            head=state.pull and head,
            is_open=not self.merged,
            merged_as=self.merged,
            labels=tuple(self.labels),
            checks=self.head_checks,
        )
        changes = Changes(paths=tuple(self.paths))
        seen = {"head_state": head_state, "policy": self.policy, "merge_rules": self.merge_rules}
        last_seen = int(state.base_commit[1:4]) if state.base_commit else self.base_moves
        base = inputs.BaseState(
            commit=self.base_commit,
            is_contained=not self.is_behind,
            was_rewritten=last_seen < self.rewritten_at,
        )
        observed = {
            "inspecting": inputs.Inspection(
                **seen,
                plan=self.plan and plans.check(self.plan),
                changes=changes,
                briefing=Briefing(
                    commit=self.commit,
                    base_branch=self.base,
                    fork_point=self.base_commit,
                    selection=Selection("1 +new", Scope()),
                ),
                base=state.pull and base,
            ),
            "planning": draft is not None and plans.check(draft, is_answer=True),
            "reviewing": state.review_draft and self._examined(state.review_draft[1]),
            "checks": inputs.Readiness(
                **seen,
                checks=self.checks,
                base_commit=self.base_commit,
                was_base_rewritten=base.was_rewritten,
            ),
            "readback": self.deployment,
            **dict.fromkeys(ASK_STAGES, head_state),
        }.get(state.stage)
        return inputs.Found(state.turn, observed) if observed else inputs.Tick()

    def _examined(self, answer):
        try:
            return Examined(answers.read(answer), ledger.View(commit=self.state.commit))
        except answers.Unreadable as error:
            return inputs.UnreadableReview(str(error))

    def wait(self, seconds):
        self.now += seconds
        return self.look()

    # Runs

    def end(self, text="", state="done", exits=(), took=60, agent=None, output="PONG"):
        job, self.job, self.now = self.job, None, self.now + took
        executed = tuple(Executed(status=status, seconds=1, detail=output) for status in exits)
        commit = job.head and job.head.commit
        result = Settle("m", state, f"run-{self.state.turn}", job.options, text, executed, commit)
        self.tell(inputs.RunEnded(result, agent or job.agent or "claude"))
        return self.look()

    def push(self):
        self.commits += 1
        return self

    def built(self):
        if self.stage == "planning":
            self.end(PLAN).answer("Approve")
        return self.push().end("Built.")

    def verify(self, *exits):
        assert self.stage == "verifying"
        merge = (0,) if self.job.options.merge_with else ()
        return self.end(state="failed" if any(exits) else "done", exits=(*merge, *(exits or (0,))))

    def conflict(self):
        assert self.job.options.merge_with
        output = "CONFLICT (content): Merge conflict in src/app\nAutomatic merge failed; fix it."
        return self.end(state="failed", exits=(1,), output=output)

    def review(self, *titles, severity="major"):
        assert self.stage == "reviewing"
        found = [{"severity": severity, "file": "src/app", "title": title} for title in titles]
        return self.end(json.dumps({"findings": found}))

    def fix(self):
        assert self.stage == "fixing"
        return self.push().end("Fixed.")

    # People

    def answer(self, option, remark=""):
        assert option in self.question.options
        self.tell(inputs.Answered("alice", option, remark))
        return self.look()

    def dismiss(self, *ids):
        ledger.dismiss(self.state.findings, ids, "alice", "It is meant so.")
        self.tell(inputs.Dismissed("alice", ids))
        return self.look()
