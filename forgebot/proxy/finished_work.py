"""Keeps a run from adding to a pull request that was merged or closed, or from repeating one."""

from collections.abc import Sequence

from forgebot.errors import ForgeUnavailable, Refusal
from forgebot.gateway import GatewayPlugin
from forgebot.model import branching
from forgebot.model.branching import Pull
from forgebot.proxy.auth import Caller
from forgebot.proxy.incoming_push import IncomingPush, PushChecker
from forgebot.runs import inbox
from forgebot.runs.branches import ThreadBranches
from forgebot.store.tables import ThreadRow

BRANCHES_SEARCHED = 10


class FinishedWork(GatewayPlugin, PushChecker):
    """Refuses a push to a branch that is over, and one that would be the repository's first."""

    async def check_push(self, push: IncomingPush) -> str | None:
        try:
            return await _objection(push)
        except ForgeUnavailable as error:
            # The API's rate limit does not hold for git. The next run finds what came too late.
            if not error.retry_after:
                raise
            return None


async def _objection(push: IncomingPush) -> str | None:
    grant, updates = push.caller.grant, [update for update in push.updates if not update.deletes]
    if not updates:
        return None
    look = await _Look.of(push.caller)
    if push.repo.id != grant.repo_id:
        ended = [p for p in look.branches.pulls if p.number == grant.place.number and not p.is_open]
        return await look.refusal(ended[0], "its branch takes no more commits") if ended else None
    creates = all(not update.old.strip("0") for update in updates)
    if creates and not await look.branches.tip(grant.default_branch):
        # The forge would make the first branch that it gets the default one.
        return f"the repository needs a first commit on {grant.default_branch}, from a person"
    for index, update in enumerate(updates):
        branch = update.ref.removeprefix("refs/heads/")
        if index < BRANCHES_SEARCHED:
            await look.branches.search(branch, grant.base)
        if pull := branching.ended_on(branch, look.branches.pulls):
            return await look.refusal(pull, f"{branch} takes no more commits")
    return None


async def require_new_work(
    caller: Caller, head: str, base: str, first_commit: str = "", earlier_forms: Sequence[str] = ()
) -> None:
    """Refuse a pull request from a branch that is over, or that repeats merged commits.

    `first_commit` is the oldest commit of the branch's own, if the agent's side has named it.
    `earlier_forms` are the commits that were rewritten into it.
    """
    look = await _Look.of(caller)
    branches = look.branches
    if not (base_tip := await branches.tip(base)):
        raise Refusal(f"There is no branch {base} to merge into.")
    for branch in dict.fromkeys([head, caller.grant.branch or caller.grant.own_branch]):
        await branches.search(branch, base)
    if any(p.is_open and p.branch == head and not p.is_from_fork for p in branches.pulls):
        return
    if pull := branching.ended_on(head, branches.pulls):
        raise Refusal(await look.refusal(pull, f"another one from {head} would repeat it"))
    # The same commits may well be wanted in another base.
    merged = [pull for pull in branches.pulls if pull.is_merged and pull.head.base_branch == base]
    if not (merged and (tip := await branches.tip(head))):
        return

    async def has(holder: str, commit: str | None) -> bool:
        return bool(commit and await branches.contains(holder, commit))

    for pull in merged:
        final = pull.head.commit
        shared = [c for holder, c in ((tip, final), (final, first_commit)) if await has(holder, c)]
        repeats = any([not await has(base_tip, commit) for commit in shared])
        if not repeats and any([await has(final, commit) for commit in earlier_forms]):
            # Once it has been rebased past the merge, a rewritten commit holds only what is new.
            repeats = not await has(tip, pull.merged_as)
        if repeats:
            raise Refusal(await look.refusal(pull, f"{head} repeats its commits", used=head))


class _Look:
    """The pull requests of a caller's thread, as they are now."""

    def __init__(self, caller: Caller, thread: ThreadRow, branches: ThreadBranches) -> None:
        self._grant, self._state, self.branches = caller.grant, inbox.state_of(thread), branches

    @classmethod
    async def of(cls, caller: Caller) -> "_Look":
        gateway, thread_id = caller.gateway, caller.session.thread_id
        thread = await gateway.db.read(lambda db: db.get_one(ThreadRow, thread_id))
        branches = ThreadBranches(gateway, thread, await caller.forge.repo(thread.repo_id))
        await branches.read_latest(caller.grant.place)
        return cls(caller, thread, branches)

    async def refusal(self, pull: Pull, consequence: str, used: str = "") -> str:
        """Word a refusal, with the way to go on. `used` is a name that origin already has."""
        position = await self.branches.position(self._state, self._grant.place)
        # A branch that has an open pull request is not for the agent to overwrite.
        names = [position.branch, *position.spare_branches] if position.spare_branches else []
        names.append(f"{self._grant.own_branch}-after-{pull.number}")
        branch = next(name for name in names if name not in (used, pull.branch))
        way_on = branching.how_to_go_on(pull, position.base.branch, branch)
        return f"{branching.fate(pull)}, and {consequence}. {way_on}"
