"""Sends what the outbox holds: each channel by itself, and again after a failure."""

import time
from typing import TYPE_CHECKING, Any

import structlog
from sqlmodel import Session, col, func, select, update

from forgebot.errors import ForgebotError
from forgebot.gateway import Gateway
from forgebot.retry import RetryPolicy
from forgebot.services.notify.tables import NotificationRow
from forgebot.services.questions import links
from forgebot.services.questions.tables import QuestionRow
from forgebot.spans import DAY
from forgebot.store.tables import ThreadRow

if TYPE_CHECKING:
    from forgebot.channels.client import ChannelClient

log = structlog.get_logger()

RETRIES = RetryPolicy(1, 300, max_age=3 * DAY)
LONGEST_ERROR = 500


class Sender:
    """Sends the queued notifications, and keeps one client for each channel."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # Kept, since each knows its service's rate limit.
        self._clients: dict[str, ChannelClient] = {}

    async def flush(self, channel: str) -> float | None:
        """Send all that is due on a channel, and return when the next retry is."""
        db = self._gateway.db
        while row := await db.read(lambda db: _next(db, channel)):
            await self._send(row)
        soonest = select(func.min(NotificationRow.due_at)).where(NotificationRow.channel == channel)
        return await db.read(lambda db: db.exec(soonest.where(_IS_OWED)).one())

    async def _send(self, row: NotificationRow) -> None:
        gateway = self._gateway
        foot = await gateway.db.read(lambda db: self._foot(db, row))
        if row.channel not in gateway.settings.channels or foot is None:
            await self._update(row, due_at=None, error=None)
            return
        try:
            await self._client(row.channel).send(row.title, row.text, foot)
        except ForgebotError as error:
            await self._postpone(row, gateway.mask(str(error))[:LONGEST_ERROR])
        else:
            await self._update(row, due_at=None, error=None, sent_at=time.time())
            log.info("notified", channel=row.channel, key=row.key)

    def _client(self, channel: str) -> "ChannelClient":
        from forgebot.channels.client import ChannelClient

        if channel not in self._clients:
            url = self._gateway.settings.channels[channel].url
            self._clients[channel] = ChannelClient(url.value)
        return self._clients[channel]

    def _foot(self, db: Session, row: NotificationRow) -> str | None:
        """Return the lines that say how to answer, or None if the question has ended."""
        if row.question_id is None:
            return ""
        question = db.get(QuestionRow, row.question_id)
        if question is None or question.state != "open":
            return None
        link = links.issue(self._gateway, question.id, row.channel, time.time())
        lines = [f"Answer: {link or f'forgebot answer {question.id} CHOICE'}"]
        thread = db.get(ThreadRow, question.thread_id or "")
        if thread and thread.url and question.place:
            lines.append(f"Thread: {thread.url}")
        return "\n".join(lines)

    async def _postpone(self, row: NotificationRow, error: str) -> None:
        """Record a failure, and schedule a retry or give up."""
        now, failures = time.time(), row.failures + 1
        due_at = RETRIES.next_try(now, failures, age=now - row.at)
        what = "notification delayed" if due_at else "gave up a notification"
        log.warning(what, channel=row.channel, key=row.key, error=error)
        await self._update(row, due_at=due_at, failures=failures, error=error)

    async def _update(self, row: NotificationRow, **values: Any) -> None:
        change = update(NotificationRow).where(col(NotificationRow.id) == row.id).values(**values)
        await self._gateway.db.write(lambda tx: tx.exec(change))


_IS_OWED = col(NotificationRow.due_at) >= 0


def _next(db: Session, channel: str) -> NotificationRow | None:
    """Pick the channel's next notification to send.

    Questions go first, and one that the service keeps refusing holds up no other.
    """
    is_due = col(NotificationRow.due_at) <= time.time()
    due = select(NotificationRow).where(NotificationRow.channel == channel, is_due)
    is_news = col(NotificationRow.question_id).is_(None)
    ordered = due.order_by(col(NotificationRow.failures), is_news, col(NotificationRow.id))
    return db.exec(ordered.limit(1)).first()
