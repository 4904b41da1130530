"""Reads from and writes to the forge for a delivery. Every call is safe to repeat."""

import asyncio
import hashlib
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import msgspec

from forgebot.access import basis, present
from forgebot.errors import ForgeError, ForgeUnavailable, Refusal
from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import inputs, plans, policy, pull_record, records
from forgebot.features.delivery.inputs import BaseState, HeadState, Observation
from forgebot.features.delivery.machine.merging import REVIEW_ONLY_LABEL
from forgebot.features.delivery.policy import BadPolicy, Policy
from forgebot.features.delivery.state import OWNER, Delivery, Owed, SetCommitStatus, WriteRecord
from forgebot.forges.model import Head, Repo
from forgebot.forges.review_text import NewReview
from forgebot.gateway import Gateway
from forgebot.model.branching import Position
from forgebot.model.ties import Ties
from forgebot.runs import inbox
from forgebot.runs.branches import ThreadBranches
from forgebot.runs.posting import marker
from forgebot.services.findings.answers import Unreadable
from forgebot.services.findings.model import Covered
from forgebot.services.findings.reviewer import LONGEST_POINTS, Reviewer
from forgebot.store.tables import ThreadRow


class ForgeActions:
    """The forge calls of one delivery, in the state that it was given."""

    def __init__(self, gateway: Gateway, thread: ThreadRow, state: Delivery) -> None:
        if thread.forge not in gateway.forges:
            raise Refusal("Its forge is no longer configured.")
        self._gateway, self._thread, self._state = gateway, thread, state
        self._forge, self._gate = gateway.forges[thread.forge], gateway.gates[thread.forge]
        self._code, self._repo_id = self._forge.code, thread.repo_id

    async def fetch_head(self) -> HeadState:
        """Fetch the state of the pull request, or of the branch before there is one."""
        if self._state.pull is None:
            branch = (await self._position()).branch
            return HeadState(commit=await self._code.tip(self._repo_id, branch))
        pull = await self._code.pull(self._state.pull)
        subject = pull.subject
        return HeadState(
            commit=subject.head.commit if subject.head else None,
            head=subject.head,
            url=subject.url,
            title=subject.title,
            is_open=subject.is_open,
            merged_as=pull.merged_as,
            labels=tuple(label.lower() for label in pull.labels),
        )

    async def with_checks(self, head_state: HeadState) -> HeadState:
        """Add the head's checks, for a person who is to decide. A failure only leaves them out."""
        with suppress(ForgeError):
            if head_state.is_open and head_state.commit:
                checks = await self._forge.checks(self._repo_id, head_state.commit)
                return replace(head_state, checks=tuple(checks))
        return head_state

    async def inspect(self) -> Observation:
        """Fetch all that choosing the next stage needs: the head, policy, plan and diff."""
        state, repo, head_state = self._state, await self._repo(), await self.fetch_head()
        if not head_state.is_open:
            return head_state
        if lapse := await self._lapse(repo, head_state.labels):
            return lapse
        try:
            rules = await self._policy(repo)
            points = await self._review_points(repo, rules)
        except BadPolicy as error:
            return inputs.WrongPolicy(str(error), repo.default_branch)
        plan = changes = earlier_pass = base = briefing = None
        tree, commit, head = "", head_state.commit, head_state.head
        base_branch = head.base_branch if head else (await self._position()).base.branch
        if commit and state.plan:
            content = await self._code.file(self._repo_id, state.plan_path, commit)
            if content is not None:
                text = self._gateway.mask(content.decode("utf-8-sig", "replace"))
                plan = await asyncio.to_thread(plans.check, text)
        if commit and head and state.pull:
            changes = await self._code.changes(state.pull, commit)
            base = await self._base(head)
            # What a merge gives depends on both histories, and not only on the files.
            files: object = (commit, base.commit)
            if base.is_contained:
                files = await self._code.entries(self._repo_id, commit)
            tree = hashlib.sha256(msgspec.json.encode(files)).hexdigest()
            key = records.evidence_key(self._thread, tree, rules)
            earlier_pass = await self._gateway.db.read(lambda db: records.earlier_pass(db, key))
            made = state.verification if commit == state.commit else None
            is_verified = earlier_pass or (made and (made.passed or state.review_only))
            if changes and is_verified and not (state.review and head == state.head):
                # Its verdict is on the whole commit, so it is shown all of the diff each time.
                briefing = replace(await self._reviewer.brief(head, Covered()), points=points)
        if state.review and not (state.approved_by or state.blockers(state.review)):
            head_state = await self.with_checks(head_state)
        return inputs.Inspection(
            head_state=head_state,
            policy=rules,
            merge_rules=await self._code.merge_rules(self._repo_id, base_branch),
            base=base,
            default_branch=repo.default_branch,
            briefing=briefing,
            plan=plan,
            tree=tree,
            changes=changes,
            earlier_pass=earlier_pass,
        )

    async def _base(self, head: Head) -> BaseState:
        """Fetch the base branch's tip, and compare it with the head and with its last tip."""
        state = self._state
        if not (tip := await self._code.tip(self._repo_id, head.base_branch)):
            raise Refusal(f"The base branch {head.base_branch} does not exist any more.")
        is_same_branch = state.head is not None and state.head.base_branch == head.base_branch
        return BaseState(
            commit=tip,
            is_contained=await self._code.contains(self._repo_id, head.commit, tip),
            was_rewritten=is_same_branch and await self._has_lost_commits(tip),
        )

    async def _has_lost_commits(self, base_tip: str) -> bool:
        """Tell whether the base branch lacks the tip that the delivery last saw."""
        last = self._state.base_commit
        if last is None or last == base_tip:
            return False
        return not await self._code.contains(self._repo_id, base_tip, last)

    async def readiness(self) -> Observation:
        """Fetch what must hold just before a merge: the rules, checks, base and head."""
        repo = await self._repo()
        try:
            rules = await self._policy(repo)
        except BadPolicy as error:
            # The merge may have happened already, and that comes first.
            head_state = await self.fetch_head()
            return (
                inputs.WrongPolicy(str(error), repo.default_branch)
                if head_state.is_open
                else head_state
            )
        checks = await self._forge.checks(self._repo_id, self._state.commit or "")
        if await self._lapse(repo):
            # A merge that has happened comes first here too.
            head_state = await self.fetch_head()
            lapse = head_state.is_open and await self._lapse(repo, head_state.labels)
            return lapse or head_state
        assert self._state.head
        base = self._state.head.base_branch
        merge_rules = await self._code.merge_rules(self._repo_id, base)
        # Last, since the forge guards only the head of a merge, and not its base or labels.
        tip = await self._code.tip(self._repo_id, base)
        return inputs.Readiness(
            base_commit=tip,
            was_base_rewritten=not tip or await self._has_lost_commits(tip),
            head_state=await self.fetch_head(),
            policy=rules,
            merge_rules=merge_rules,
            checks=checks,
        )

    async def act(self, act: fx.Act) -> Observation:
        """Commit the plan, open the pull request or merge it."""
        state, mask = self._state, self._gateway.for_forge
        if isinstance(act, fx.Merge):
            return await self._merge(act)
        position, repo = await self._position(), await self._forge.repo(self._repo_id)
        branch, base = (state.head and state.head.branch) or position.branch, position.base.branch
        if (named_by := position.base.named_by) and not await self._code.tip(repo.id, base):
            raise Refusal(
                f"The base branch {base} does not exist. Create it, or change {named_by}."
            )
        if isinstance(act, fx.OpenPull):
            requester = state.asker.login if state.asker.is_on_forge else ""
            ties = Ties(repo_name=repo.name, issue=state.number, requester=requester)
            title = mask(act.title if state.closes else ties.without_closing(act.title))
            text = await asyncio.to_thread(ties.tie, mask(act.text), partial=not state.closes)
            pull = await self._forge.open_pull(self._repo_id, branch, base, title, text)
            return inputs.PullOpened(pull)
        if state.is_foreign or branch in (base, repo.default_branch):
            raise Refusal("The plan cannot be kept in this pull request's branch.")
        message = "Record the plan of the delivery"
        if co_author := (await self._gate.bot()).co_author(state.asker):
            message += f"\n\nCo-authored-by: {co_author}"
        await self._code.write(
            self._repo_id, branch, state.plan_path, act.text, message, start=base
        )
        return inputs.PlanFiled()

    async def send(self, owed: Owed) -> None:
        """Publish a commit status or the record, or post a review unless it is already there."""
        mask = self._gateway.for_forge
        if isinstance(owed, WriteRecord):
            await self._write_record(mask(owed.text))
            return
        if isinstance(owed, SetCommitStatus):
            check = msgspec.structs.replace(owed.check, summary=mask(owed.check.summary))
            await self._code.publish(self._repo_id, owed.commit, check)
            return
        key = f"{self._state.id}/{owed.key.replace('-', '_')}"
        if owed.report:
            await self._reviewer.post(key, owed.report)
            return
        # Release 0.2.0 has worded this one, and may have posted it under its own marker.
        place, mark = self._state.where, marker(f"{OWNER}{self._state.id}:{owed.key}")
        bot = (await self._gate.bot()).account
        own = (each for each in await self._forge.remarks(place) if each.author.id == bot.id)
        if not any(each.text.rstrip().endswith(mark) for each in own):
            review = NewReview(key=key, commit=owed.commit, summary=mask(owed.text))
            await self._forge.reviews.post(place, review, bot)

    async def _write_record(self, record: str) -> None:
        pull = await self._forge.pulls.read(self._state.where)
        # A reviewer's "Fixes #7" must not close an issue that the delivery leaves open.
        repo = await self._forge.repo(self._repo_id)
        record = Ties(repo_name=repo.name, issue=self._state.number).without_closing(record)
        if text := pull_record.new_text(pull, record, (await self._gate.bot()).account):
            await self._forge.pulls.edit(pull, title=None, text=text, draft=None)

    async def examine(self, answer: str) -> Observation:
        """Read a reviewer's answer, and the diff to check it against."""
        assert self._state.head
        try:
            return await self._reviewer.examine(self._state.head, answer)
        except Unreadable as error:
            return inputs.UnreadableReview(str(error))

    @property
    def _reviewer(self) -> Reviewer:
        return Reviewer(self._gateway, self._thread, self._state.where)

    async def is_live(self, version: str) -> bool:
        """Tell whether a deployed commit contains the merge."""
        return await self._code.contains(self._repo_id, version, self._state.merged_as or "")

    async def _merge(self, act: fx.Merge) -> inputs.MergeTried:
        delete = False if await self._needs_branch() else (act.deletes_branch or None)
        try:
            await self._code.merge(self._state.where, act.commit, act.method, delete_branch=delete)
        except ForgeUnavailable:
            raise
        except ForgeError as error:
            return inputs.MergeTried(self._gateway.mask(str(error)))
        return inputs.MergeTried()

    async def _needs_branch(self) -> bool:
        """Tell whether the pull request's branch must outlive the merge, whatever is set."""
        state, repo = self._state, await self._forge.repo(self._repo_id)
        branch = state.head.branch if state.head else None
        gateway, forge = self._gateway, self._thread.forge
        settings = await gateway.db.read(lambda db: gateway.policy(db, forge, self._repo_id))
        if state.is_foreign or not branch or branch in (repo.default_branch, settings.base_branch):
            return True
        return await self._code.is_built_on(state.where, branch)

    async def _position(self) -> Position:
        """Find the branch and the base that the thread's runs use."""
        repo, state = await self._forge.repo(self._repo_id), inbox.state_of(self._thread)
        return await ThreadBranches(self._gateway, self._thread, repo).position(
            state, self._state.pull
        )

    async def _repo(self) -> Repo:
        return await present.allowed_repo(self._forge, self._gate, self._repo_id)

    async def _lapse(self, repo: Repo, labels: Collection[str] = ()) -> inputs.Lapsed | None:
        """Check the request, and each answer that is not yet acted on, against how things stand."""
        state = self._state
        has_waited = (
            state.remark or state.troubles or time.time() - state.began_at > basis.FRESH_SECONDS
        )
        if not (state.turn or has_waited):
            return None
        if REVIEW_ONLY_LABEL in labels:
            state = msgspec.structs.replace(state, review_only=True)
        groups = [(None, state.rests_on), *state.answers.items()]
        now = await present.look(self._forge, self._gate, repo, {b for _, g in groups for b in g})
        for answer, bases in groups:
            if lapse := basis.first_lapse(bases, now):
                return inputs.Lapsed(lapse.reason, answer)
        return None

    async def _policy(self, repo: Repo) -> Policy:
        return policy.parse(await self._trusted(repo, policy.FILE), self._gateway.profiles)

    async def _review_points(self, repo: Repo, rules: Policy) -> str:
        if not rules.review_points:
            return ""
        content = await self._trusted(repo, rules.review_points)
        if content is None:
            raise BadPolicy(f"delivery.review_points: there is no file {rules.review_points}")
        with suppress(UnicodeDecodeError):
            if len(text := content.decode("utf-8-sig")) <= LONGEST_POINTS:
                return text.strip()
        limit = f"{LONGEST_POINTS:,}"
        raise BadPolicy(f"delivery.review_points: expected up to {limit} characters of UTF-8")

    async def _trusted(self, repo: Repo, path: str) -> bytes | None:
        """Read a file from the default branch, by its commit, since a tag may share its name."""
        tip = await self._code.tip(self._repo_id, repo.default_branch)
        return await self._code.file(self._repo_id, path, tip) if tip else None
