"""Verifies GitHub's webhooks, and turns them into events."""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from forgebot.config.values import Secret
from forgebot.errors import MalformedWebhook
from forgebot.forges.github import messages, shapes, threads
from forgebot.forges.github.client import GitHubClient
from forgebot.forges.github.messages import Message
from forgebot.forges.github.watcher import CHECK_EVENTS
from forgebot.forges.glance import Glance, Said, at_place
from forgebot.forges.linked import one
from forgebot.forges.model import Edit, Event, Remark, StateChanged, Subject, Webhook, Written
from forgebot.forges.shapes import WithAction, from_webhook, require_object
from forgebot.forges.signatures import payload_of, require_hmac

ACTIONS = {
    "issues": ("opened", "edited", "closed", "reopened"),
    "pull_request": ("opened", "edited", "closed", "reopened"),
    "issue_comment": ("created", "edited"),
    "pull_request_review": ("submitted", "edited"),
    "pull_request_review_comment": ("created", "edited"),
}


class _Change(Struct):
    """A field's value before an edit."""

    previous: str | None = field(name="from", default=None)


class _Changes(Struct):
    """The fields that an edit changed."""

    body: _Change | None = None
    old_issue: object = None
    """A transferred issue is opened again in its new repository."""


class _Payload(Struct, kw_only=True):
    """The webhook of an issue, a pull request or a text in one."""

    action: str
    repository: shapes.Repository
    sender: shapes.User | None = None
    issue: shapes.Issue | None = None
    pull_request: shapes.Issue | None = None
    changes: _Changes | None = None

    @property
    def repo_id(self) -> str:
        return str(self.repository.id)

    @property
    def topic(self) -> shapes.Issue:
        if (topic := self.pull_request or self.issue) is None:
            raise MalformedWebhook("the payload has neither an issue nor a pull request")
        return topic

    @property
    def subject(self) -> Subject:
        return self.topic.as_subject(self.repo_id)

    @property
    def edit(self) -> Edit | None:
        if not (self.action == "edited" and self.changes and self.changes.body):
            return None
        return Edit(
            editor=shapes.account(self.sender), previous_text=self.changes.body.previous or ""
        )

    def brings(self, text: shapes.Text) -> bool:
        """Say whether the webhook brings new text, which a changed title does not."""
        if self.changes and self.changes.old_issue:
            return False
        edit = self.edit
        return edit.previous_text != (text.body or "") if edit else self.action != "edited"

    def written(self, key: str, remark: Remark, edit: Edit | None) -> list[Event]:
        repo = self.repository.as_repo()
        return [Written(key=key, repo=repo, subject=self.subject, remark=remark, edit=edit)]


class _Commented(_Payload, kw_only=True):
    """The webhook of a comment in the conversation."""

    comment: shapes.Comment


class _Reviewed(_Payload, kw_only=True):
    """The webhook of a review."""

    review: shapes.Review


class _CommentedInline(_Payload, kw_only=True):
    """The webhook of a comment on a line of the diff."""

    comment: shapes.InlineComment


def verify(secret: Secret | None, headers: Mapping[str, str], body: bytes) -> Webhook:
    # What is signed is the body as sent, even when it is a form.
    require_hmac(secret, body, headers.get("x-hub-signature-256"), "sha256=")
    payload = payload_of(headers, body)
    require_object(payload)
    kind = headers.get("x-github-event", "")
    return Webhook(kind if kind in (*ACTIONS, *CHECK_EVENTS) else "other", payload)


def glance(webhook: Webhook) -> Glance:
    payload: _Commented | _Reviewed | _CommentedInline
    if webhook.kind == "issue_comment":
        payload = from_webhook(webhook.payload, _Commented)
    elif webhook.kind == "pull_request_review_comment":
        payload = from_webhook(webhook.payload, _CommentedInline)
    elif webhook.kind == "pull_request_review":
        payload = from_webhook(webhook.payload, _Reviewed)
    else:
        return at_place(webhook.payload)
    text, subject = (
        payload.review if isinstance(payload, _Reviewed) else payload.comment,
        payload.subject,
    )
    said = Said(
        author=shapes.account(text.user),
        text=text.body or "",
        url=text.html_url,
        opener_id=subject.author.id,
        is_edit=payload.action not in ("created", "submitted"),
        is_whole=not isinstance(payload, _Reviewed),
        is_free=isinstance(payload, _Commented),
    )
    return Glance(place=subject.place, repo=payload.repository.as_repo(), said=said)


async def read(client: GitHubClient, webhook: Webhook) -> list[Event]:
    actions, data = ACTIONS.get(webhook.kind), webhook.payload
    if not actions or from_webhook(data, WithAction).action not in actions:
        return []
    if webhook.kind == "pull_request_review":
        return await _read_review(client, from_webhook(data, _Reviewed))
    if webhook.kind == "pull_request_review_comment":
        return await _read_inline(client, from_webhook(data, _CommentedInline))
    payload: _Payload
    if webhook.kind == "issue_comment":
        payload = from_webhook(data, _Commented)
        message = messages.of_comment(payload.comment)
    else:
        payload = from_webhook(data, _Payload)
        message = messages.of_body(payload.repo_id, payload.topic)
    if payload.action in ("closed", "reopened"):
        return [StateChanged(repo=payload.repository.as_repo(), subject=payload.subject)]
    is_news = payload.brings(message.texts[0])
    return payload.written(message.key, message.remark, payload.edit) if is_news else []


async def _read_review(client: GitHubClient, payload: _Reviewed) -> list[Event]:
    review = payload.review
    if not payload.brings(review):
        return []
    comments = await threads.inline_comments(client, payload.subject.place)
    return await _about(client, payload, review, messages.of_reviews([review], comments))


async def _read_inline(client: GitHubClient, payload: _CommentedInline) -> list[Event]:
    comment = payload.comment
    if not payload.brings(comment):
        return []
    place, reviews, others = payload.subject.place, [], []
    if number := comment.pull_request_review_id:
        reviews = [await one(client, f"{threads.pull_path(place)}/reviews/{number}", shapes.Review)]
        listed = await threads.inline_comments(client, place)
        others = [each for each in listed if each.id != comment.id]
    return await _about(client, payload, comment, messages.of_reviews(reviews, [comment, *others]))


async def _about(
    client: GitHubClient, payload: _Payload, text: shapes.Text, found: list[Message]
) -> list[Event]:
    """Make the event for the review that holds `text`.

    The webhook proves only its own text. The rest of the review may have been edited since.
    """
    message = next((each for each in found if any(part is text for part in each.texts)), None)
    if message is None:
        return []
    if payload.edit and isinstance(text, shapes.InlineComment):
        return payload.written(message.key, text.as_note(), payload.edit)
    others = [each for each in message.texts if each is not text and each.body]
    edits = await threads.last_edits(client, payload.repo_id, others)
    edited = {str(each.id) for each in others if message.edited_at(edits, each)}
    if payload.edit:
        notes = tuple(note for note in message.remark.notes if note.id not in edited)
        return payload.written(message.key, replace(message.remark, notes=notes), payload.edit)
    return payload.written(message.key, message.remark, Edit() if edited else None)
