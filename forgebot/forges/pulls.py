"""The interface for opening and editing pull requests, and for asking people to review them."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from msgspec import Struct

from forgebot.forges.model import Account, Place, Subject


class Description(Struct, frozen=True, kw_only=True):
    """A pull request with its text, and whether it is a draft."""

    subject: Subject
    text: str
    is_draft: bool


@dataclass(frozen=True)
class DraftPrefix:
    """The start of a title that marks a draft, on a forge that has no field for that."""

    written: str
    recognised: re.Pattern[str]

    def title(self, title: str, draft: bool | None, *, was_draft: bool = False) -> str:
        """Add the prefix to a title or take it off. With `draft` None, a draft stays one."""
        if draft is False:
            return self.recognised.sub("", title) or title
        is_missing = (draft or was_draft) and not self.recognised.match(title)
        return self.written + title if is_missing else title


class Pulls(ABC):
    """Writes pull requests through a forge's API. Override every method.

    Errors and repeated writes are handled as `Forge` describes.
    """

    sign: ClassVar[str] = "#"
    """What stands before a pull request's number in text that links to it."""

    @abstractmethod
    async def open(
        self, repo_id: str, head: str, base: str, title: str, text: str, *, draft: bool = False
    ) -> tuple[Description, bool]:
        """Open a pull request, and return it with True.

        If these branches already have an open one, return that unchanged, with False.
        """

    @abstractmethod
    async def read(self, place: Place) -> Description:
        """Read a pull request's title and text, and whether it is a draft."""

    @abstractmethod
    async def edit(
        self, pull: Description, *, title: str | None, text: str | None, draft: bool | None
    ) -> None:
        """Change a pull request that was just read. What is None stays as it is."""

    @abstractmethod
    async def request_review(self, place: Place, reviewer: Account) -> None:
        """Ask a person to review, even one who has done so before. Other reviewers stay."""
