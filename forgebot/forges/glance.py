"""What a webhook shows by itself, before the forge is asked anything."""

from msgspec import Struct

from forgebot.forges.model import Account, Place, Repo, Written
from forgebot.forges.shapes import CommonRepository, from_webhook


class Said(Struct, frozen=True, kw_only=True):
    """The comment or review that a webhook is about."""

    author: Account
    text: str
    url: str = ""
    """It ends in `#` if the webhook names only the page that the text is on."""
    written_at: float | None = None
    """Given where the URL does not tell this text from others."""
    opener_id: str = ""
    """The account that opened the issue or pull request."""
    is_edit: bool = False
    is_whole: bool = True
    """False if the forge may hold more text that belongs to it, such as a review's notes."""
    is_free: bool = False
    """Whether `Forge.read` makes no request for this webhook."""
    rough_event: Written | None = None
    """A new comment's event under its true key, as far as that is known without a request."""


class Glance(Struct, frozen=True, kw_only=True):
    """Where a webhook's event happened. One that is on no issue has the number 0."""

    place: Place
    repo: Repo | None = None
    said: Said | None = None
    """Set only if the webhook can give no event but that text's."""
    opened_by: Account | None = None
    """Set if reading costs requests, and can only show that this person opened the place."""
    only_moves: bool = False
    """Whether reading costs requests, and can only show a reopening or a close with no merge."""


class _Numbered(Struct):
    """An issue or pull request, of which only the number is needed."""

    number: int
    pull_request: dict[str, object] | None = None


class _Located(Struct):
    """The fields that say where a webhook of Gitea or GitHub comes from."""

    repository: CommonRepository
    issue: _Numbered | None = None
    pull_request: _Numbered | None = None


def at_place(payload: bytes) -> Glance:
    """Glance at any webhook of Gitea or GitHub, for its place alone."""
    found = from_webhook(payload, _Located)
    repo, topic = found.repository.as_repo(), found.pull_request or found.issue
    is_pull = found.pull_request or (topic and topic.pull_request is not None)
    number = topic.number if topic else 0
    place = Place(repo_id=repo.id, kind="pull" if is_pull else "issue", number=number)
    return Glance(place=place, repo=repo)
