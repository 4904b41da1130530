"""Finds the commits on origin that a workspace's branches have never had."""

from forgebot_agents.wire import Checkout
from forgebot_agents.workspace.git import LOCAL, ORIGIN, SOURCE, Git

MOST_COMMITS = 1000
REFLOG_ENTRIES = 500


async def unseen_commits(git: Git, checkout: Checkout, tips: dict[str, str]) -> tuple[str, ...]:
    """List what a forced push of a local branch would drop without the agent having had it.

    A commit that the branch's reflog reaches was left out on purpose, as by an amend.
    """
    found: list[str] = []
    bases = {ORIGIN + checkout.base, ORIGIN + checkout.default_branch}
    for ref, tip in tips.items():
        if not ref.startswith(LOCAL):
            continue
        is_forks = checkout.source_ref and ref == LOCAL + checkout.branch
        followed = SOURCE if is_forks else ORIGIN + ref.removeprefix(LOCAL)
        if followed in bases or tips.get(followed, tip) == tip:
            continue
        had = (await git.try_run("rev-list", "-g", f"-{REFLOG_ENTRIES}", ref, "--")).output.split()
        others = ("--not", tip, *had, *(bases & tips.keys()), "--")
        found += (await git("rev-list", f"-{MOST_COMMITS}", tips[followed], *others)).split()
    return tuple(found[:MOST_COMMITS])
