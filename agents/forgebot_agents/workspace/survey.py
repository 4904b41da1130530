"""Asks git what a workspace holds that is not pushed, and how large the run's pushes were."""

import hashlib
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from forgebot_agents.processes import in_thread
from forgebot_agents.wire import MAX_LEFTOVERS, Leftover, LeftoverKind, Push, PushSize
from forgebot_agents.workspace import status
from forgebot_agents.workspace.git import SOURCE, Git
from forgebot_agents.workspace.record import Record

NAMED_OF_A_KIND = MAX_LEFTOVERS // 5
FILES_READ_IN_A_FOLDER = 2000
TIPS_KEPT = 100
HOOK_TIMES_KEPT = 4
FILE_CLOCK_LAG_NS = 20_000_000
"""The kernel stamps files from a clock that moves only at each tick."""


class Surveyor:
    """Surveys one workspace. What `setup` and `teardown` made is nobody's work, and is left out.

    Their files are told by name and time, since asking git after `setup` would delay the agent.
    The surveyor remembers in the workspace's record, which the caller saves.
    """

    def __init__(self, folder: Path, record: Record) -> None:
        self._folder, self._record = folder, record

    @contextmanager
    def hook(self) -> Iterator[None]:
        """Count whatever is written meanwhile as a hook's."""
        record, before = self._record, self._top_names()
        began = time.time_ns() - FILE_CLOCK_LAG_NS
        try:
            yield
        finally:
            record.hook_times = [*record.hook_times, (began, time.time_ns())][-HOOK_TIMES_KEPT:]
            made = {_mark(name) for name in self._top_names() - before}
            record.hook_names = sorted({*record.hook_names, *made})

    @contextmanager
    def keeping_work(self, paths: Sequence[str]) -> Iterator[None]:
        """Let those of the paths that are somebody's work stay so, whatever a hook does now."""
        work = [path for path in paths if not self._look_at(path)[2]]
        try:
            yield
        finally:
            self._record.work_marks = [self._look_at(path)[1] for path in work]

    def _top_names(self) -> set[str]:
        with suppress(OSError):
            return set(os.listdir(self._folder))
        return set()

    @property
    def published(self) -> Sequence[str]:
        """The commits that earlier surveys found to be on the forge."""
        return self._record.published

    def without_hooks_files(self, untracked: Sequence[str]) -> list[str]:
        """Leave out the untracked paths that a hook made. Unlike a survey, it remembers nothing."""
        names = set(self._record.hook_names)
        return [
            path
            for path in untracked
            if _mark(path.split("/")[0]) not in names and not self._look_at(path)[2]
        ]

    def _look_at(self, path: str) -> tuple[int, str, bool]:
        """Return when a path last changed, its mark, and whether that change was a hook's."""
        exists, changed_at = os.path.lexists(self._folder / path), _changed_at(self._folder / path)
        mark = _mark(path, changed_at if exists else None)
        in_hook = any(began <= changed_at <= ended for began, ended in self._record.hook_times)
        is_hooks = in_hook or mark in self._record.hook_marks
        return changed_at, mark, is_hooks and mark not in self._record.work_marks

    async def leftovers(self, git: Git, pushes: Sequence[Push]) -> list[Leftover]:
        """List the files, commits, stashes and unfinished operation that the forge lacks."""
        from forgebot_agents.workspace import other_trees

        now = await status.read(git, self._folder)
        found = await in_thread(lambda: self._files(now))
        tips = await git.tips("refs/heads", "refs/remotes", "refs/stash", SOURCE)
        trees = await other_trees.worktrees(git, self._folder)
        for name, _, edits in trees:
            found += [Leftover("changed", f"{name}/", 1, _mark(name, edits))] if edits else []
        detached = [None if now.branch else now.head, *(tree.detached_at for tree in trees)]
        found += await self._commits(git, list(filter(None, detached)), tips, pushes)
        for path, head, count in await other_trees.submodules(git, self._folder):
            found.append(Leftover("commits", f"{path}/", count, _mark(path, head, count)))
        if "refs/stash" in tips:
            stashes = (await git("rev-list", "--walk-reflogs", "refs/stash", "--")).split()
            found += [Leftover("stash", "", 1, _mark(each)) for each in stashes[:NAMED_OF_A_KIND]]
        if operation := (now.operation or "").replace("`", ""):
            found.append(Leftover("operation", operation, 1, _mark(operation, now.head)))
        return found

    def _files(self, now: status.Status) -> list[Leftover]:
        record, found = self._record, []
        hooks_now, names = [], set(record.hook_names)
        # A server that `setup` started goes on writing to its log or folder.
        untracked = [path for path in now.untracked if _mark(path.split("/")[0]) not in names]
        kinds: dict[LeftoverKind, Sequence[str]] = {"changed": now.changed, "untracked": untracked}
        for kind, paths in kinds.items():
            files = []
            for path in paths:
                changed_at, mark, is_hooks = self._look_at(path)
                if is_hooks:
                    hooks_now.append(mark)
                else:
                    files.append((changed_at, Leftover(kind, path, 1, mark)))
            newest = [file for _, file in sorted(files, key=lambda each: -each[0])]
            found += sorted(newest[:NAMED_OF_A_KIND], key=lambda file: file.name)
            if rest := sorted(file.mark for file in newest[NAMED_OF_A_KIND:]):
                found.append(Leftover(kind, "", len(rest), _mark(*rest)))
        record.hook_marks = hooks_now
        return found

    async def _commits(
        self, git: Git, detached: Sequence[str], tips: dict[str, str], pushes: Sequence[Push]
    ) -> list[Leftover]:
        heads = "refs/heads/"
        named = {ref.removeprefix(heads): tip for ref, tip in tips.items() if ref.startswith(heads)}
        local = [("", tip) for tip in dict.fromkeys(detached) if tip not in named.values()]
        local += named.items()
        # A push by URL, as to a fork, moves no remote-tracking branch. And a branch that was
        # squashed and deleted has lost its own, which is why earlier tips are remembered.
        published = [*self._record.published, *(push.new for push in pushes if push.new)]
        remote = {tip for ref, tip in tips.items() if ref.startswith(("refs/remotes/", SOURCE))}
        found = []
        for name, tip in local:
            count = 0
            if tip not in remote and tip not in published:
                others = ("--not", "--remotes", SOURCE, *published, "--")
                count = int(await git("rev-list", "--count", "--ignore-missing", tip, *others))
            if count:
                found.append(Leftover("commits", name, count, _mark(tip)))
            else:
                published.append(tip)
        self._record.published = list(dict.fromkeys(reversed(published)))[:TIPS_KEPT][::-1]
        return found[:NAMED_OF_A_KIND]


