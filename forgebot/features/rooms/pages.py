"""The overseer's pages: the list of rooms, and one room with its actions."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

from sqlmodel import Session, col, select
from starlette.responses import Response
from starlette.routing import Route

from forgebot.errors import NotFound
from forgebot.features.rooms import api, approvals, attachments, messages, notes, oversight
from forgebot.features.rooms.arguments import LONGEST_TEXT
from forgebot.features.rooms.room import Room, RoomReader, topic
from forgebot.features.rooms.tables import ApprovalRow, AttachmentRow
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report
from forgebot.services.questions import cards
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.lookups import row_with
from forgebot.web import pages, stream

ROOMS, RESOLVED_NOTES = 50, 5
WATCH_SECONDS = 8
"""How often an open page is recorded as a person who is watching the room."""


def routes() -> list[Route]:
    one, verbs = "/rooms/{room}", [*api.ON_THE_ROOM, *api.ON_A_MEMBER]
    return [
        pages.route("GET", "/rooms", "viewer", _list, for_people=True),
        pages.route("GET", one, "viewer", _room, for_people=True),
        pages.route(
            "GET", f"{one}/stream", "viewer", partial(_stream, stream.Streams()), for_people=True
        ),
        pages.route("GET", f"{one}/attachments/{{id}}", "viewer", _attachment, for_people=True),
        pages.action(f"{one}/post", _post),
        pages.action(f"{one}/approvals", _set_approvals),
        pages.action(f"{one}/approvals/{{id}}", _decide),
        pages.action(f"{one}/revoke/{{secret}}", api.revoke),
        *(pages.action(f"{one}/{verb}", partial(api.direct, verb=verb)) for verb in verbs),
    ]


async def _list(request: OperatorRequest) -> Response:
    page = request.page(ROOMS)
    return await pages.show(request, "rooms", lambda db: api.listing(db, page, request.sight))


async def _room(request: OperatorRequest) -> Response:
    gateway, name = request.gateway, request.text("room")
    row = await gateway.db.read(lambda db: oversight.find(db, name, request.sight))

    def note_watcher(tx: Transaction) -> None:
        room = Room(gateway, tx, row.id)
        room.row.watched_at, room.row.watched_seq = room.now, room.row.seq

    def look(db: Session) -> Report:
        reader = RoomReader(gateway, db, oversight.find(db, row.id))
        return api.report(reader, request) | {
            "cards": _approval_cards(reader, cards.kept_ids(request)),
            "longest": LONGEST_TEXT,
            "resolved": notes.listing(reader, resolved=True, most=RESOLVED_NOTES),
            "actions": oversight.ACTIONS,
            "fixed": reader.policy.room_approvals,
            "image_type": attachments.image_type,
            "unmatched": messages.unmatched,
            "stream": f"/rooms/{row.id}/stream?after={reader.row.seq}",
        }

    is_due = row.watched_seq < row.seq or time.time() - (row.watched_at or 0) > WATCH_SECONDS
    # Agents ask in order to know whether a decision can come, which a viewer cannot give.
    if is_due and request.visitor and request.visitor.role == "admin":
        await gateway.db.write(note_watcher)
    return await pages.show(request, "room", look)


def _approval_cards(reader: RoomReader, kept: list[str]) -> list[tuple[Report, Report]]:
    """Pair each pending approval, and each one that the page already shows, with its question."""
    is_shown = (col(ApprovalRow.status) == "pending") | col(ApprovalRow.question_id).in_(kept)
    query = select(ApprovalRow, QuestionRow).where(ApprovalRow.room_id == reader.id, is_shown)
    query = query.where(ApprovalRow.question_id == QuestionRow.id).order_by(col(ApprovalRow.at))
    return [
        (approvals.shown(reader, row), cards.card(reader.db, reader.gateway, question))
        for row, question in reader.db.exec(query)
    ]


async def _stream(streams: stream.Streams, request: OperatorRequest) -> Response:
    """Stream an empty event whenever the room changes, so that its page fetches itself again."""
    gateway, name = request.gateway, request.text("room")
    after = request.number("after", 0, least=0)
    room_id = (await gateway.db.read(lambda db: oversight.find(db, name, request.sight))).id

    async def events() -> AsyncGenerator[str, None]:
        assert request.visitor
        with gateway.db.listen(topic(room_id)) as changed, suppress(StoreUnavailable):
            yield ": connected\n\n"
            if await gateway.db.read(lambda db: oversight.find(db, room_id).seq) > after:
                changed.set()
            while not gateway.closing and await request.access.is_current(request.visitor):
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), stream.HEARTBEAT_SECONDS)
                is_news = changed.is_set()
                changed.clear()
                yield "data: {}\n\n" if is_news else ": still here\n\n"
                await asyncio.sleep(stream.REST_SECONDS)

    return streams.serve(request, events())


async def _attachment(request: OperatorRequest) -> Response:
    room, name = request.text("room"), request.text("id")
    row = await request.gateway.db.read(
        lambda db: row_with(
            db, AttachmentRow, room_id=oversight.find(db, room, request.sight).id, id=name
        )
    )
    if row is None:
        raise NotFound("This attachment is no longer on record.")
    return attachments.response(row)


async def _post(request: OperatorRequest) -> None:
    text, channel = request.form.get("text", ""), request.form.get("channel", "")
    await api.act(request, "post", lambda room, person: oversight.post(room, person, text, channel))


async def _set_approvals(request: OperatorRequest) -> None:
    ticked = [action for action in oversight.ACTIONS if action in request.form]
    await api.act(
        request, "approvals", lambda room, person: oversight.require_approval(room, ticked, person)
    )


async def _decide(request: OperatorRequest) -> None:
    name, text = request.text("id"), request.form.get("text", "")

    def decide(room: Room, person: str) -> None:
        if not (row := row_with(room.db, ApprovalRow, room_id=room.id, id=name)):
            raise NotFound("This request is no longer on record.")
        cards.answer(request, room.tx, row.question_id, room.plain(text), person)

    await api.act(request, "decide", decide)
