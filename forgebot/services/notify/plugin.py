"""Decides which events become notifications: questions, results, and agents that cannot work."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from sqlmodel import Session, col, func, select
from starlette.routing import BaseRoute

from forgebot.engine.jobs import JobKind, table_job
from forgebot.gateway import GatewayPlugin
from forgebot.model import effects as fx
from forgebot.runs import inbox
from forgebot.services.notify import api, channel_health, outages, outbox, wording
from forgebot.services.notify.sending import Sender
from forgebot.services.notify.tables import NotificationRow
from forgebot.services.questions import service
from forgebot.services.questions.askers import QuestionListener
from forgebot.services.questions.tables import QuestionRow
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow
from forgebot.web.extension import PageExtension


class Notifications(GatewayPlugin, QuestionListener, PageExtension):
    """The plugin that queues notifications and has them sent."""

    def jobs(self) -> Sequence[JobKind]:
        send = Sender(self.gateway).flush
        return [table_job("channel", send, NotificationRow.channel, NotificationRow.due_at)]

    def gauges(self, db: Session) -> Iterable[tuple[str, str, float]]:
        unsent = db.exec(select(func.count()).where(col(NotificationRow.due_at) >= 0)).one()
        yield "notifications_owed", "Notifications that are not sent yet", unsent

    def routes(self) -> Sequence[BaseRoute]:
        return api.routes()

    def problems(self, db: Session) -> Iterable[Mapping[str, Any]]:
        for failing in channel_health.failing_channels(db, self.gateway.settings.channels):
            fate = "is delayed" if failing.owed else "was given up"
            subject = f"A notification to {failing.channel} {fate}"
            yield {"subject": subject, "text": failing.error, "at": failing.since}

    def host_changed(self, tx: Transaction, host: str, *, is_lost: bool) -> None:
        title, text = wording.host(host, is_lost)
        outbox.send(self.gateway, tx, f"host/{host}/{time.time()}", title, text)

    def asked(self, tx: Transaction, question: QuestionRow) -> None:
        thread = tx.get(ThreadRow, question.thread_id or "")
        title, text = wording.question(question, service.options_of(question), thread)
        channels = msgspec.json.decode(question.channels or b"null", type=list[str] | None)
        key = f"question/{question.id}"
        outbox.send(self.gateway, tx, key, title, text, channels, question_id=question.id)

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]) -> None:
        if not self.gateway.settings.channels:
            return
        for effect in effects:
            if isinstance(effect, fx.Settle) and (key := _news_key(tx, thread, effect)):
                public_url = self.gateway.settings.server.public_url
                title, text = wording.result(thread, effect, public_url)
                outbox.send(self.gateway, tx, key, title, text, effect.options.channels)
        outages.follow(self.gateway, tx, thread, effects)


def _news_key(db: Session, thread: ThreadRow, end: fx.Settle) -> str | None:
    """Return the key of the notification that a message's result deserves, or None.

    Messages that end together share a key, so they are reported once.
    """
    words = hashlib.sha256(end.text.encode()).hexdigest()[:16]
    if end.state == "done" and end.options.notify == "always" and end.run_id:
        # A turn that ends in a question has not finished the work.
        asks = any(question.run_id == end.run_id for question in service.open_in(db, thread.id))
        return None if asks else f"done/{end.run_id}/{words}"
    if end.state != "failed" or end.options.notify == "never":
        return None
    if end.run_id:
        return f"failed/{end.run_id}"
    # A person whose message is refused is there to read why.
    if end.options.owner or inbox.state_of(thread).unattended:
        return f"refused/{thread.id}/{words}/{time.time() // DAY:.0f}"
    return None
