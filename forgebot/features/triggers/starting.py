"""Turns a stored trigger into a thread's message, if the forge shows that it is still wanted."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import msgspec
import structlog
from sqlmodel import Session, col, select

from forgebot.access.basis import FRESH_SECONDS, Basis
from forgebot.errors import GONE, ForgeError, ForgeUnavailable
from forgebot.features.triggers import wording
from forgebot.forges.model import Bot, RepoEvent, Subject
from forgebot.gateway import Gateway
from forgebot.intake import mentions, reading, triggers
from forgebot.model.inputs import Message
from forgebot.model.machine.thread_commands import BUILT_IN
from forgebot.retry import RetryPolicy
from forgebot.runs import inbox
from forgebot.runs.thread_output import add_history, post_comment
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow, ThreadRow
from forgebot.store.trigger_tables import TriggerRow

log = structlog.get_logger()

OUTAGE_RETRIES = RetryPolicy(1, 60, max_age=7 * DAY)
OTHER_RETRIES = RetryPolicy(1, 60, max_age=3600)
TOGETHER_SECONDS = 60
"""A mention and an assignment by one person that are this close are one request."""

Outcome = Callable[[Transaction, TriggerRow], None]
"""Writes what a trigger leads to."""


async def start(gateway: Gateway, key: str) -> float | None:
    """Act on a trigger that is due, or return when to try again."""
    row = await gateway.db.read(lambda db: db.get(TriggerRow, key))
    if row is None or row.due_at is None or row.forge not in gateway.forges:
        return None
    if row.due_at > time.time():
        return row.due_at
    starter = _Starter(gateway, row, triggers.event_of(row))
    try:
        outcome = await (starter.assignment() if row.act == "assigned" else starter.review())
    except ForgeError as error:
        log.warning("request delayed", key=key, error=gateway.mask(str(error)))
        return await gateway.db.write(partial(_postpone, key, error))

    def finish(tx: Transaction) -> None:
        # A later event, or a stop, may have replaced it meanwhile.
        if (row := tx.get_one(TriggerRow, key)).due_at is not None:
            row.due_at = None
            if outcome:
                outcome(tx, row)

    await gateway.db.write(finish)
    return None


def _postpone(key: str, error: ForgeError, tx: Transaction) -> float | None:
    row, now = tx.get_one(TriggerRow, key), time.time()
    row.tries += 1
    if row.due_at is None or error.status in GONE:
        row.due_at = None
    elif isinstance(error, ForgeUnavailable):
        wait = error.retry_after
        row.due_at = OUTAGE_RETRIES.next_try(now, row.tries, age=now - row.at, retry_after=wait)
    else:
        row.due_at = OTHER_RETRIES.next_try(now, row.tries, age=now - row.at)
    return row.due_at


class _Starter:
    """Looks at the forge for one trigger, and says what to write. None means nothing."""

    def __init__(self, gateway: Gateway, row: TriggerRow, event: RepoEvent) -> None:
        self._gateway, self._row, self._event = gateway, row, event
        self._forge, self._gate = gateway.forges[row.forge], gateway.gates[row.forge]
        self._place = event.subject.place
        assert event.actor, "only a user's events are stored"
        self._actor = event.actor

    async def assignment(self) -> Outcome | None:
        event, row = self._event, self._row
        topic, bot = await self._forge.topic(self._place), await self._gate.bot()
        subject, body, login = topic.subject, topic.body, bot.account.login
        if not (subject.is_open and login.lower() in map(str.lower, topic.assignees)):
            return None
        # Its `opened` webhook may still be on its way.
        is_new = body.author.id == self._actor.id and event.at - body.created_at < TOGETHER_SECONDS
        opens_with_task = is_new and await asyncio.to_thread(_is_task, body.text, bot)
        has_history, recent = await self._gateway.db.read(self._recent_mentions)
        tasks = [each for each in recent if await asyncio.to_thread(_is_task, each.text, bot)]
        if tasks or (opens_with_task and not has_history):
            return partial(_stand_in, tasks[0].id if tasks else None)
        if event.wording is None:
            return partial(self._refuse, subject)
        text = await asyncio.to_thread(
            wording.task, subject, event.wording, by_stranger=row.by_stranger
        )
        basis = Basis(account=self._actor, place=self._place, assignee=login)
        message = self._message(subject, (basis,), reacts=True)
        return partial(self._submit, subject, message, text)

    def _recent_mentions(self, db: Session) -> tuple[bool, list[MessageRow]]:
        """Say whether the bot was assigned here before, and list the assigner's mentions since."""
        row = self._row
        others = [
            other.at
            for other in triggers.rows_at(db, row.forge, self._place)
            if other.key != row.key and other.act in ("assigned", "unassigned")
        ]
        if (alias := inbox.alias_of(db, row.forge, self._place)) is None:
            return bool(others), []
        own = select(MessageRow).filter_by(
            thread_id=alias.thread_id, author=self._actor.login, addressed=True
        )
        is_recent = col(MessageRow.at) > max([row.at - TOGETHER_SECONDS, *others])
        is_alive = col(MessageRow.state).in_(["new", "open", "done"])
        found = db.exec(own.where(is_recent, is_alive)).all()
        made = {other.message_id for other in triggers.rows_at(db, row.forge, self._place)}
        return bool(others), [each for each in found if each.id not in made]

    def _refuse(self, subject: Subject, tx: Transaction, row: TriggerRow) -> None:
        thread = self._thread(tx, subject)
        post_comment(tx, thread, f"reply:{inbox.new_id()}", self._place, wording.MAY_BE_EDITED)
        add_history(tx, thread, "refusal", wording.MAY_BE_EDITED)

    async def review(self) -> Outcome | None:
        pull, bot = await self._forge.pulls.read(self._place), await self._gate.bot()
        subject, is_asked = pull.subject, self._row.act == "review_requested"
        if not (subject.is_open and subject.head) or (pull.is_draft and not is_asked):
            return None
        people = dict.fromkeys([self._actor] if is_asked else [self._actor, subject.author])
        bases = tuple(Basis(account=each, place=self._place) for each in people)
        message, commit = self._message(subject, bases, reacts=is_asked), subject.head.commit
        message = msgspec.structs.replace(message, directive="review")

        def submit(tx: Transaction, row: TriggerRow) -> None:
            others = triggers.rows_at(tx, row.forge, self._place)
            if is_asked or all(other.commit != commit for other in others):
                row.commit = commit
                self._submit(subject, message, f"@{bot.handle} /review", tx, row)

        return submit

    def _message(self, subject: Subject, bases: tuple[Basis, ...], *, reacts: bool) -> Message:
        return Message(
            id=inbox.new_id(),
            author=self._actor,
            origin="program" if self._gate.is_automated(self._actor) else "person",
            place=self._place,
            url=subject.url,
            remark=("body", str(self._place.number)) if reacts else None,
            head=subject.head,
            bases=bases,
            is_event=True,
            has_waited=self._row.tries > 0 or time.time() - self._row.at > FRESH_SECONDS,
        )

    def _thread(self, tx: Transaction, subject: Subject) -> ThreadRow:
        forge, repo = self._row.forge, self._event.repo
        alias = inbox.alias_of(tx, forge, self._place) or inbox.open_thread(
            tx, forge, repo, subject
        )
        alias.closed_at = None
        return tx.get_one(ThreadRow, alias.thread_id)

    def _submit(
        self, subject: Subject, message: Message, text: str, tx: Transaction, row: TriggerRow
    ) -> None:
        thread = self._thread(tx, subject)
        if inbox.add_message(tx, thread.id, row.key, message, text):
            row.message_id = message.id
            log.info("message stored", thread=thread.ref, author=self._actor.login, key=row.key)


def _stand_in(message_id: str | None, tx: Transaction, row: TriggerRow) -> None:
    row.message_id = message_id


def _is_task(text: str, bot: Bot) -> bool:
    """Tell whether a text asks the bot for work, which a command such as `/status` does not."""
    found = mentions.read(text[: reading.LONGEST_TEXT], reading.spellings(bot))
    return bool(found.mention and not found.gist and found.mention.directive not in BUILT_IN)
