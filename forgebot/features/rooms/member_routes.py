"""The routes by which members reach a room: MCP, `forgebot-agent room`, the guard, and files."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct
from sqlmodel import Session
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from forgebot.features.rooms import attachments, attention, guide, keys, pushes, tools
from forgebot.features.rooms.arguments import Arguments
from forgebot.features.rooms.calls import Calls, ToolCaller
from forgebot.features.rooms.results import Json, RoomError
from forgebot.features.rooms.room import Room, RoomReader, any_exist
from forgebot.features.rooms.tables import AttachmentRow, MemberRow, RoomRow
from forgebot.gateway import Gateway
from forgebot.http.bodies import MIB, Budget, read_body, read_json
from forgebot.proxy.auth import calling_agent
from forgebot.store.database import Transaction

if TYPE_CHECKING:
    from forgebot.features.rooms.mcp_server import McpServer

LARGEST_REQUEST = 8 * MIB
_SESSION = "mcp-session-id"
_NO_DISCOVERY = {"code": -32601, "message": "Use initialize, so that the connection has a session."}


class _Edits(Struct):
    """The body of a guard's request: the paths that an agent is about to change."""

    paths: list[Annotated[str, Meta(max_length=4096)]]
    agent: Annotated[str, Meta(max_length=200)] = ""


class _Hook(Struct):
    """The body of a guard's question whether anything waits for its agent."""

    moment: attention.Moment
    agent: Annotated[str, Meta(max_length=200)] = ""


