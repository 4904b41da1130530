"""Questions to people, and follow-ups that agents have scheduled."""

from sqlalchemy import ColumnElement
from sqlmodel import Field, col, select

from forgebot.store.columns import HOLDS_WORK, Row, optional_timestamp, timestamp
from forgebot.store.retention import Expiry
from forgebot.store.tables import ThreadRow


class QuestionRow(Row, table=True):
    """A question to people, open or ended."""

    __tablename__ = "questions"
    __table_args__ = HOLDS_WORK
    id: str = Field(primary_key=True)
    asker: str
    """The `Asker`'s name: `agent`, `script`, or a feature's, with its own ids after a colon."""
    is_binding: bool = False
    pauses_agent: bool = False
    """These two are copied from the `Asker`, which explains them."""
    thread_id: str | None = Field(index=True)
    run_id: str | None
    place: bytes | None
    """Where on the forge the question is posted, if anywhere."""
    open_key: str | None = Field(unique=True)
    """A digest of the question, set while it is open, so that it is not asked twice."""
    title: str
    detail: str
    options: bytes
    takes_any_text: bool
    channels: bytes | None
    """The channels to notify, as JSON. None means all of them."""
    asked_at: float = timestamp(index=True)
    state: str = Field(default="open", index=True)
    """open, then answered or closed."""
    answer: str = ""
    """The answer, or the reason why the question was closed."""
    remark: str = ""
    """What the person wrote after the option."""
    ended_by: str | None = None
    ended_at: float | None = optional_timestamp(index=True)
    replied_at: float | None = optional_timestamp()
    """When the reply that answered it was written, on the forge's clock."""
    held_replies: bytes | None = None
    """By author, as JSON: what each may have meant for it, until they say that they did."""


class FollowUpRow(Row, table=True):
    """A note that an agent gets at a later time. The row is deleted once it is a message."""

    __tablename__ = "follow_ups"
    __table_args__ = HOLDS_WORK
    key: str = Field(primary_key=True)
    thread_id: str = Field(index=True)
    run_id: str
    note: str
    due_at: float = timestamp(index=True)


def _ended(before: float) -> ColumnElement[bool]:
    """Select ended questions, but not while their thread works: its asker may still read them."""
    busy = select(ThreadRow.id).where(col(ThreadRow.status).in_(("running", "queued", "waiting")))
    thread = col(QuestionRow.thread_id)
    return (col(QuestionRow.ended_at) < before) & (thread.is_(None) | thread.not_in(busy))


EXPIRIES = (Expiry("questions", QuestionRow, _ended),)
