"""Asks git in the gateway's mirror about a pull request. All but `inspect` block."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from forgebot.access import present
from forgebot.errors import Refusal
from forgebot.forges.model import Head, Repo
from forgebot.gateway import Gateway
from forgebot.http.bodies import MIB
from forgebot.mirrors import folders
from forgebot.mirrors.commits import File
from forgebot.mirrors.git import Git, GitFailed
from forgebot.mirrors.mirror import ORIGIN, Mirror
from forgebot.model.wording import code
from forgebot.services.findings import diffs
from forgebot.services.findings.diffs import FileDiff
from forgebot.services.findings.ledger import View
from forgebot.services.findings.model import Finding
from forgebot.store.tables import ThreadRow

T = TypeVar("T")

LARGEST_FILE = 2 * MIB
"""Git takes a larger file for binary, so that one data dump cannot make a diff too long to read."""


async def inspect(
    gateway: Gateway, thread: ThreadRow, commit: str, check: Callable[[Mirror, Repo], T]
) -> T:
    """Run a check on the mirror of a thread's repository. `commit` is any one that it has."""
    forge = gateway.forges[thread.forge]
    repo = await present.allowed_repo(forge, gateway.gates[thread.forge], thread.repo_id)
    access = await forge.for_a_moment(repo).git_access(repo)
    folder = folders.folder_of(gateway.settings.server.data_dir, forge.name, repo.id)
    mirror = Mirror(
        folder, f"{forge.name}:{repo.name}", lambda: {ORIGIN: access}, None, len(commit)
    )
    try:
        return await run_in_threadpool(mirror.inspect, lambda mirror: check(mirror, repo))
    finally:
        await run_in_threadpool(mirror.close)


def view(mirror: Mirror, head: Head, known: Iterable[Finding], paths: Collection[str] = ()) -> View:
    """Read the diff of a pull request's head, and what has become of the findings' lines."""
    if not (base := mirror.tip(head.base_branch)):
        raise Refusal(f"The base branch {code(head.base_branch)} does not exist any more.")
    moves = moved(mirror, head, known)
    if not (fork_point := mirror.git.lookup("merge-base", base, head.commit)):
        raise Refusal(f"The pull request shares no history with {code(head.base_branch)}.")
    listing = mirror.git("ls-tree", "-r", "-z", "--name-only", head.commit) if paths else ""
    return replace(
        moves,
        fork_point=fork_point,
        files=diff(mirror.git, fork_point, head.commit),
        existing=set(listing.split("\0")).intersection(paths),
    )


def moved(mirror: Mirror, head: Head, known: Iterable[Finding]) -> View:
    """Read only what has become of the findings' lines at a pull request's head."""
    if not _fetch(mirror, head.commit, head.ref):
        raise GitFailed(f"the forge does not serve the commit {head.commit[:10]}")
    files = defaultdict(set)
    for each in known:
        if each.commit not in ("", head.commit) and not each.fixed_in:
            files[each.commit].add(each.file)
    changes = {
        commit: changes_to(mirror.git, commit, head.commit, paths)
        for commit, paths in files.items()
        if _fetch(mirror, commit)
    }
    return View(commit=head.commit, changes=changes)


def diff(git: Git, old: str, new: str) -> list[FileDiff]:
    return diffs.parse(_limited(git)("diff-tree", *diffs.OPTIONS, old, new))


def changes_to(git: Git, old: str, new: str, paths: Collection[str]) -> dict[str, FileDiff]:
    """Compare some files between two commits, through renames, with no lines of context."""
    # After a rebase this lists all that the base has done, so no patch is read yet.
    listing = git("diff-tree", *(each for each in diffs.OPTIONS if each != "--patch"), old, new)
    found = {file.old_path: file for file in diffs.parse(listing) if file.old_path in paths}
    for path, file in found.items():
        if file.mode.startswith("100") and file.old_mode.startswith("100"):
            patch = _limited(git)("diff", "--unified=0", file.old_blob, file.blob)
            found[path] = replace(file, hunks=diffs.hunks(patch), is_binary="\nBinary " in patch)
        else:
            found[path] = replace(file, is_binary=True)
    return found


def read(git: Git, commit: str, path: str) -> File | None:
    """Read a file, or return None if there is none. Raises `Refusal` for a link or a huge file."""
    entry = git.with_env(GIT_LITERAL_PATHSPECS="1")("ls-tree", "-l", "-z", commit, "--", path)
    if not entry:
        return None
    mode, _, blob, size = entry.partition("\t")[0].split()
    if not mode.startswith("100") or int(size) > LARGEST_FILE:
        raise Refusal(f"{code(path)} is not a plain file of up to {LARGEST_FILE // MIB} MiB.")
    with git.stream("cat-file", "blob", blob) as output:
        return File(mode, output.read())


def _limited(git: Git) -> Git:
    return git.with_env(GIT_CONFIG_PARAMETERS=f"'core.bigFileThreshold={LARGEST_FILE}'")


def _fetch(mirror: Mirror, commit: str, *refs: str) -> bool:
    """Get a commit into the mirror if the forge still has it, as it may after a force-push."""
    for source in (*refs, commit):
        if mirror.git.lookup("cat-file", "-t", commit):
            return True
        with suppress(GitFailed):
            mirror.fetch_one(source)
    return bool(mirror.git.lookup("cat-file", "-t", commit))
