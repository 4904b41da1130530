"""The operator's API for rooms, under `/v1/rooms`."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import structlog
from msgspec import Struct
from sqlmodel import Session, col, func, select
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.errors import Conflict, ForgeError, NotFound
from forgebot.features.rooms import messages, oversight, snapshot, views
from forgebot.features.rooms.results import Json, brief
from forgebot.features.rooms.room import Room, RoomReader
from forgebot.features.rooms.tables import ApprovalRow, MemberRow, RoomMessageRow, RoomRow
from forgebot.gateway import Gateway
from forgebot.http.bodies import MIB, read_json
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Page
from forgebot.reports.sight import Sight
from forgebot.store.database import Transaction
from forgebot.store.tables import RepoRow
from forgebot.web import api

log = structlog.get_logger()

T = TypeVar("T")
MESSAGES = 50
ON_THE_ROOM = {"pause": oversight.pause, "resume": oversight.resume, "close": oversight.close}
ON_A_MEMBER: dict[str, Callable[[Room, str, str], None]] = {
    "mute": partial(oversight.set_muted, True),
    "unmute": partial(oversight.set_muted, False),
    "remove": oversight.remove,
}


class _New(Struct, forbid_unknown_fields=True):
    """The body of a request to create a room."""

    name: str
    repo: str | None = None
    approvals: list[str] = []


class _Message(Struct, forbid_unknown_fields=True):
    """The body of a request to post as the overseer."""

    text: str
    channel: str = ""
    importance: Literal["info", "advisory", "steering", "interrupt"] = "info"


class _Approvals(Struct, forbid_unknown_fields=True):
    """The body of a request to set the actions that need approval."""

    approvals: list[str]


def routes() -> list[Route]:
    one = "/v1/rooms/{room}"
    return [
        api.route("GET", "/v1/rooms", _list, for_people=True),
        api.route("POST", "/v1/rooms", _create),
        api.route("GET", one, _show, for_people=True),
        api.route("POST", f"{one}/messages", _post),
        api.route("POST", f"{one}/approvals", _set_approvals),
        api.route("POST", f"{one}/secrets", _invite),
        api.route("DELETE", f"{one}/secrets", _revoke),
        api.route("DELETE", f"{one}/secrets/{{secret}}", _revoke),
        *(api.route("POST", f"{one}/{verb}", partial(_direct, verb)) for verb in ON_THE_ROOM),
        *(api.route("POST", f"{one}/{verb}", partial(_direct, verb)) for verb in ON_A_MEMBER),
    ]


async def act(request: OperatorRequest, action: str, change: Callable[[Room, str], T]) -> T:
    """Apply `change` to the request's room in one transaction, and log it as `action`."""
    name, person = request.text("room"), request.person()

    def store(tx: Transaction) -> T:
        room = Room(request.gateway, tx, oversight.find(tx, name).id)
        if room.row.status == "closed" and action != "revoke":
            raise Conflict(f"The room {room.row.name} is closed. Create another.")
        return change(room, person)

    done = await _write(request, store)
    log.info("operator", action=f"room {action}", person=person, room=name)
    return done


async def _write(request: OperatorRequest, change: Callable[[Transaction], T]) -> T:
    try:
        return await request.write(change)
    except oversight.Invalid as error:
        raise HTTPException(400, str(error)) from None


async def direct(request: OperatorRequest, verb: str) -> Json:
    """Carry out a verb of `ON_THE_ROOM` or `ON_A_MEMBER`, and return the room's heading."""
    member = request.text("member")

    def change(room: Room, person: str) -> Json:
        if verb in ON_THE_ROOM:
            ON_THE_ROOM[verb](room, person)
        else:
            ON_A_MEMBER[verb](room, member, person)
        return snapshot.heading(room.row)

    return await act(request, verb, change)


def listing(db: Session, page: Page, sight: Sight) -> Json:
    order = col(RoomRow.open_name).is_(None), col(RoomRow.name), col(RoomRow.id)
    rows, next_page = page.of(db, oversight.seen(sight).order_by(*order))
    here = select(MemberRow.room_id, func.count()).where(MemberRow.status == "here")
    counts = dict(db.exec(here.group_by(MemberRow.room_id)).all())
    pending = select(ApprovalRow.room_id, func.count()).where(
        col(ApprovalRow.room_id).in_([row.id for row in rows]), ApprovalRow.status == "pending"
    )
    waiting = dict(db.exec(pending.group_by(ApprovalRow.room_id)).all())
    found = [
        snapshot.heading(row)
        | {"members": counts.get(row.id, 0), "pending_approvals": waiting.get(row.id, 0)}
        for row in rows
    ]
    return {"rooms": found, "next_page": next_page}


