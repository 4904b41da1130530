"""Finds the commits that someone added to a branch during a run, and that a push would drop.

A commit's author proves nothing, since anyone can write any name there. A commit is someone
else's if it reached the branch neither before the run nor through one of the run's pushes.
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from forgebot.errors import Refusal
from forgebot.features.pushes import patches
from forgebot.features.pushes.patches import Patch
from forgebot.features.pushes.tables import BranchRecord
from forgebot.mirrors.git import Git
from forgebot.mirrors.mirror import Mirror
from forgebot.proxy.push import Update

MOST_NAMED = 5
_FIELDS = "%H%x00%P%x00%ae%x00%ce%x00%an%x00%at%x00%s"


@dataclass(frozen=True)
class Commit:
    """What the check needs to know of a commit besides its patch."""

    id: str
    is_merge: bool
    addresses: frozenset[str]
    """The author's and the committer's."""
    author: str
    time: str
    subject: str

    @property
    def label(self) -> tuple[str, str, str]:
        """What stays the same when the commit is rebased or picked."""
        return self.author, self.time, self.subject


@dataclass(frozen=True)
class Destination:
    """Where a push goes, and who pushes."""

    remote: str
    """The mirror's name for the repository."""
    fetch_from: str
    """The agent's name for it."""
    default_branch: str
    bot_address: str


def needs_a_look(update: Update, record: BranchRecord) -> bool:
    """Tell whether the branch may hold someone else's new commit.

    The forge applies an update only while the branch is at `old`, so a commit that arrives after
    our check fails the push there. Git skips that test for a deletion whose `old` it does not have.
    """
    if update.deletes:
        return True
    return bool(update.old.strip("0")) and (update.old not in record.known or bool(record.kept))


def protected_after(
    mirror: Mirror, update: Update, record: BranchRecord, to: Destination
) -> tuple[str, ...]:
    """Return the branch's `kept` commits after this update, or raise `Refusal` if it drops one."""
    git, branch = mirror.git, update.ref.removeprefix("refs/heads/")
    if not (tip := mirror.tip(branch, to.remote)):
        raise Refusal(f"{branch} is not on the forge any more. Run `git fetch --prune` and look")
    if tip != update.old:
        raise Refusal(f"{branch} has just moved. {_advice(update, branch, to)}")
    default = mirror.tip(to.default_branch)
    # A tip that a person has since forced away may be missing, which only protects more.
    known = [each for each in record.known if git.lookup("cat-file", "-t", each)]
    arrived = [commit.id for commit in _log(git, tip, [*known, default])]
    protected = {*arrived, *record.kept}
    new = default if update.deletes else update.new
    dropped = [commit for commit in _log(git, tip, [new, default]) if commit.id in protected]
    copies = _copies(git, dropped, tip, new, default, to.bot_address) if dropped and new else {}
    if lost := [commit for commit in dropped if commit.id not in copies]:
        named = [f'{c.id[:10]} "{c.subject[:80]}" by {c.author[:40]}' for c in lost[:MOST_NAMED]]
        more = f" and {len(lost) - MOST_NAMED} more" if len(lost) > MOST_NAMED else ""
        raise Refusal(
            f"this would drop work on {branch} that this run did not push: "
            f"{', '.join(named)}{more}. {_advice(update, branch, to)}"
        )
    return tuple(sorted(protected.union(*copies.values())))


def _advice(update: Update, branch: str, to: Destination) -> str:
    if update.deletes:
        return "Leave the branch in place, and say so in your answer"
    source = shlex.join([to.fetch_from, branch])
    return (
        f"Run `git pull --no-rebase {source}`, resolve any conflict so that their changes stay, "
        "and push without force. To keep a history that you rewrote, fetch, `git cherry-pick` "
        "their commits unchanged and force again. If their changes should go, `git revert` them"
    )


def _log(git: Git, tip: str, without: Iterable[str]) -> list[Commit]:
    """List the commits that `tip` has and the others lack."""
    revisions = [tip, *(f"^{each}" for each in without if each)]
    commits = []
    for row in git("log", f"--format={_FIELDS}", "--stdin", feed=revisions).split("\n")[:-1]:
        commit, parents, by, committer, author, time, subject = row.split("\0", 6)
        addresses = frozenset((by, committer))
        commits.append(Commit(commit, " " in parents, addresses, author, time, subject))
    return commits


def _copies(
    git: Git, dropped: Sequence[Commit], old: str, new: str, default: str, bot_address: str
) -> dict[str, list[str]]:
    """Return, for each dropped commit whose change remains, the new commits that now carry it."""
    labels = {commit.label for commit in dropped}
    # A rebase can bring thousands of commits along. Of those, only the namesakes are read.
    candidates = {*_log(git, new, [old, default])}
    candidates |= {commit for commit in _log(git, new, [old]) if commit.label in labels}
    ids = [commit.id for commit in (*dropped, *candidates)]
    options = ("--stdin", "--root", "--always", "--cc", *patches.OPTIONS)
    patch_of = patches.parse(git("diff-tree", *options, feed=ids))

    @cache
    def whole_changes() -> tuple[Patch, Patch]:
        start = git.lookup("merge-base", old, new) or git("mktree").strip()
        before, after = (git("diff-tree", *patches.OPTIONS, start, end) for end in (old, new))
        return patches.parse(before)[""], patches.parse(after)[""]

    copies: dict[str, list[str]] = {}
    for commit in dropped:
        patch = patch_of[commit.id]
        if commit.is_merge and not patch:
            copies[commit.id] = []  # It has no work of its own, and its parents count singly.
        elif same := [each.id for each in candidates if patch and patch_of[each.id] == patch]:
            copies[commit.id] = same
        else:
            namesakes = [each.id for each in candidates if each.label == commit.label]
            may_be_folded = patch and (commit.is_merge or commit.addresses == {bot_address})
            if (namesakes or may_be_folded) and patches.survives(patch, *whole_changes()):
                sharing = [each.id for each in candidates if patch_of[each.id] & patch]
                copies[commit.id] = namesakes + sharing
    return copies
