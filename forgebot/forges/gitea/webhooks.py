"""Verifies the webhooks of Forgejo and Gitea, and turns them into events."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct, field
from msgspec.structs import replace

from forgebot.config.values import Secret
from forgebot.errors import MalformedWebhook, skip_on_status
from forgebot.forges.gitea import watcher
from forgebot.forges.gitea.api import Gone, RepoApi
from forgebot.forges.gitea.payloads import TICK, Comment, Issue, Pull, Repository, User, written
from forgebot.forges.gitea.reviews import Review, submitted_reviews, with_comments
from forgebot.forges.glance import Glance, Said, at_place
from forgebot.forges.model import Edit, Event, StateChanged, Subject, Webhook, Written
from forgebot.forges.shapes import WithAction, from_webhook, require_object
from forgebot.forges.signatures import payload_of, require_hmac

_REVIEWS = ("comment", "approved", "rejected")
# By the `-Event-Type` header. In plain `-Event`, `pull_request_comment` means a review.
_ACTIONS = {
    **dict.fromkeys(("issues", "pull_request"), ("opened", "edited", "closed", "reopened")),
    **dict.fromkeys(("issue_comment", "pull_request_comment"), ("created", "edited")),
    **{f"pull_request_review_{verdict}": ("reviewed",) for verdict in _REVIEWS},
}
SLOWEST_SUBMISSION_SECONDS = 10

OpenRepo = Callable[[str], Awaitable[RepoApi]]


class _Change(Struct):
    """A field's value before an edit."""

    previous: str | None = field(name="from", default=None)


class _Changes(Struct):
    """The fields that an edit changed."""

    body: _Change | None = None


class _Reviewed(Struct):
    """The text of a review, which is all that its webhook has of it."""

    content: str | None = None


class _Payload(Struct, kw_only=True):
    """The webhook of an issue, a pull request or a text in one."""

    action: str
    repository: Repository
    sender: User | None = None
    issue: Issue | None = None
    pull_request: Pull | None = None
    comment: Comment | None = None
    review: _Reviewed | None = None
    changes: _Changes | None = None

    @property
    def topic(self) -> Issue | Pull:
        if (topic := self.pull_request or self.issue) is None:
            raise MalformedWebhook("the payload has neither an issue nor a pull request")
        return topic

    @property
    def subject(self) -> Subject:
        return self.topic.subject(str(self.repository.id))

    def edit_to(self, text: str) -> Edit | None:
        """Describe the edit that led to `text`, or return None if the text stayed."""
        change = self.changes.body if self.changes else None
        if change is None or (change.previous or "") == text:
            return None
        editor = self.sender.account if self.sender else None
        return Edit(editor=editor, previous_text=change.previous or "")


def verify(secret: Secret | None, headers: Mapping[str, str], body: bytes) -> Webhook:
    def header(name: str) -> str:
        return headers.get(f"x-forgejo-{name}") or headers.get(f"x-gitea-{name}", "")

    # What is signed is the JSON, even when it travels inside a form.
    payload = payload_of(headers, body)
    require_hmac(secret, payload, header("signature"))
    require_object(payload)
    # Headers are not signed, so only a name that we know is worth storing.
    kind = header("event-type")
    return Webhook(kind if kind in (*_ACTIONS, *watcher.KINDS) else "other", payload)


def glance(webhook: Webhook) -> Glance:
    if not {"created", "reviewed"}.intersection(_ACTIONS.get(webhook.kind, ())):
        return at_place(webhook.payload)
    payload = from_webhook(webhook.payload, _Payload)
    repo, subject, said = payload.repository.as_repo(), payload.subject, None
    if payload.comment:
        remark, is_new = payload.comment.remark("comment"), payload.action == "created"
        said = Said(
            author=remark.author,
            text=remark.text,
            url=remark.url,
            opener_id=subject.author.id,
            is_edit=not is_new,
            is_free=subject.place.kind == "issue",
            rough_event=written(repo, subject, remark) if is_new else None,
        )
    elif payload.action == "reviewed" and payload.review and payload.sender:
        said = Said(
            author=payload.sender.account,
            text=payload.review.content or "",
            url=f"{subject.url}#",
            written_at=payload.topic.updated - TICK,
            is_whole=False,
        )
    return Glance(place=subject.place, repo=repo, said=said)


