"""Copies unpushed work onto another commit. It writes objects, but no ref and no working file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from forgebot_agents.workspace.git import Git
from forgebot_agents.workspace.status import Status
from forgebot_agents.workspace.unedited import PATHS_AT_ONCE

MOST_COMMITS = 200
INDEX = ".git/forgebot-index"
PATCH = ".git/forgebot-patch"
_SAVED = ("--no-gpg-sign", "-m", "Work that was not committed")
_COPY_COMMIT = """
GIT_AUTHOR_NAME=$(git log -1 --format=%an $1 --) GIT_AUTHOR_EMAIL=$(git log -1 --format=%ae $1 --)
GIT_AUTHOR_DATE=$(git log -1 --format=%aI $1 --)
export GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE
git cat-file commit $1 | sed '1,/^$/d' | git commit-tree --no-gpg-sign -p $2 $3
"""


class Carrier:
    """Makes commits through an index of its own. Call `close` last."""

    def __init__(self, git: Git, folder: Path) -> None:
        self._git, self._folder = git, folder
        self._indexed = git.with_variables(GIT_INDEX_FILE=str(folder / INDEX))

    async def close(self) -> None:
        await self._git.run_program("rm", "-f", INDEX, PATCH)

    async def snapshot(self, status: Status, target: str, also: Sequence[str]) -> str:
        """Commit all that a checkout of `target` would overwrite. If that is nothing, return HEAD.

        The commit's first parent is HEAD. It also keeps the commits `also`, and what was staged.
        """
        git, head = self._indexed, status.head
        assert head
        paths = [*status.changed, *await self._in_the_way(target)]
        if not (paths or also):
            return head
        staged = (await self._git.try_run("write-tree")).output.strip()  # Fails amid a conflict.
        await git("read-tree", staged or head)
        for start in range(0, len(paths), PATHS_AT_ONCE):
            some = paths[start : start + PATHS_AT_ONCE]
            await git("update-index", "--add", "--remove", "--replace", "--", *some)
        tree, parents = (await git("write-tree")).strip(), [head, *also]
        if staged and staged not in (tree, await self.tree_of(head)):
            parents.append((await git("commit-tree", *_SAVED, "-p", head, staged)).strip())
        options = (word for parent in parents for word in ("-p", parent))
        return (await git("commit-tree", *_SAVED, *options, tree)).strip()

    async def _in_the_way(self, target: str) -> list[str]:
        """List the untracked and ignored files that stand where `target` has something."""
        options = ("--cached", "--name-only", "--no-renames", "--diff-filter=D", "-z")
        arriving = filter(None, (await self._git("diff-index", *options, target, "--")).split("\0"))
        taken = {found for path in arriving for found in self._occupied(Path(path))}
        found = []
        for path in sorted(taken):
            listed = await self._git("ls-files", "--others", "-z", "--", f":(literal){path}")
            found += [name.rstrip("/") for name in listed.split("\0") if name]
        return found

    def _occupied(self, path: Path) -> Iterator[Path]:
        """Yield the path if it exists, and whatever stands in the place of one of its folders."""
        if os.path.lexists(self._folder / path):
            yield path
        for parent in path.parents[:-1]:
            if (self._folder / parent).is_symlink() or (self._folder / parent).is_file():
                yield parent

    async def replay(self, commits: Sequence[str], onto: str) -> str | None:
        """Copy commits, oldest first, and return the new tip, or None if one does not apply.

        A commit whose change `onto` already has is left out. A merge never applies.
        """
        if len(commits) > MOST_COMMITS:
            return None
        for commit in commits:
            parents = (await self._git("rev-parse", f"{commit}^@")).split()
            if len(parents) != 1 or not (tree := await self.apply(parents[0], commit, onto)):
                return None
            if tree != await self.tree_of(onto):
                made = await self._git.run_program(
                    "sh", "-c", _COPY_COMMIT, "sh", commit, onto, tree
                )
                if not made.ok:
                    return None
                onto = made.output.strip()
        return onto

    async def apply(self, before: str, after: str, onto: str) -> str | None:
        """Return the tree of `onto` with the change between two commits, or None on a conflict."""
        git = self._indexed
        await git("read-tree", onto)
        patch = ("-p", "--binary", "--full-index", "--exit-code", f"--output={PATCH}")
        if not (await git.try_run("diff-tree", *patch, before, after, "--")).ok:
            options = ("--cached", "--3way", "--whitespace=nowarn")
            if not (await git.try_run("apply", *options, PATCH)).ok:
                return None
        return (await git("write-tree")).strip()

    async def tree_of(self, commit: str) -> str:
        return (await self._git("rev-parse", f"{commit}^{{tree}}")).strip()
