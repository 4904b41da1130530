"""Unpacks a push beside a cached copy of the forge's history, so that checks can ask git about it.

The copy is bare: nothing is checked out, and no hook runs.
"""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

import structlog

from forgebot.errors import ForgebotError
from forgebot.forges.base import GitAccess
from forgebot.mirrors import folders, packs
from forgebot.mirrors.git import Git, GitFailed, environment
from forgebot.spans import DAY

log = structlog.get_logger()

T = TypeVar("T")

ORIGIN = "origin"
MOST_PACKS = 100
"""Above this many, the mirror fetches even if it need not, because git repacks after a fetch."""


def fork_remote(repo_id: str) -> str:
    """Name the remote under which a mirror keeps a fork's branches."""
    return f"fork-{hashlib.sha256(repo_id.encode()).hexdigest()[:16]}"


class Mirror:
    """A repository's mirror, as one push sees it. Its methods block, so call them in a thread.

    The forge is asked only when the mirror lacks something or a check calls `refresh`.
    """

    git: Git
    """Sees the forge's history and the pushed objects."""
    forge_only: Git
    pushed_only: Git
    """Sees the pushed objects, and those of the forge that they were sent as changes to."""

    def __init__(
        self,
        folder: Path,
        repo: str,
        sign_in: Callable[[], Mapping[str, GitAccess]],
        pack: IO[bytes] | None,
        id_length: int,
    ) -> None:
        """`sign_in` gives the remotes: `ORIGIN`, and the fork if the push goes to one."""
        self._folder, self._repo, self._sign_in = folder, repo, sign_in
        self._pack, self._id_length = pack, id_length
        self._bare = folder / "git"
        self._apart: Path | None = None
        self._remotes: Mapping[str, GitAccess] = {}
        self._is_fresh = self._is_unpacked = False

    def inspect(self, check: Callable[["Mirror"], T]) -> T:
        """Run a check, and repeat it after fetching or rebuilding if git fails in it."""
        if self._pack and not self._is_unpacked:
            packs.require_within_limits(self._pack, self._id_length // 2)
        try:
            with folders.turn(self._folder, self._repo):
                self._open()
                try:
                    return self._fetching_as_needed(check)
                except GitFailed:
                    if not self._is_damaged():
                        raise
                    log.warning("mirror rebuilt", repo=self._repo)
                    shutil.rmtree(self._bare, ignore_errors=True)
                    self._is_fresh = False
                    return self._fetching_as_needed(check)
        except OSError as error:
            raise ForgebotError(f"git does not work on the gateway: {error}") from None

    def refresh(self) -> None:
        """Fetch the forge's branches into `refs/remotes/`, once for each push."""
        if not self._is_fresh:
            self._fetch("refs/heads", "refs/remotes")
            self._is_fresh = True

    def on_forge(self) -> list[str]:
        """Return the options by which git names all of the forge's branches, freshly fetched."""
        self.refresh()
        return [f"--remotes={name}" for name in self._remotes]

    def tip(self, branch: str, remote: str = ORIGIN) -> str:
        """Return the commit of one of the forge's branches, freshly fetched, or else ""."""
        self.refresh()
        return self.git.lookup("show-ref", "--verify", "--hash", f"refs/remotes/{remote}/{branch}")

    def fetch_one(self, source: str) -> None:
        """Fetch a commit that no branch may have, by its id or by a pull request's ref."""
        self._remotes = self._remotes or self._sign_in()
        git = self.forge_only.with_env(**environment(self._remotes))
        git("fetch", "--quiet", "--no-tags", ORIGIN, f"+{source}:refs/fetched/{source}")

    def keep_pushed(self) -> None:
        """Add a push that the forge has accepted to the mirror, which spares the next a fetch."""
        if self._apart:
            with suppress(OSError):
                # Git finds a pack by its index, so that goes last.
                for pattern in ("pack/pack-*.pack", "pack/pack-*.idx"):
                    for path in self._apart.glob(pattern):
                        path.rename(self._bare / "objects/pack" / path.name)

    def close(self) -> None:
        if self._apart:
            shutil.rmtree(self._apart, ignore_errors=True)

    def _open(self) -> None:
        # Pushed objects are stored apart, so that those of a refused push go with it.
        self._apart = self._apart or Path(tempfile.mkdtemp(dir=self._folder, prefix="pushed-"))
        self.forge_only = Git(self._folder, environment({}) | {"GIT_DIR": str(self._bare)})
        self.pushed_only = self.forge_only.with_env(GIT_OBJECT_DIRECTORY=str(self._apart))
        # Relative, because a colon in the data folder's name would split it.
        self.git = self.pushed_only.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES="git/objects")

    def _fetching_as_needed(self, check: Callable[["Mirror"], T]) -> T:
        if not self._bare.exists():
            hash_name = "sha256" if self._id_length == 64 else "sha1"
            self.forge_only("init", "-q", "--bare", "--template=", f"--object-format={hash_name}")
        if len(list(self._bare.glob("objects/pack/*.pack"))) > MOST_PACKS:
            self.refresh()
        with suppress(GitFailed):
            return self._unpack_and(check)
        self.refresh()
        with suppress(GitFailed):
            return self._unpack_and(check)
        # A pack leaves out what the forge has, if only under a tag or a pull request.
        self._fetch("refs", "refs/others")
        return self._unpack_and(check)

    def _unpack_and(self, check: Callable[["Mirror"], T]) -> T:
        if self._pack and self._apart and not self._is_unpacked:
            for leftover in self._apart.glob("pack/*"):
                leftover.unlink()
            self.git("index-pack", "--stdin", "--fix-thin", feed=self._pack)
            self._is_unpacked = True
        return check(self)

    def _fetch(self, theirs: str, ours: str) -> None:
        self._clear_leftovers()
        self._remotes = self._remotes or self._sign_in()
        git = self.forge_only.with_env(**environment(self._remotes))
        for name in self._remotes:
            git("fetch", "--quiet", "--prune", "--no-tags", name, f"+{theirs}/*:{ours}/{name}/*")

    def _clear_leftovers(self) -> None:
        """Delete what a killed gateway or git left. Another push's folder is never a day old."""
        for apart in self._folder.glob("pushed-*"):
            with suppress(FileNotFoundError):
                if apart.stat().st_mtime < time.time() - DAY:
                    shutil.rmtree(apart)
        for stale in (*self._bare.rglob("*.lock"), *self._bare.glob("objects/pack/tmp_*")):
            stale.unlink()

    def _is_damaged(self) -> bool:
        try:
            self.forge_only("fsck", "--no-dangling", "--no-progress")
        except GitFailed:
            return True
        return False