async def read(webhook: Webhook, open_repo: OpenRepo) -> list[Event]:
    actions = _ACTIONS.get(webhook.kind)
    if not actions or from_webhook(webhook.payload, WithAction).action not in actions:
        return []
    payload = from_webhook(webhook.payload, _Payload)
    if payload.action == "reviewed":
        with suppress(Gone):
            return [*await _read_review(payload, open_repo)]
        return []
    if payload.comment:
        return [*await _read_comment(payload, payload.comment, open_repo)]
    if webhook.kind.endswith("_comment"):
        raise MalformedWebhook("the payload has no comment")
    return _read_topic(payload)


def _read_topic(payload: _Payload) -> list[Event]:
    repo, body = payload.repository.as_repo(), payload.topic.remark("body")
    if payload.action in ("closed", "reopened"):
        return [StateChanged(repo=repo, subject=payload.subject)]
    edit = payload.edit_to(body.text)
    is_news = edit or payload.action == "opened"
    return [written(repo, payload.subject, body, edit)] if is_news else []


async def _read_comment(payload: _Payload, comment: Comment, open_repo: OpenRepo) -> list[Written]:
    remark, subject = comment.remark("comment"), payload.subject
    edit = payload.edit_to(remark.text)
    if payload.action == "edited" and not edit:
        return []
    event = written(payload.repository.as_repo(), subject, remark, edit)
    if subject.place.kind == "issue":
        return [event]
    with skip_on_status(404):
        if placed := await _place_in_pull(event, comment, await open_repo(event.repo.id)):
            return [placed]
    # It was deleted since, or it is part of a draft, whose edits are sent too.
    return [] if edit else [event]


async def _place_in_pull(event: Written, comment: Comment, api: RepoApi) -> Written | None:
    """Find out whether a pull request's comment is really an inline reply or part of a review.

    Their webhooks all look like those of plain comments.
    """
    number = event.subject.place.number
    if any(found.id == comment.id for found in await api.comments(number, comment.created)):
        return event
    for bare in reversed(await submitted_reviews(api, number)):
        review = await with_comments(api, number, bare)
        if review.submission and review.submission.id == comment.id:
            # The webhook vouches for this text, and not for other edited parts of the review.
            notes = tuple(note.note for note in review.notes if note not in review.edited_notes)
            remark = replace(review.remark, text=event.remark.text, notes=notes)
            return written(event.repo, event.subject, remark, event.edit, review_id=review.id)
        for inline in review.comments:
            if inline.id == comment.id:
                remark = replace(inline.note, text=event.remark.text)
                part_of = review.id if inline in review.notes else None
                return written(event.repo, event.subject, remark, event.edit, review_id=part_of)
    return None


async def _read_review(payload: _Payload, open_repo: OpenRepo) -> list[Written]:
    if not (payload.review and payload.pull_request and payload.sender):
        raise MalformedWebhook("the payload lacks its review, pull request or sender")
    pull, text = payload.pull_request, payload.review.content or ""
    repo = payload.repository.as_repo()
    api = await open_repo(repo.id)
    reviews = await submitted_reviews(api, pull.number)
    events = []
    for bare in _announced(reviews, payload.sender, text, pull.updated):
        review = await with_comments(api, pull.number, bare)
        remark = replace(review.remark, text=text)
        edit = Edit() if review.edited_notes else None
        events.append(written(repo, payload.subject, remark, edit, review_id=review.id))
    return events


def _announced(reviews: Sequence[Review], sender: User, text: str, at: float) -> list[Review]:
    """Find the reviews that a webhook, which has no id, can mean.

    Submitting set the pull request's time of change, `at`. Twins within a second cannot be told
    apart, so each webhook reports them all.
    """
    alike = [
        review
        for review in reviews
        if review.author.id == str(sender.id)
        and (review.listed.body or "") == text
        and review.submitted >= at - SLOWEST_SUBMISSION_SECONDS
    ]
    return [review for review in alike if review.submitted >= at - TICK] or alike[-1:]
