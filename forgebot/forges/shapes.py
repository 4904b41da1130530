"""Decodes a forge's JSON into typed values, and raises our own errors when that fails."""

from datetime import datetime
from typing import TypeVar

import httpx
import msgspec

from forgebot.errors import ForgeUnavailable, MalformedWebhook
from forgebot.forges.http import describe
from forgebot.forges.model import Repo

T = TypeVar("T")

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Row(msgspec.Struct, kw_only=True):
    """Any object of the API that has an id."""

    id: int


class CommonRepository(Row, kw_only=True):
    """The fields of a repository that Gitea's JSON and GitHub's have in common."""

    full_name: str
    owner: Row
    html_url: str
    default_branch: str = ""
    ssh_url: str = ""

    def as_repo(self) -> Repo:
        return Repo(
            id=str(self.id),
            name=self.full_name,
            owner_id=str(self.owner.id),
            default_branch=self.default_branch,
            url=self.html_url,
            ssh_url=self.ssh_url,
        )


class Named(msgspec.Struct):
    """Any object, such as a label, of which only the name is needed."""

    name: str


class WithAction(msgspec.Struct):
    """Any webhook, read only for its action."""

    action: str


class _AnyObject(msgspec.Struct):
    """Any JSON object. With no fields, decoding checks the syntax and builds nothing."""


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def require_object(payload: bytes) -> None:
    from_webhook(payload, _AnyObject)


def from_webhook(payload: bytes, shape: type[T]) -> T:
    """Decode a webhook's payload as `shape`, or raise `MalformedWebhook`."""
    try:
        return msgspec.json.decode(payload, type=shape)
    except _UNREADABLE as error:
        raise MalformedWebhook(f"the payload is not the expected JSON: {error}") from None


def from_answer(response: httpx.Response, shape: type[T]) -> T:
    """Decode an API answer as `shape`, or raise `ForgeUnavailable`."""
    try:
        return msgspec.json.decode(response.content, type=shape)
    except _UNREADABLE as error:
        message = f"the answer is not the expected JSON ({error}); are url and kind right?"
        raise ForgeUnavailable(f"{describe(response.request)}: {message}") from None