async def size_of(git: Git, push: Push, pushes: Sequence[Push]) -> PushSize:
    """Measure the commits that a push added. Those that other branches already had do not count."""
    own = [f"--exclude=*/{each.branch}" for each in pushes]
    known = (*own, "--remotes", SOURCE, *filter(None, [push.old]))
    added = ("--ignore-missing", push.new, "--not", *known, "--")
    listed = (await git("rev-list", "--boundary", *added)).split()
    bases = [line[1:] for line in listed if line.startswith("-")]
    if not listed:
        return PushSize(push)
    figures = ("--numstat", "--no-ext-diff", "--no-textconv")
    if len(bases) == 1:
        table = await git("diff", *figures, bases[0], push.new, "--")
    else:  # After a merge, a diff would hold the other branch's changes too.
        table = await git("log", "--no-merges", "--format=", *figures, *added)
    rows = [line.split("\t", 2) for line in table.split("\n") if line.count("\t") >= 2]
    plus, minus = (sum(int(row[n]) for row in rows if row[n].isdecimal()) for n in (0, 1))
    return PushSize(push, len(listed) - len(bases), len({row[2] for row in rows}), plus, minus)


def _changed_at(path: Path) -> int:
    """Return when a file or a folder's content last changed. A deleted file has its folder's."""
    newest = 0
    with suppress(OSError):
        if not os.path.lexists(path):
            return next(each for each in path.parents if each.exists()).lstat().st_ctime_ns
        newest = path.lstat().st_ctime_ns
        folders = () if path.is_symlink() else os.walk(path)
        inside = (Path(top, name) for top, more, files in folders for name in (*more, *files))
        for each in itertools.islice(inside, FILES_READ_IN_A_FOLDER):
            newest = max(newest, each.lstat().st_ctime_ns)
    return newest


def _mark(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
