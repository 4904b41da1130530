"""Asks git where a repository's branches are, and whether one merges into another.

Every function blocks, so call it in a thread.
"""

import re
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from forgebot.features.conflicts.state import Finding, Watch
from forgebot.forges.base import GitAccess
from forgebot.mirrors.git import LONGEST_LISTING, Git, GitFailed, environment
from forgebot.mirrors.mirror import ORIGIN

OLDEST_GIT = (2, 38)
"""The first release with `git merge-tree --write-tree`."""
MOST_FILES = 20
LISTING_SECONDS = 60


def is_git_new_enough(folder: Path) -> bool:
    found = re.search(r"(\d+)\.(\d+)", Git(folder, environment({}))("version"))
    return found is not None and (int(found[1]), int(found[2])) >= OLDEST_GIT


def branch_tips(folder: Path, access: GitAccess) -> dict[str, str]:
    """List the commit of each of the forge's branches. This needs no mirror and no API call."""
    # Git must not take the settings of a repository that happens to be above the folder.
    env = environment({ORIGIN: access}) | {"GIT_DIR": "no-repository"}
    git = Git(folder, env, time.monotonic() + LISTING_SECONDS)
    rows = (
        row.partition("\trefs/heads/") for row in git("ls-remote", "--heads", ORIGIN).split("\n")
    )
    return {branch: commit for commit, _, branch in rows if branch}


def try_merge(git: Git, watch: Watch, base_tip: str, head_tip: str) -> Finding:
    """Find out whether a pull request merges. The tip of a branch that is gone is empty."""
    earlier = watch.finding.fork_point if watch.finding else ""
    found = Finding(verdict="clean", base_tip=base_tip, head_tip=head_tip, fork_point=earlier)
    if not (base_tip and head_tip):
        return replace(found, verdict="no_base" if head_tip else "no_branch")
    fork_point = git.lookup("merge-base", base_tip, head_tip)
    is_cut_off = earlier and _holds(git, head_tip, earlier) and not _holds(git, base_tip, earlier)
    if is_cut_off or not fork_point:
        return replace(found, verdict="rewritten")
    found, told = replace(found, fork_point=fork_point), watch.notice and watch.notice.finding
    if (files := _conflicts(git, base_tip, head_tip)) is not None:
        is_new = bool(told and told.verdict == "conflict" and _holds(git, head_tip, told.base_tip))
        found = replace(found, verdict="conflict", is_new=is_new)
    elif told and told.files:
        files = sorted(_marked(git, head_tip, told.files) - _marked(git, fork_point, told.files))
        found = replace(found, verdict="markers" if files else "clean")
    return replace(found, files=tuple((files or [])[:MOST_FILES]), file_count=len(files or []))


def drops_peoples_commits(git: Git, old: str, kept: list[str], bot_address: str) -> bool:
    """Tell whether `old` has a commit that `kept` lack, and that is not the bot's alone."""
    addresses = git("log", "--format=%ae%n%ce", old, "--not", *kept, "--").splitlines()
    return any(address.casefold() != bot_address.casefold() for address in addresses)


def _holds(git: Git, commit: str, ancestor: str) -> bool:
    return git.lookup("merge-base", commit, ancestor) == ancestor


def _conflicts(git: Git, base_tip: str, head_tip: str) -> list[str] | None:
    """List the files that conflict, or return None if the merge is clean."""
    options, said = ("--write-tree", "--name-only", "--no-messages", "-z"), b""
    try:
        with git.stream("merge-tree", *options, base_tip, head_tip) as output:
            said = output.read(LONGEST_LISTING)
    except GitFailed:
        # Git fails for a conflict too, but then it has named the resulting tree first.
        if not re.match(rb"[0-9a-f]{40,64}\0", said):
            raise
        return [path for path in said.decode(errors="backslashreplace").split("\0")[1:] if path]
    return None


def _marked(git: Git, commit: str, paths: tuple[str, ...]) -> set[str]:
    """Find which of these files hold a conflict marker in a commit."""
    literal = git.with_env(GIT_LITERAL_PATHSPECS="1")
    with suppress(GitFailed):  # That is how git says that none does.
        names = literal("grep", "-lzIE", "^(<{7}|>{7}) ", commit, "--", *paths).split("\0")
        return {name.removeprefix(f"{commit}:") for name in names if name}
    return set()