def report(reader: RoomReader, request: OperatorRequest) -> Json:
    """Report a whole room, with the messages that the request's `before` and `channel` choose."""
    filters = [RoomMessageRow.seq < request.number("before", 2**31 - 1, most=2**31 - 1)]
    if channel := request.text("channel"):
        filters.append(RoomMessageRow.channel == channel)
    found = views.latest(reader, MESSAGES + 1, *filters)
    return snapshot.whole(reader) | {
        "messages": [views.message(row) for row in found[-MESSAGES:]],
        "hasEarlier": len(found) > MESSAGES,
        "secrets": oversight.secrets(reader) if request.sight.is_everything else [],
    }


async def _list(request: OperatorRequest) -> Response:
    page = request.page(api.PAGE)
    return JSONResponse(await request.gateway.db.read(lambda db: listing(db, page, request.sight)))


async def _show(request: OperatorRequest) -> Response:
    gateway, name = request.gateway, request.text("room")

    def look(db: Session) -> Json:
        return report(RoomReader(gateway, db, oversight.find(db, name, request.sight)), request)

    return JSONResponse(await gateway.db.read(look))


async def _create(request: OperatorRequest) -> Response:
    gateway, given = request.gateway, await read_json(request.raw, _New, MIB)
    person, repo_key = request.person(), given.repo and await _repo(gateway, given.repo)

    def store(tx: Transaction) -> Json:
        repo = tx.get_one(RepoRow, repo_key) if repo_key else None
        room = oversight.create(gateway, tx, given.name, repo)
        if given.approvals:
            oversight.require_approval(room, given.approvals, person)
        return oversight.invite(room, "")

    made = await _write(request, store)
    log.info("operator", action="room create", person=person, room=made["name"])
    return JSONResponse(made, 201)


async def _repo(gateway: Gateway, given: str) -> tuple[str, str]:
    """Find the allowed repository that an operator names, as its forge and its id."""
    given = given.strip().lower().rstrip("/").removesuffix(".git")
    for name, table in gateway.settings.forges.items():
        given = given.replace(f"{table.url.lower()}/", f"{name}:")
    forge, _, name = given.rpartition(":")
    forge = forge or (next(iter(gateway.forges)) if len(gateway.forges) == 1 else "")
    if forge not in gateway.forges or "/" not in name or {"", ".", ".."} & set(name.split("/")):
        known = ", ".join(gateway.forges)
        raise HTTPException(400, f"Give the repository as FORGE:OWNER/NAME. The forges: {known}.")
    try:
        repo = await gateway.forges[forge].find_repo(name)
        refusal = repo and await gateway.gates[forge].repo_refusal(repo)
    except ForgeError as error:
        raise HTTPException(502, gateway.mask(f"The forge cannot be asked: {error}")) from None
    if repo is None:
        raise NotFound(f"The bot sees no repository called {brief(name)} on {forge}.")
    if refusal:
        raise Conflict(f"{repo.name} can have no room: {refusal}.")
    return forge, repo.id


async def _direct(verb: str, request: OperatorRequest) -> Response:
    return JSONResponse(await direct(request, verb))


async def _post(request: OperatorRequest) -> Response:
    given = await read_json(request.raw, _Message, MIB)

    def post(room: Room, person: str) -> Json:
        seq = oversight.post(room, person, given.text, given.channel, given.importance)
        unmatched = messages.unmatched(given.text, [each.name for each in room.members()])
        return {"seq": seq} | ({"unmatched": unmatched} if unmatched else {})

    return JSONResponse(await act(request, "post", post), 201)


async def _set_approvals(request: OperatorRequest) -> Response:
    given = await read_json(request.raw, _Approvals, MIB)

    def change(room: Room, person: str) -> list[str]:
        oversight.require_approval(room, given.approvals, person)
        return room.needs_approval

    return JSONResponse({"approvals": await act(request, "approvals", change)})


async def _invite(request: OperatorRequest) -> Response:
    label = request.text("label")
    made = await act(request, "invite", lambda room, _: oversight.invite(room, label))
    return JSONResponse(made, 201)


async def revoke(request: OperatorRequest) -> int:
    name = request.text("secret")
    return await act(request, "revoke", lambda room, person: oversight.revoke(room, name, person))


async def _revoke(request: OperatorRequest) -> Response:
    return JSONResponse({"revoked": await revoke(request)})
