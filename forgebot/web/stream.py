"""Serves `GET /v1/stream`: the new history entries of each thread in sight, as events."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from forgebot.http.operator_request import OperatorRequest, whole_number
from forgebot.reports import runs
from forgebot.store.database import StoreUnavailable

MOST_CLIENTS = 100
"""For the tokens. People have as many again, since anyone on a public forge can sign in."""
MOST_OF_ONE_PERSON = 20
BATCH = 200
HEARTBEAT_SECONDS = 15
REST_SECONDS = 0.1
"""The pause between reads, so that a busy gateway's commits do not each cost one per client."""


class Streams:
    """Opens event streams, and limits how many are open at once."""

    def __init__(self) -> None:
        self._clients: Counter[str] = Counter()

    async def open(self, request: OperatorRequest) -> Response:
        """Stream the history entries after the one that the client last saw."""
        latest = await request.gateway.db.read(runs.latest_seq)
        given = request.raw.headers.get("last-event-id") or request.text("after") or str(latest)
        # After a restore, a client may be ahead of the database.
        after = min(whole_number("after", given, 0, 2**63 - 1), latest)
        return self.serve(request, _events(request, after))

    def serve(self, request: OperatorRequest, events: AsyncGenerator[str, None]) -> Response:
        """Respond with `events` as a stream, or refuse if too many streams are open."""
        if request.raw.method == "HEAD":
            return Response(media_type=_Stream.media_type)
        limits = {"tokens": MOST_CLIENTS}
        if request.visitor and (person := request.visitor.person):
            own = f"{person.forge}:{person.standing.account.id}"
            limits = {own: MOST_OF_ONE_PERSON, "people": MOST_CLIENTS}
        for group, most in limits.items():
            if self._clients[group] >= most:
                text = f"{most} streams are open, which is the limit."
                raise HTTPException(429, text, {"Retry-After": "30"})
        places = Counter(limits.keys())
        self._clients += places
        return _Stream(events, partial(self._leave, places))

    def _leave(self, places: Counter[str]) -> None:
        self._clients -= places


class _Stream(StreamingResponse):
    """An event stream that calls `on_end` however it ends."""

    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[str, None], on_end: Callable[[], None]) -> None:
        # Without this header, nginx holds events back.
        super().__init__(events, headers={"X-Accel-Buffering": "no"})
        self._events, self._on_end = events, on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with aclosing(self._events):
                await super().__call__(scope, receive, send)
        finally:
            self._on_end()


async def _events(request: OperatorRequest, after: int) -> AsyncGenerator[str, None]:
    gateway = request.gateway
    assert request.visitor
    with gateway.db.listen("moments") as changed, suppress(StoreUnavailable):
        yield ": connected\n\n"
        while not gateway.closing:
            changed.clear()
            # Read first, so that the visitor's rights cover the repositories of all up to here.
            latest = await gateway.db.read(runs.latest_seq)
            if (sight := await request.access.sight_now(request.visitor)) is None:
                return
            news = await gateway.db.read(
                partial(runs.entries_after, gateway=gateway, after=after, limit=BATCH, sight=sight)
            )
            after = max(news[-1]["seq"] if news else after, latest if len(news) < BATCH else 0)
            if news:
                yield "".join(f"id: {each['seq']}\ndata: {json.dumps(each)}\n\n" for each in news)
            if len(news) < BATCH and not gateway.closing:
                await asyncio.sleep(REST_SECONDS)
                try:
                    await asyncio.wait_for(changed.wait(), HEARTBEAT_SECONDS)
                except TimeoutError:
                    yield ": still here\n\n"
