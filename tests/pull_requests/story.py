"""One thread of the campaign. People act only while its agent stands still, or has no run."""

import os
import re
from collections import Counter
from functools import partial

from tests.pull_requests.verdict import Branch, Ledger
from tests.support.waiting import PATIENCE, until

MERGES = ("merge", "squash", "rebase")
REQUESTS = ("review", "follow_up")


class Story:
    def __init__(self, team, choices):
        self.team, self.bot, self.site, self.choices = team, team.bot, team.site, choices
        self.issue = self.site.open_issue(self.bot.alice, team.project)
        self.ledger, self.problems, self.diary = Ledger(), {}, []
        self.events, self.habits = Counter(), Counter()
        self.pulls, self._branches = {}, {}
        self._unheard, self._serial, self._habit = set(), 0, None
        self.box = self.bot.shared / str(self.issue.number)
        self.box.mkdir()
        os.mkfifo(self.box / "go")
        self._go = os.open(self.box / "go", os.O_RDWR)  # So that opening it waits for nobody.

    def close(self):
        os.close(self._go)

    def queue(self):
        """Ask for a run. The gateway is paused, so it stays queued."""
        self._habit = self.choices.habit()
        self._let_people_act("between_runs")
        self._act("between_runs", REQUESTS)
        assert self._state() == "queued"
        self._let_people_act("queued")

    def follow(self):
        """Take the agent through its stages, until every request has had its turn."""
        while True:
            stage, *tasks = self._next_stage()
            self._unheard -= set(tasks)
            self._habit = self._habit or self.choices.habit()
            has_acted = stage != "end" and self._let_people_act(stage)
            os.write(self._go, f"{self._habit} {'more' * has_acted}\n".encode())
            if stage == "end":
                self.habits[self._habit] += 1
                self.diary.append(f"{tasks[-1]} ended: {self._habit}")
                self._habit = None
                with self.team.turn:
                    self._look()
                if not self._unheard:
                    break
        until(lambda: self._state() == "idle", "the run to end", 5 * PATIENCE, pause=0.3)

    def _state(self):
        return self.bot.thread(self.issue).get("state")

    def _next_stage(self):
        path = self.box / "stage"
        until(path.exists, f"the agent of #{self.issue.number} to go on", 5 * PATIENCE)
        words = path.read_text().split()
        path.unlink()
        return words

    def _look(self):
        """Read the thread's branches and pull requests, and judge them."""
        team, own = self.team, re.compile(rf"forgebot/{self.issue.number}(-.*)?")
        self._branches = {
            name: Branch(tip, team.files(tip), team.added(tip))
            for name, tip in team.fetch().items()
            if own.fullmatch(name)
        }
        for number in team.pull_numbers(own):
            if number not in self.pulls or self.pulls[number].state != "merged":
                self.pulls[number] = team.pull(number)
                self.ledger.note_pull(number)
        open_pulls = {pull.topic.number: pull.branch for pull in self._with_state("open")}
        for problem in self.ledger.broken(self._branches, open_pulls):
            if problem not in self.problems:
                self.problems[problem] = None
                self.diary.append(f"BROKEN: {problem}")

    def _with_state(self, state):
        return [pull for pull in self.pulls.values() if pull.state == state]

    def _let_people_act(self, stage):
        has_acted = False
        while self.choices.has_event(stage, bool(self._with_state("open"))):
            self._act(stage)
            has_acted = True
        return has_acted

    def _act(self, stage, kinds=None):
        with self.team.turn:
            self._look()
            targets = self._targets()
            # Between runs, a request is what ends the stage.
            kinds = kinds or [k for k in targets if stage != "between_runs" or k not in REQUESTS]
            kind = self.choices.event(stage, [kind for kind in kinds if targets[kind]])
            target = self.choices.pick(targets[kind])
            if kind in MERGES:
                has_happened = self._merge(target, kind)
            else:
                has_happened = getattr(self, f"_{kind}")(target) is not False
            if kind in (*MERGES, "close", "reopen", "delete_branch"):
                self._look()
        self.events[kind, stage] += has_happened
        name = getattr(target, "branch", getattr(target, "number", target))
        self.diary.append(f"{stage}: {kind} {name}{'' if has_happened else ' (refused)'}")

    def _targets(self):
        """Return what each kind of event could happen to now."""
        branches, merged = self._branches, self.ledger.merged_at
        opened = [pull for pull in self._with_state("open") if pull.branch in branches]
        adding = [pull for pull in opened if branches[pull.branch].added]
        mergeable = [pull for pull in adding if not self.team.conflicts(pull.branch)]
        closed = self._with_state("closed")
        taken = {*merged, *(pull.branch for pull in opened)}
        live = [name for name in branches if name not in merged]
        notes = {file for pull in mergeable for file in branches[pull.branch].added}
        return {
            "person_pushes": [pull.branch for pull in opened] or live,
            "base_moves": ["main"],
            "base_conflicts": sorted(
                file for file in notes - self.team.files("main") if file.startswith("notes/")
            ),
            **dict.fromkeys(MERGES, mergeable),
            "close": opened,
            "reopen": [p for p in closed if p.branch in branches and p.branch not in taken],
            "delete_branch": list(branches),
            "review": opened,
            "follow_up": [self.issue, *(pull.topic for pull in [*self.pulls.values()][-2:])],
        }

    def _name(self, stem):
        self._serial += 1
        return f"{stem}-{self.issue.number}-{self._serial}"

    def _person_pushes(self, branch):
        file = self._name("people/change")
        self.site.commit(self.team.project, file, file, branch=branch)
        self.ledger.note_push(branch, file)

    def _base_moves(self, _):
        file = self._name("base/change")
        self.site.commit(self.team.project, file, file)

    def _base_conflicts(self, file):
        self.site.commit(self.team.project, file, "The base says otherwise.\n")

    def _merge(self, pull, method):
        if is_merged := self.team.merge(pull.topic, method):
            self.ledger.note_merge(pull.branch, self._branches[pull.branch])
        return is_merged

    def _set_state(self, pull, state):
        path = f"/pulls/{pull.topic.number}"
        return self.team.request("PATCH", path, {"state": state}).is_success

    def _close(self, pull):
        return self._set_state(pull, "closed")

    def _reopen(self, pull):
        return self._set_state(pull, "open")

    def _delete_branch(self, branch):
        self.site.delete_branch(self.team.project, branch)
        self.ledger.note_deletion(branch)
        for pull in self._with_state("open"):
            if pull.branch == branch:
                self._await_closing(pull.topic.number)

    def _await_closing(self, number):
        """Gitea closes a deleted branch's pull request a moment later."""
        until(lambda: self.team.pull(number).state != "open", f"#{number} to close", pause=0.2)

    def _review(self, pull):
        self._ask(partial(self.site.review, self.bot.alice, pull.topic, verdict="request_changes"))

    def _follow_up(self, topic):
        self._ask(partial(self.site.comment, self.bot.alice, topic))

    def _ask(self, write):
        """Wait until the thread has the request, so that no timing decides which turn gets it."""
        self._unheard.add(task := self._name("task"))
        write(f"{self.bot.handle} please do {task}.")

        def is_taken():
            with self.bot.database() as db:
                query = "SELECT 1 FROM messages WHERE state = 'open' AND text LIKE ?"
                return db.execute(query, [f"%{task}.%"]).fetchone()

        until(is_taken, f"the gateway to take {task}")
