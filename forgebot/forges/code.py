"""What only the gateway may do with a repository's code: judge it, vouch for it and merge it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges.model import Check, Place, Subject

LARGEST_FILE = 1024 * 1024
LONGEST_DIFF = 300_000
LONGEST_SUMMARY = 140
"""Of a commit status. GitHub refuses more."""


class Entry(Struct, frozen=True):
    """One line of a git tree."""

    name: str
    mode: str
    id: str

    @property
    def is_folder(self) -> bool:
        return self.mode.lstrip("0") == "40000"


class PullState(Struct, frozen=True, kw_only=True):
    subject: Subject
    labels: tuple[str, ...] = ()
    merged_as: str | None = None
    """The commit that its merge put on the base branch."""


class Changes(Struct, frozen=True, kw_only=True):
    paths: tuple[str, ...]
    """All of them. A renamed file has two."""
    diff: str
    """Cut off a little after `LONGEST_DIFF`."""


class Code(ABC):
    """Errors and repeats are as for `Forge`."""

    # Reading

    @abstractmethod
    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        """None if there is no such file or ref. More than `LARGEST_FILE` is an error."""

    @abstractmethod
    async def tip(self, repo_id: str, branch: str) -> str | None: ...

    @abstractmethod
    async def entries(self, repo_id: str, commit: str, path: str = "", id: str = "") -> list[Entry]:
        """Of the top folder, or of the folder with this path and id."""

    @abstractmethod
    async def contains(self, repo_id: str, commit: str, ancestor: str) -> bool:
        """`commit` may be abbreviated. One that the forge does not know contains nothing."""

    @abstractmethod
    async def pull(self, place: Place) -> PullState: ...

    @abstractmethod
    async def changes(self, place: Place, commit: str) -> Changes | None:
        """None unless the forge's diff is of this commit. It follows a push after a while."""

    # Writing

    @abstractmethod
    async def write(
        self, repo_id: str, branch: str, path: str, text: str, message: str, *, start: str
    ) -> None:
        """Commit one file, unless it is so already. A missing branch is cut from `start`."""

    @abstractmethod
    async def publish(self, repo_id: str, commit: str, check: Check) -> None: ...

    @abstractmethod
    async def review(self, place: Place, commit: str, text: str) -> None:
        """With no verdict. `Forge.remarks` lists it."""

    @abstractmethod
    async def merge(self, place: Place, commit: str) -> None:
        """In the repository's usual way. The forge refuses unless the head is this commit."""


def within(path: str) -> str:
    """A file's or branch's name for a URL, which it cannot lead out of."""
    if {"", ".", ".."} & set(path.split("/")):
        raise ForgeError(f"nothing can be called {path!r}", status=404)
    return quote(path)


async def head_of(chunks: AsyncGenerator[bytes, None], limit: int) -> bytes:
    """One byte more than the limit shows that there was more."""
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


def joined_diff(files: list[tuple[str, str, str | None]]) -> Changes:
    """From each file's old path, new path and hunks."""
    parts = (
        f"--- a/{old}\n+++ b/{new}\n{(hunks or '(The forge shows no diff of it.)').rstrip()}\n"
        for old, new, hunks in files
    )
    paths = dict.fromkeys(path for old, new, _ in files for path in (old, new))
    return Changes(paths=tuple(paths), diff="".join(parts)[: LONGEST_DIFF + 1])
