"""Says when an ended question is removed."""

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from forgebot.services.questions.tables import QuestionRow
from forgebot.store.retention import Expiry
from forgebot.store.tables import ThreadRow


def _ended(before: float) -> ColumnElement[bool]:
    """Select ended questions, but not while their thread works: its asker may still read them."""
    busy = select(ThreadRow.id).where(col(ThreadRow.status).in_(("running", "queued", "waiting")))
    thread = col(QuestionRow.thread_id)
    return (col(QuestionRow.ended_at) < before) & (thread.is_(None) | thread.not_in(busy))


EXPIRIES = (Expiry("questions", QuestionRow, _ended),)
