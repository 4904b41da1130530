"""Takes the next step of each of a thread's jobs, and tries again what the forge was away for."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from sqlmodel import Session

from forgebot.errors import ForgebotError, ForgeUnavailable, Refusal, StoreUnavailable
from forgebot.features.review import committing, jobs, reviewing
from forgebot.features.review.reviewing import Outcome
from forgebot.features.review.state import Job
from forgebot.gateway import Gateway
from forgebot.mirrors.git import GitFailed
from forgebot.model.wording import block, paragraphs
from forgebot.retry import RetryPolicy
from forgebot.runs import inbox
from forgebot.runs.posting import OUTAGE_RETRIES, pause_after
from forgebot.runs.thread_output import add_history
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

GIT_RETRIES = RetryPolicy(2, 30, max_tries=5)
"""Git does not say whether a failure will pass, so it gets half a minute."""

_STEPS: dict[tuple[str, str], Callable[[Gateway, ThreadRow, Job], Awaitable[Outcome]]] = {
    ("review", "new"): reviewing.begin,
    ("review", "answered"): reviewing.examine,
    ("review", "posting"): reviewing.post,
    ("review", "closing"): reviewing.close,
    ("apply", "new"): committing.apply,
    ("remember", "new"): committing.remember,
}


async def advance(gateway: Gateway, thread_id: str) -> float | None:
    """Take one step of the oldest job that is due, and return when to take the next."""
    thread, job, due_at = await gateway.db.read(partial(_next, thread_id))
    if job is None or (due_at or 0) > time.time():
        return due_at
    try:
        if thread.forge not in gateway.forges:
            raise Refusal("Its forge is no longer configured.")
        outcome = await _STEPS[job.kind, job.stage](gateway, thread, job)
        failures = 0
    except StoreUnavailable:
        raise
    except ForgebotError as error:
        outcome, failures = partial(_failed, gateway, thread, error), job.failures + 1

    def write(tx: Transaction) -> None:
        now = jobs.find(tx, job.id)
        # A `/stop` may have come meanwhile.
        if now and now.stage == job.stage:
            now.failures = failures
            outcome(tx, now)
            if failures or job.failures:
                inbox.mark_due(tx, thread_id)  # The thread's status says what waits.

    await gateway.db.write(write)
    return time.time()


def _next(thread_id: str, db: Session) -> tuple[ThreadRow, Job | None, float | None]:
    """Pick the job that is due first. A review waits for the one before it, for its findings."""
    due, has_review = [], False
    for row in jobs.open_rows(db, thread_id):
        job = jobs.state_of(row)
        is_behind = has_review and (job.kind, job.stage) == ("review", "new")
        has_review |= job.kind == "review"
        if row.due_at is not None and not is_behind:
            due.append((job, row.due_at))
    thread = db.get_one(ThreadRow, thread_id)
    return (thread, *min(due, key=lambda each: each[1])) if due else (thread, None, None)


def _failed(
    gateway: Gateway, thread: ThreadRow, error: ForgebotError, tx: Transaction, job: Job
) -> None:
    now, again, said = time.time(), None, gateway.mask(str(error))
    if isinstance(error, ForgeUnavailable):
        wait = pause_after(error)
        again = OUTAGE_RETRIES.next_try(now, job.failures, age=now - job.began_at, retry_after=wait)
    elif isinstance(error, GitFailed):
        again = GIT_RETRIES.next_try(now, job.failures)
    if job.failures == 1 or again is None:
        add_history(tx, thread, "command", f"/{job.kind} {'waits' if again else 'ends'}: {said}")
    if again:
        jobs.save(tx, thread, job, again)
    elif job.stage == "closing":
        job.stage = "ended"
        jobs.save(tx, thread, job)
    else:
        reason = said if isinstance(error, Refusal) else paragraphs("It ended with:", block(said))
        jobs.fail(tx, thread, job, reason)
