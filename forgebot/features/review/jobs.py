"""Stores jobs, and keeps each review's status comment in step with it."""

import msgspec
from sqlmodel import Session

from forgebot.access.gate import known_bot
from forgebot.features.review import wording
from forgebot.features.review.state import OWNER, Job
from forgebot.features.review.tables import ReviewJobRow
from forgebot.runs.thread_output import post_comment
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import ThreadRow

ENGINE_KIND = "review"


def find(db: Session, job_id: str) -> Job | None:
    row = db.get(ReviewJobRow, job_id)
    return state_of(row) if row else None


def state_of(row: ReviewJobRow) -> Job:
    return msgspec.json.decode(row.state, type=Job)


def open_rows(db: Session, thread_id: str) -> list[ReviewJobRow]:
    """List a thread's unfinished jobs, oldest first."""
    rows = rows_with(db, ReviewJobRow, thread_id=thread_id, is_open=True)
    return sorted(rows, key=lambda row: row.at)


def open_in(db: Session, thread_id: str) -> list[Job]:
    return [state_of(row) for row in open_rows(db, thread_id)]


def save(tx: Transaction, thread: ThreadRow, job: Job, due_at: float = 0) -> None:
    """Store a job, and have the worker take its next step at `due_at`."""
    row = tx.get(ReviewJobRow, job.id)
    is_new_stage = row is None or state_of(row).stage != job.stage
    row = row or ReviewJobRow(id=job.id, thread_id=thread.id, at=job.began_at, state=b"")
    row.state, row.is_open = msgspec.json.encode(job), job.stage != "ended"
    if is_new_stage or due_at:
        row.due_at = None if job.stage in ("running", "ended") else due_at
        tx.wake(f"{ENGINE_KIND}:{thread.id}")
    tx.add(row)
    if job.run_status:
        # Reviews that nobody asked for share one comment, so that a push adds only the review.
        name = f"{thread.id}-{job.place.number}" if job.is_automatic else job.id
        post_comment(tx, thread, f"status:review-{name}", job.place, wording.status(job))


def end(tx: Transaction, thread: ThreadRow, job: Job, reply: str = "") -> None:
    """End a job, with a reply where it was asked for if there is something to say."""
    if reply:
        post_comment(tx, thread, f"{OWNER}{job.id}", job.message.place or job.place, reply)
    job.stage, job.failures = "closing" if job.kind == "review" else "ended", 0
    job.answer, job.report = "", None
    save(tx, thread, job)


def fail(tx: Transaction, thread: ThreadRow, job: Job, reason: str) -> None:
    """End a job with a new comment, since an edit of its status would notify nobody."""
    bot = known_bot(tx, thread.forge)
    job.has_failed = True
    end(tx, thread, job, wording.failure(job, reason, bot.handle if bot else "bot"))
