"""`forgebot-agent later`: a message from an agent to itself, at a later time."""

import time
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta, Struct
from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from forgebot import spans
from forgebot.engine.jobs import JobKind, due_rows
from forgebot.errors import Refusal
from forgebot.gateway import GatewayPlugin
from forgebot.http.bodies import MIB, read_json
from forgebot.model import wording
from forgebot.model.facts import PluginStatus
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.proxy.auth import calling_agent, unstopped_session
from forgebot.runs import inbox
from forgebot.runs.thread_output import add_history
from forgebot.services.questions.choices import LONGEST_TEXT
from forgebot.services.questions.tables import FollowUpRow
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import ThreadRow

MOST_IN_A_THREAD = 10
LONGEST_DAYS = 90


class _Planned(Struct):
    """The body of an agent's request for a follow-up."""

    key: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    """Chosen by the caller, so that a repeated request plans nothing more."""
    delay: Annotated[str, Meta(max_length=100)]
    note: Annotated[str, Meta(max_length=LONGEST_TEXT)]


def seconds_in(delay: str) -> float:
    """Convert a delay such as `1h30m` to seconds, or raise `Refusal`."""
    seconds = spans.seconds(delay) or 0
    if not 0 < seconds <= LONGEST_DAYS * spans.DAY:
        raise Refusal(f"Give a delay such as 30m, 1h30m or 2d, of at most {LONGEST_DAYS} days.")
    return seconds


class FollowUps(GatewayPlugin):
    """The plugin that stores an agent's follow-ups, and wakes the agent when each is due."""

    def jobs(self) -> Sequence[JobKind]:
        due = due_rows(FollowUpRow.thread_id, FollowUpRow.due_at)
        return [JobKind("later", self._send, due=due)]

    def internal_routes(self) -> Sequence[BaseRoute]:
        return [Route("/agent/later", self._plan, methods=["POST"])]

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        if options.access in ("edit", "read"):
            yield 'Rather than wait, `forgebot-agent later 30m "NOTE"` wakes you with that note.'

    def thread_status(self, db: Session, thread: ThreadRow) -> PluginStatus | None:
        if not (rows := _planned(db, thread.id)):
            return None
        words = f"A follow-up is due at {wording.moment(rows[0].due_at)}."
        return PluginStatus(words=words, details=words)

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> None:
        if inbox.will_reset(thread, message):
            self.stop(tx, thread, message.author.login)

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        rows = _planned(tx, thread.id)
        for row in rows:
            tx.delete(row)
        return bool(rows)

    async def _plan(self, request: Request) -> Response:
        caller = await calling_agent(request)
        given = await read_json(request, _Planned, MIB)
        if caller.grant.access not in ("edit", "read"):
            raise Refusal("This run may not schedule a follow-up.")
        now, note = time.time(), self.gateway.mask(given.note.strip())
        due_at = now + seconds_in(given.delay)
        said = f"A follow-up is due at {wording.moment(due_at)}."

        def store(tx: Transaction) -> None:
            session = unstopped_session(tx, caller.session.id)
            key, thread_id, run_id = f"later/{given.key}", session.thread_id, session.run_id
            if tx.get(FollowUpRow, key):
                return
            if len(_planned(tx, thread_id)) >= MOST_IN_A_THREAD:
                raise Refusal(f"This thread already has {MOST_IN_A_THREAD} follow-ups planned.")
            row = FollowUpRow(key=key, thread_id=thread_id, run_id=run_id, note=note, due_at=due_at)
            tx.add(row)
            thread = tx.get_one(ThreadRow, thread_id)
            add_history(tx, thread, "later", f"{said}\n{note}", run_id=run_id)
            inbox.mark_due(tx, thread_id)
            tx.wake(f"later:{thread_id}", due_at)

        await self.gateway.db.write(store)
        return PlainTextResponse(f"{said}\n")

    async def _send(self, thread_id: str) -> float | None:
        """Turn a thread's due follow-ups into messages, and return when the next is due."""

        def send(tx: Transaction) -> float | None:
            for row in _planned(tx, thread_id):
                if row.due_at > time.time():
                    return row.due_at
                text = f"It is time for the follow-up that you planned. Your note:\n\n{row.note}"
                # As a program's, it counts toward `max_unattended_runs`.
                inbox.follow_up(tx, row.run_id, row.key, "the scheduler", text, "program")
                tx.delete(row)
            return None

        return await self.gateway.db.write(send)


def _planned(db: Session, thread_id: str) -> Sequence[FollowUpRow]:
    """List a thread's follow-ups, soonest first."""
    return sorted(rows_with(db, FollowUpRow, thread_id=thread_id), key=lambda row: row.due_at)
