"""Describes questions for the API and the page."""

import msgspec
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select

from forgebot.gateway import Gateway
from forgebot.reports import Page, Report
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.tables import ThreadRow

STATES = ("open", "answered", "closed")
_AS_STORED = ("state", "takes_any_text", "asked_at", "ended_by", "ended_at")


def one(db: Session, gateway: Gateway, question: QuestionRow) -> Report:
    """Describe one question, with secrets masked."""
    thread = db.get(ThreadRow, question.thread_id) if question.thread_id else None
    answer = gateway.mask(question.answer)
    return {
        "id": question.id,
        "title": gateway.mask(question.title),
        "options": msgspec.json.decode(question.options),
        "detail": gateway.mask(question.detail),
        "asker": question.asker.partition(":")[0],
        "thread": question.thread_id,
        "ref": thread and thread.ref,
        "url": thread and thread.url,
        "run": question.run_id,
        **{field: getattr(question, field) for field in _AS_STORED},
        "answer": answer if question.state == "answered" else None,
        "remark": answer if question.state == "closed" else gateway.mask(question.remark),
    }


def listing(
    db: Session,
    gateway: Gateway,
    page: Page,
    state: str = "open",
    thread_id: str | None = None,
    *,
    sight: Sight = EVERYTHING,
) -> Report:
    """List one page of questions: open ones oldest first, ended ones latest first."""
    query = select(QuestionRow).where(QuestionRow.state == state, seen(sight))
    if thread_id:
        query = query.where(QuestionRow.thread_id == thread_id)
    order = col(QuestionRow.asked_at) if state == "open" else col(QuestionRow.ended_at).desc()
    rows, next_page = page.of(db, query.order_by(order, col(QuestionRow.id)))
    return {"questions": [one(db, gateway, row) for row in rows], "next_page": next_page}


def count_open(db: Session, sight: Sight = EVERYTHING) -> int:
    counted = select(func.count()).select_from(QuestionRow)
    return db.exec(counted.where(QuestionRow.state == "open", seen(sight))).one()


def seen(sight: Sight) -> ColumnElement[bool]:
    """Select the questions in sight. One that belongs to no thread is for the tokens only."""
    return sight.of_thread(QuestionRow.thread_id)
