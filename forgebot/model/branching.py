"""Decides which base a thread's work starts from, and which branch it goes on.

A thread's first branch is `forgebot/7`. Once a pull request from it has been merged or closed, that
name is used up, and work goes on with `forgebot/7-2`, then `forgebot/7-3`.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from forgebot.forges.code import PullState
from forgebot.forges.model import Head
from forgebot.model.grant import OWN_NAMESPACE
from forgebot_agents.wire import EndedPull

SPARE_NAMES = 5
_BRANCHES = "refs/heads/"


@dataclass(frozen=True)
class Base:
    """The branch that work starts from, and that its pull request targets."""

    branch: str
    named_by: str = ""
    """Where somebody set it, in words for the thread. Empty if nobody did."""


@dataclass(frozen=True, kw_only=True)
class Pull:
    """A pull request that bears on a thread, as the forge has it now."""

    number: int
    url: str
    head: Head
    branch: str
    """The branch that stands for it in the workspace. For a fork's, that is the thread's own."""
    is_open: bool
    is_merged: bool
    merged_as: str | None = None
    is_from_fork: bool = False

    @classmethod
    def of(cls, state: PullState, own: str) -> "Pull":
        """Build one from the forge's answer. `own` is the thread's first branch."""
        subject, head = state.subject, state.subject.head
        assert head
        is_from_fork = head.repo_id != subject.place.repo_id
        return cls(
            number=subject.place.number,
            url=subject.url,
            head=head,
            branch=own if is_from_fork else head.branch or state.deleted_branch or own,
            is_open=subject.is_open,
            is_merged=state.merged_as is not None,
            merged_as=state.merged_as,
            is_from_fork=is_from_fork,
        )

    @property
    def as_ended(self) -> EndedPull:
        head = self.head
        return EndedPull(
            url=self.url,
            branch=self.branch,
            ref=head.ref,
            commit=head.commit,
            is_merged=self.is_merged,
        )


@dataclass(frozen=True, kw_only=True)
class Position:
    """Where a thread's next work belongs."""

    base: Base
    branch: str
    ended: tuple[Pull, ...] = ()
    """The latest pull requests that were merged or closed, newest first."""
    spare_branches: tuple[str, ...] = ()
    """Names to use if origin rules `branch` out. There are none while it has a pull request."""
    is_new: bool = False
    """Whether no run of the thread has had this branch yet."""


def configured_base(issue_field: str, setting: str | None, default: str) -> Base:
    """Choose between an issue's branch field, the `base_branch` setting and the default branch.

    The field may hold a tag, which nothing can be merged into. It is also passed over if it names a
    branch of the bot's: that may hold a stranger's code, and any author of an issue can set it.
    """
    named = issue_field.strip().removeprefix(_BRANCHES)
    if named and not named.startswith(("refs/", OWN_NAMESPACE)):
        return Base(named, "the issue's branch")
    return Base(setting, "the setting `base_branch`") if setting else Base(default)


def nth_name(own: str, count: int) -> str:
    """Return the name of a thread's first, second or later branch."""
    return own if count == 1 else f"{own}-{count}"


def count_of(own: str, branch: str | None) -> int:
    """Return which of the thread's successive branches this is, or 0 if it is none of them."""
    found = re.fullmatch(rf"{re.escape(own)}(?:-([2-9]|[1-9][0-9]{{1,3}}))?", branch or "")
    return int(found[1] or 1) if found else 0


def ended_on(branch: str, pulls: Iterable[Pull]) -> Pull | None:
    """Return the last pull request from a branch, if all that it has had are merged or closed."""
    found = [p for p in pulls if p.branch == branch and not (p.is_from_fork and p.is_open)]
    if any(pull.is_open for pull in found):
        return None
    return max(found, key=lambda pull: pull.number, default=None)


def choose(own: str, last: str | None, base: Base, pulls: Sequence[Pull]) -> Position:
    """Choose the branch for a thread's next work. `last` is the one that it had before.

    An open pull request goes on, also a reopened one. One from a branch that the agent named itself
    does so only once the thread's own branch is over, and if no other has been opened since.
    """
    pulls = sorted(pulls, key=lambda pull: -pull.number)
    ended = tuple(p for p in pulls if not p.is_open and ended_on(p.branch, pulls))
    current = count_of(own, last) or 1
    count = max([current, *(count_of(own, pull.branch) + 1 for pull in ended)])
    ours = [pull for pull in pulls if pull.is_open and not pull.is_from_fork]
    going = [pull for pull in ours if count_of(own, pull.branch)]
    if count > current:
        going += [pull for pull in ours if pull is pulls[0] and pull.branch.startswith(f"{own}-")]
    if going:
        return Position(base=Base(going[0].head.base_branch), branch=going[0].branch, ended=ended)
    branch = nth_name(own, count)
    spares = tuple(nth_name(own, count + more) for more in range(1, SPARE_NAMES + 1))
    return Position(
        base=base, branch=branch, ended=ended, spare_branches=spares, is_new=branch != last
    )


def how_to_go_on(pull: Pull, base: str, branch: str) -> str:
    """Give an agent the commands that move its newer work off an ended pull request's commits."""
    commands = (
        ["git", "fetch", "origin"],
        ["git", "fetch", "origin", pull.head.ref],
        ["git", "rebase", "--autostash", "--onto", f"origin/{base}", pull.head.commit],
        ["git", "branch", "-m", branch],
        ["git", "push", "-u", "origin", "HEAD"],
    )
    return (
        f"To go on, move only your newer commits to a new branch, and then open a new pull "
        f"request: `{' && '.join(map(shlex.join, commands))}`"
    )


def fate(pull: Pull) -> str:
    """Say how a pull request ended."""
    return f"{pull.url} has been {'merged' if pull.is_merged else 'closed without a merge'}"
