"""The interface to a repository's files, statuses and merges, which only the gateway uses."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges.model import Check, Place, Repo, Subject

LARGEST_FILE = 1024 * 1024
HUNK_LINES = 12
PULLS_OF_A_BRANCH = 3
LONGEST_SUMMARY = 140
"""The length of a commit status's description. GitHub refuses more."""


class TreeEntry(Struct, frozen=True):
    """One file or folder in a git tree."""

    name: str
    mode: str
    id: str

    @property
    def is_folder(self) -> bool:
        return self.mode.lstrip("0") == "40000"


class PullState(Struct, frozen=True, kw_only=True):
    """A pull request with its labels, and whether it has been merged."""

    subject: Subject
    labels: tuple[str, ...] = ()
    merged_as: str | None = None
    """The commit that its merge put on the base branch."""
    deleted_branch: str = ""
    """The name that its branch had, where the subject's head no longer gives one."""
    opened_at: float | None = None
    closed_at: float | None = None
    """When it was merged, or else last closed, if the forge says."""


class Changes(Struct, frozen=True, kw_only=True):
    """The files that a pull request changes."""

    paths: tuple[str, ...]
    """Every changed path. A renamed file has two."""


class ChangedFile(Struct, frozen=True):
    """One file that a pull request changes."""

    path: str
    patch: str = ""
    """Its hunks, on a forge whose inline comments have none of their own."""


MergeMethod = Literal["merge", "squash", "rebase"]


class MergeRules(Struct, frozen=True, kw_only=True):
    """What a repository asks of a merge into one branch, as far as the bot may see it.

    Stored in the database, so fields are only ever added.
    """

    allowed: tuple[MergeMethod, ...]
    usual: str = ""
    """The method to use if nobody picks one, in the forge's word. Empty leaves it to the forge."""
    required_checks: tuple[str, ...] = ()
    """Names or globs, each of which some check must match."""
    deletes_branch: bool = False
    has_queue: bool = False
    """Pull requests go through a merge queue, which refuses a direct merge."""


class Code(ABC):
    """Reads and writes a repository's code through a forge's API. Override every method.

    Errors and repeated writes are handled as `Forge` describes.
    """

    # Reading

    @abstractmethod
    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        """Read one file at a ref, or return None if either is missing.

        More than `LARGEST_FILE` is an error.
        """

    @abstractmethod
    async def tip(self, repo_id: str, branch: str) -> str | None:
        """Return the commit at the head of a branch, or None if there is no such branch."""

    @abstractmethod
    async def entries(
        self, repo_id: str, commit: str, path: str = "", id: str = ""
    ) -> list[TreeEntry]:
        """List a commit's top folder, or the folder with this path and id."""

    @abstractmethod
    async def contains(self, repo_id: str, commit: str, ancestor: str) -> bool:
        """Say whether `ancestor` is in the history of `commit`, which may be abbreviated.

        A commit that the forge does not know contains nothing.
        """

    @abstractmethod
    async def pull(self, place: Place) -> PullState:
        """Read a pull request's present state."""

    @abstractmethod
    async def pulls_from(self, repo: Repo, branch: str, base: str) -> list[Place]:
        """Find pull requests from a branch of this repository, also one that has been deleted.

        If there is an open one, it is among them. Closed ones may be found only if they target
        `base`, and only a few.
        """

    @abstractmethod
    async def changes(self, place: Place, commit: str) -> Changes | None:
        """List every changed file, or return None if the forge's diff is not of this commit.

        The diff follows a push only after a while.
        """

    @abstractmethod
    async def changed_files(self, place: Place, limit: int) -> list[ChangedFile]:
        """List up to `limit` of the files that a pull request changes."""

    @abstractmethod
    async def merge_rules(self, repo_id: str, base: str) -> MergeRules:
        """Read the repository's settings for merging, and the protection of this branch."""

    @abstractmethod
    async def is_built_on(self, place: Place, branch: str) -> bool:
        """Say whether another open pull request goes into this branch, or comes from it."""

    # Writing

    @abstractmethod
    async def write(
        self, repo_id: str, branch: str, path: str, text: str, message: str, *, start: str
    ) -> None:
        """Commit one file, unless it has this text. A missing branch is cut from `start`."""

    @abstractmethod
    async def publish(self, repo_id: str, commit: str, check: Check) -> None:
        """Set a status on a commit."""

    @abstractmethod
    async def merge(
        self, place: Place, commit: str, method: str, *, delete_branch: bool | None = None
    ) -> None:
        """Merge a pull request, only if its head is this commit.

        `method` is one of `MergeRules.allowed`, or `MergeRules.usual`. A `delete_branch` of None
        leaves that to the forge.
        """


def builds_on(other: Subject, place: Place, branch: str) -> bool:
    """Tell whether another pull request than the one at `place` needs this branch."""
    if other.place == place or not (head := other.head):
        return False
    return head.base_branch == branch or (head.repo_id, head.branch) == (place.repo_id, branch)


def escape_path(path: str) -> str:
    """Escape a file's or branch's name for a URL, and refuse one that would lead out of it."""
    if {"", ".", ".."} & set(path.split("/")):
        raise ForgeError(f"nothing can be called {path!r}", status=404)
    return quote(path)


def latest_from(pulls: Sequence[Subject], branch: str) -> list[Place]:
    """Pick a few pull requests that come from this branch and no fork, the open and new first."""
    ours = [
        pull
        for pull in pulls
        if pull.head and (pull.head.repo_id, pull.head.branch) == (pull.place.repo_id, branch)
    ]
    ours.sort(key=lambda pull: (pull.is_open, pull.place.number), reverse=True)
    return [pull.place for pull in ours[:PULLS_OF_A_BRANCH]]


async def head_of(chunks: AsyncGenerator[bytes, None], limit: int) -> bytes:
    """Read at most `limit` bytes of a stream, and one more to show that there was more."""
    content = bytearray()
    async with aclosing(chunks):
        async for chunk in chunks:
            content += chunk
            if len(content) > limit:
                break
    return bytes(content[: limit + 1])


def require_small(path: str, size: int) -> None:
    if size > LARGEST_FILE:
        raise ForgeError(f"{path} is larger than 1 MiB")


def changes_to(paths: Iterable[str]) -> Changes:
    """Collect the old and new paths of changed files, each once. An empty one is left out."""
    return Changes(paths=tuple(dict.fromkeys(filter(None, paths))))


def end_of_hunk(hunk: str) -> str:
    """Keep the lines that lead up to an inline comment. In a new file, its hunk is all of them."""
    return "\n".join(hunk.rstrip("\n").split("\n")[-HUNK_LINES:])
