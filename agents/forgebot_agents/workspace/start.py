"""Settles where a run starts: its base, the name of its branch, and the branches that are over."""

from msgspec.structs import replace

from forgebot_agents.errors import MissingBase
from forgebot_agents.wire import Checkout, EndedPull
from forgebot_agents.workspace.git import LOCAL, ORIGIN, SOURCE, Git
from forgebot_agents.workspace.plan import code, commits
from forgebot_agents.workspace.restart import Restarter, local_ref
from forgebot_agents.workspace.status import Status


class Start:
    """Judges a checkout by the refs that were just fetched, and adds `notices` for the thread.

    No git command runs unless origin has a branch of the wanted name or a pull request has ended.
    """

    def __init__(self, git: Git, checkout: Checkout, tips: dict[str, str], notices: list[str]):
        self._git, self._checkout, self._tips, self._notices = git, checkout, tips, notices
        self._base = tips.get(ORIGIN + checkout.base)
        self._announced: set[str] = set()

    async def settle(self) -> Checkout:
        """Return the checkout, with another branch if origin rules its own out.

        Raises MissingBase if the base that somebody named does not exist.
        """
        checkout, tips = self._checkout, self._tips
        is_empty = not (self._base or ORIGIN + checkout.default_branch in tips)
        if is_empty:
            self._notices.append(
                f"The repository is empty. Somebody has to push a first commit to "
                f"{code(checkout.default_branch)} before the bot can push anything."
            )
        elif not self._base and checkout.base_named_by:
            raise MissingBase(
                f"The base branch {code(checkout.base)} does not exist. Create it, or change "
                f"{checkout.base_named_by}, and ask again."
            )
        elif not self._base:
            self._checkout = checkout = replace(checkout, base_branch=None)
            self._base = tips[ORIGIN + checkout.base]
        if checkout.spare_branches:
            await self._choose_name()
        if checkout.is_new_branch and checkout.ended and not is_empty:
            self._announce(checkout.ended[0])
        return self._checkout

    async def _choose_name(self) -> None:
        checkout, branch = self._checkout, self._checkout.branch
        if ORIGIN + (folder := branch.partition("/")[0]) in self._tips:
            self._notices.append(
                f"The bot cannot push to {code(branch)}, since git allows no such name beside the "
                f"branch {code(folder)}. Rename or delete that one."
            )
        elif reason := await self._objection(branch):
            spares = [name for name in checkout.spare_branches if not await self._objection(name)]
            if spares:
                self._checkout = replace(checkout, branch=spares[0])
            way_on = f"The work goes on {code(spares[0])}." if spares else "Rename or delete it."
            self._notices.append(f"{code(branch)} cannot be used, since {reason}. {way_on}")

    async def _objection(self, branch: str) -> str | None:
        """Say why origin's branches rule this name out, if they do."""
        checkout, tips = self._checkout, self._tips
        if below := next((ref for ref in tips if ref.startswith(f"{ORIGIN}{branch}/")), None):
            return f"git allows no such name beside the branch {code(below.removeprefix(ORIGIN))}"
        if not ((tip := tips.get(ORIGIN + branch)) and self._base):
            return None
        if pull := await self._repeated_by(tip):
            return f"it holds commits of {pull.url}, which was {_fate(pull)}"
        is_unknown = checkout.is_new_branch or branch != checkout.branch
        if is_unknown and LOCAL + branch not in tips:
            people = "--format=%an%n%cn%n%ae%n%ce"
            names = (await self._git("log", people, tip, f"^{self._base}", "--")).split("\n")
            # A commit made through the forge's API may bear the address LOGIN@noreply.HOST.
            known = {*names, *(name.partition("@")[0] for name in names)} - {""}
            if known.isdisjoint((checkout.author_name, checkout.author_email)):
                return "it is somebody else's branch"
        return None

    async def _repeated_by(self, tip: str) -> EndedPull | None:
        """Find an ended pull request with commits that `tip` has and the base lacks."""
        for pull in self._checkout.ended:
            final = self._tips.get(local_ref(pull), pull.commit)
            shared = await self._git.fork_point(tip, final)
            if shared and self._base and not await self._git.contains(self._base, shared):
                return pull
        return None

    async def leave_ended(
        self, restarter: Restarter, asked: str, earlier: dict[str, str], now: Status
    ) -> bool:
        """Retire the local branches that hold an ended pull request, and tell whether any did.

        `asked` is the branch that the gateway named, and `earlier` has the tips before the fetch.
        """
        checkout, tips = self._checkout, self._tips
        if not self._base:
            return False
        spared = (checkout.branch, checkout.base, checkout.default_branch)
        ended = {p.branch: p for p in reversed(checkout.ended) if p.branch not in spared}
        retired: dict[str, tuple[list[str], bool]] = {}
        for name, pull in ended.items():
            if LOCAL + name in tips:
                last_seen = earlier.get(ORIGIN + name) or earlier.get(SOURCE)
                retired[name] = await restarter.finished_commits(pull, tips, last_seen)
                self._announce(pull)
                await self._name_late_commits(pull)
        if checkout.spare_branches and not checkout.source_ref and LOCAL + asked in tips:
            if repeated := await self._repeated_by(tips[LOCAL + asked]):
                retired[asked] = [tips.get(local_ref(repeated), repeated.commit)], True
                self._announce(repeated)
            elif asked != checkout.branch:
                retired[asked] = [], True
        new, old_bases = checkout.branch, restarter.old_bases(earlier.get(ORIGIN + checkout.base))
        own = None if new in retired else tips.get(LOCAL + new)
        followed = checkout.source_ref and tips.get(SOURCE)
        onto = own or followed or tips.get(ORIGIN + new) or self._base
        # The checked-out one goes last, since `now` is out of date after it.
        for name in sorted(retired, key=lambda name: name == (now.branch or restarter.last_branch)):
            done, may_carry = retired[name]
            done = [*done, *old_bases, self._base]
            await restarter.retire(name, new, onto, done=done, may_carry=may_carry, now=now)
        return bool(retired)

    def _announce(self, pull: EndedPull) -> None:
        if pull.ref not in self._announced:
            self._announced.add(pull.ref)
            checkout = self._checkout
            how = (
                f"starts afresh from {code(checkout.base)},"
                if checkout.is_new_branch
                else "goes on"
            )
            self._notices.append(
                f"{pull.url} was {_fate(pull)}, so work {how} on {code(checkout.branch)}."
            )

    async def _name_late_commits(self, pull: EndedPull) -> None:
        """Tell of commits that reached a branch after its merge, and so missed the base."""
        tip, final = self._tips.get(ORIGIN + pull.branch), self._tips.get(local_ref(pull))
        if pull.is_merged and tip and final and self._base:
            late = int(await self._git("rev-list", "--count", tip, f"^{final}", f"^{self._base}"))
            if late:
                self._notices.append(
                    f"{code(f'origin/{pull.branch}')} has {commits(late)} that the merge did not "
                    "include."
                )


def _fate(pull: EndedPull) -> str:
    return "merged" if pull.is_merged else "closed without a merge"