class _Endpoint:
    """Wraps an ASGI callable. Starlette hands the bare call only to what is not a function."""

    def __init__(self, answer: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._answer(scope, receive, send)


class MemberRoutes:
    """Serves members' requests on the public and on the internal listener."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._calls = gateway, Calls(gateway)
        self._server: McpServer | None = None
        self._budget = Budget(8 * LARGEST_REQUEST)

    def public(self) -> list[Route]:
        return [
            Route("/mcp", _Endpoint(self._mcp)),
            _by_secret("POST", "/v1/room/check", self._check),
            _by_secret("POST", "/v1/room/attention", self._attention),
            _by_secret("POST", "/v1/room/attachments", self._upload),
            _by_secret("GET", "/v1/room/attachments/{id}", self._download),
        ]

    def internal(self) -> list[Route]:
        return [
            Route("/mcp", _Endpoint(self._mcp_for_runs)),
            Route("/agent/room", self._help),
            Route("/agent/room/attachments/{id}", self._fetch),
            Route("/agent/room/{tool}", self._tool, methods=["POST"]),
        ]

    async def _mcp_for_runs(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        is_run = "authorization" in request.headers
        run_id = (await calling_agent(request)).session.run_id if is_run else None
        await self._mcp(scope, receive, send, run_id)

    async def _mcp(
        self, scope: Scope, receive: Receive, send: Send, run_id: str | None = None
    ) -> None:
        """Pass a request to the MCP server, giving a new outside client its key."""
        request, server = Request(scope, receive), await self._loaded()
        key = None if run_id else request.headers.get(_SESSION)
        if key is not None and not keys.is_a("member", key):
            raise HTTPException(404, "That MCP session is not from here. Initialize a new one.")
        if request.method == "DELETE" and key:
            await self._calls.hang_up(key)
            return await Response(status_code=204)(scope, receive, send)
        if not run_id and request.headers.get("mcp-method") == "server/discover":
            # The revision that begins so has no sessions, and calls carry no other sign of who
            # makes them. Clients then fall back to the handshake.
            refusal = JSONResponse({"jsonrpc": "2.0", "id": None, "error": _NO_DISCOVERY}, 400)
            return await refusal(scope, receive, send)
        with self._budget.share() as take:
            unread = [await read_body(request, LARGEST_REQUEST, take)]

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        async def with_key(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    (_SESSION.encode(), keys.new("member").encode()),
                ]
            await send(message)

        caller = ToolCaller(request.receive, run_id, key)
        return await server.answer(caller, scope, replay, send if run_id or key else with_key)

    async def _loaded(self) -> "McpServer":
        """Return the MCP server, importing it at the first request if rooms are in use."""
        if self._server is None:
            settings = self._gateway.settings
            is_wanted = any(table.room for table in (settings.runs, *settings.repos.values()))
            if not (is_wanted or await self._gateway.db.read(any_exist)):
                raise HTTPException(404, "There is no room. `forgebot room create NAME` makes one.")
            # The import takes a second, in which webhooks must still be answered.
            module = await asyncio.to_thread(importlib.import_module, f"{__package__}.mcp_server")
            self._server = module.McpServer(self._calls, LARGEST_REQUEST)
        return self._server

    # For `forgebot-agent room`

    async def _help(self, request: Request) -> Response:
        await calling_agent(request)
        lines = [guide.GUIDE]
        for name, tool in tools.TOOLS.items():
            schema = tools.schema(name)
            taken = [
                f"{key}{'' if key in schema.get('required', ()) else '?'}: "
                + "|".join(kind.get("enum") or [kind["type"]])
                for key, kind in schema["properties"].items()
                if key != "sessionId"
            ]
            lines.append(f"{name} {{{', '.join(taken)}}}\n    {tool.description}")
        return PlainTextResponse("\n\n".join(lines) + "\n")

    async def _tool(self, request: Request) -> Response:
        caller = await _run(request)
        given: Json = await read_json(request, dict, LARGEST_REQUEST)
        result = await self._calls.call(caller, request.path_params["tool"], given)
        if "json" in request.query_params:
            return JSONResponse(result.data)
        return PlainTextResponse(f"{result}\n")

    async def _fetch(self, request: Request) -> Response:
        tool = tools.Tool(Arguments, attachments.fetcher(request.path_params["id"]), "peek")
        return JSONResponse((await self._calls.use(await _run(request), tool, Arguments())).data)

    # For whoever holds a secret

    async def _check(self, request: Request, room_id: str) -> Response:
        """Tell a guard which of its paths other members hold."""
        given = await read_json(request, _Edits, LARGEST_REQUEST)

        def look(db: Session) -> tuple[RoomRow, list[pushes.Held]]:
            reader = RoomReader(self._gateway, db, db.get_one(RoomRow, room_id))
            return reader.row, pushes.held_by_others(reader, _outsider(reader, given.agent))

        row, held = await self._gateway.db.read(look)
        blocked = [
            {"path": path, "holder": claim.holder, "pattern": claim.pattern}
            for path, claim in await run_in_threadpool(pushes.blocked, given.paths, held)
        ]
        return JSONResponse({"room": row.name, "status": row.status, "blocked": blocked})

    async def _attention(self, request: Request, room_id: str) -> Response:
        """Tell a guard which mentions and hand-offs wait for its agent, who has then heard them."""
        given = await read_json(request, _Hook, LARGEST_REQUEST)

        def look(db: Session) -> tuple[MemberRow | None, tuple[list[str], int]]:
            reader = RoomReader(self._gateway, db, db.get_one(RoomRow, room_id))
            me = _outsider(reader, given.agent)
            return me, attention.news(reader, me, given.moment) if me else ([], 0)

        def mark_heard(tx: Transaction, member_id: str) -> None:
            member = Room(self._gateway, tx, room_id).member(member_id)
            member.heard_seq = max(member.heard_seq, last_shown)

        me, (lines, last_shown) = await self._gateway.db.read(look)
        if me and last_shown > me.heard_seq:
            await self._gateway.db.write(lambda tx: mark_heard(tx, me.id))
        return JSONResponse({"lines": lines})

    async def _upload(self, request: Request, room_id: str) -> Response:
        content = await read_body(request, attachments.LARGEST)

        def store(tx: Transaction) -> str:
            room = Room(self._gateway, tx, room_id)
            tools.need_active(room)
            return attachments.store(room, request.query_params.get("name", ""), content).id

        return JSONResponse({"id": await self._gateway.db.write(store)}, 201)

    async def _download(self, request: Request, room_id: str) -> Response:
        def look(db: Session) -> AttachmentRow:
            reader = RoomReader(self._gateway, db, db.get_one(RoomRow, room_id))
            return reader.find(AttachmentRow, request.path_params["id"], "attachment")

        return attachments.response(await self._gateway.db.read(look))


def _outsider(reader: RoomReader, name: str) -> MemberRow | None:
    """Find the outside agent of this name. A secret's holder cannot pass for a run."""
    member = reader.named(reader.line(name))
    return member if member and not member.thread_id else None


async def _run(request: Request) -> ToolCaller:
    return ToolCaller(request.receive, (await calling_agent(request)).session.run_id)


def _by_secret(
    method: str, path: str, handler: Callable[[Request, str], Awaitable[Response]]
) -> Route:
    """Make a route for whoever holds a room's secret. Its handler gets the room's id."""

    async def endpoint(request: Request) -> Response:
        given = request.headers.get("authorization", "").partition(" ")[2]
        gateway: Gateway = request.app.state.gateway
        try:
            secret = await gateway.db.read(lambda db: keys.secret_of(db, given))
            return await handler(request, secret.room_id)
        except RoomError as error:
            status = {"bad_session": 401, "not_found": 404}.get(error.code, 409)
            return JSONResponse({"error": error.problem, "next": error.next_step}, status)

    return Route(path, endpoint, methods=[method])
