"""Asks the people who wanted a pull request to review it, when it opens and after each round."""

import time
from collections.abc import Collection, Sequence
from functools import partial

from sqlmodel import Session, col, select

from forgebot.engine.jobs import JobKind, table_job
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Account, Place
from forgebot.gateway import GatewayPlugin
from forgebot.model.effects import Effect, RecordRun
from forgebot.retry import RetryPolicy
from forgebot.runs.thread_output import add_history
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.review_tables import ReviewRequestRow
from forgebot.store.tables import ThreadRow

JOB = "review-request"
OUTAGE_RETRIES = RetryPolicy(2, 300, max_age=DAY)


def queue(
    tx: Transaction,
    thread_id: str,
    number: int,
    requester: Account | None,
    *,
    head: str = "",
    unless_asked_for: Collection[str] = (),
) -> None:
    """Queue a request for review to `requester`, and to the pull request's earlier requesters.

    Those who were last asked for one of the commits `unless_asked_for` are left alone.
    """
    own = select(ReviewRequestRow).filter_by(thread_id=thread_id, number=number)
    rows, now = {row.reviewer_id: row for row in tx.exec(own)}, time.time()
    if requester and requester.is_on_forge:
        new = ReviewRequestRow(
            thread_id=thread_id, number=number, reviewer_id=requester.id, reviewer="", at=now
        )
        rows.setdefault(requester.id, new).reviewer = requester.login
    for row in rows.values():
        if not (row.head and row.head in unless_asked_for):
            row.head, row.at, row.due_at, row.tries = head, now, now, 0
            tx.add(row)
            tx.wake(f"{JOB}:{thread_id}")


class ReviewRequests(GatewayPlugin):
    """Sends the queued requests for review, and queues more when a run that pushed is done."""

    def jobs(self) -> Sequence[JobKind]:
        return [table_job(JOB, self._send_due, ReviewRequestRow.thread_id, ReviewRequestRow.due_at)]

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        for run in (each.run for each in effects if isinstance(each, RecordRun) and each.ended):
            pushed = {push.new for push in run.work.pushes if push.new}
            if pushed and run.outcome and run.outcome.result == "done":
                for number in run.work.pulls:
                    queue(tx, thread.id, number, run.requester, unless_asked_for=pushed)

    async def _send_due(self, thread_id: str) -> float | None:
        thread, rows = await self.gateway.db.read(partial(_owed, thread_id))
        for row in rows:
            if (row.due_at or 0) <= time.time():
                failure = None
                try:
                    await self._send(thread, row)
                except ForgeError as error:
                    failure = error
                await self.gateway.db.write(partial(self._settle, thread, row, failure))
        _, rows = await self.gateway.db.read(partial(_owed, thread_id))
        return min((row.due_at or 0 for row in rows), default=None)

    async def _send(self, thread: ThreadRow, row: ReviewRequestRow) -> None:
        """Make the request, if the pull request is the bot's own, open and no draft."""
        if not (forge := self.gateway.forges.get(thread.forge)):
            return
        place = Place(repo_id=thread.repo_id, kind="pull", number=row.number)
        pull, bot = await forge.pulls.read(place), await self.gateway.gates[thread.forge].bot()
        if pull.subject.is_open and pull.subject.author.id == bot.account.id and not pull.is_draft:
            await forge.pulls.request_review(place, Account(row.reviewer_id, row.reviewer))

    def _settle(
        self, thread: ThreadRow, sent: ReviewRequestRow, failure: ForgeError | None, tx: Transaction
    ) -> None:
        """Record how a try went. Only an outage is worth another."""
        row = tx.get(ReviewRequestRow, (sent.thread_id, sent.number, sent.reviewer_id))
        if row is None or row.at != sent.at:
            return  # It has been queued again meanwhile.
        now, row.due_at = time.time(), None
        row.tries += 1
        if isinstance(failure, ForgeUnavailable):
            age, wait = now - row.at, failure.retry_after
            row.due_at = OUTAGE_RETRIES.next_try(now, row.tries, age=age, retry_after=wait)
        if failure and row.due_at is None:
            text = f"{row.reviewer} could not be asked to review #{row.number}: {failure}"
            add_history(tx, thread, "post", self.gateway.mask(text))


def _owed(thread_id: str, db: Session) -> tuple[ThreadRow, list[ReviewRequestRow]]:
    own = select(ReviewRequestRow).filter_by(thread_id=thread_id)
    rows = db.exec(own.where(col(ReviewRequestRow.due_at).is_not(None)))
    return db.get_one(ThreadRow, thread_id), list(rows)
