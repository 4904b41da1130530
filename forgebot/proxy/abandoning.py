"""Ends requests that wait for the forge once nobody wants them, or the gateway has to stop."""

import asyncio
import time

import structlog
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forgebot.gateway import Gateway

log = structlog.get_logger()

LOOK_SECONDS = 1
SILENT_FETCH_SECONDS = 2
"""At a stop, a fetch that has been silent for this long is ended. It is safe to repeat."""
LAST_SECONDS = 15
"""At a stop, any other request has this long. It ends before the listener's own limit."""


def abandoning(app: ASGIApp, gateway: Gateway) -> ASGIApp:
    """Wrap the internal listener's application."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/runner/"):
            await app(scope, receive, send)
        else:
            await _Exchange(gateway, scope, receive, send).run(app)

    return answer


class _Exchange:
    """One request, watched for signs of life."""

    def __init__(self, gateway: Gateway, scope: Scope, receive: Receive, send: Send) -> None:
        self._gateway, self._scope, self._receive, self._send = gateway, scope, receive, send
        self._is_fetch = scope["path"].endswith(("/info/refs", "/git-upload-pack"))
        self._has_body = scope["method"] == "GET"
        self._has_answered = False
        self._moved_at = time.monotonic()

    async def run(self, app: ASGIApp) -> None:
        try:
            async with asyncio.timeout(None) as limit:
                watching = asyncio.create_task(self._watch(limit))
                try:
                    await app(self._scope, self._receiving, self._sending)
                finally:
                    watching.cancel()
        except TimeoutError:
            if not limit.expired():
                raise
            log.warning("request abandoned", path=self._scope["path"])
            if not self._has_answered:
                refusal = PlainTextResponse("The gateway is stopping. Try again.\n", 503)
                await refusal(self._scope, self._receive, self._send)

    async def _watch(self, limit: asyncio.Timeout) -> None:
        seconds_left = LAST_SECONDS
        while seconds_left > 0 and not (self._is_fetch and await self._is_futile()):
            await asyncio.sleep(LOOK_SECONDS)
            seconds_left -= LOOK_SECONDS * self._gateway.closing
        limit.reschedule(asyncio.get_running_loop().time())

    async def _is_futile(self) -> bool:
        if time.monotonic() - self._moved_at < SILENT_FETCH_SECONDS:
            return False
        # Asking any sooner would take a piece of the body away.
        is_gone = self._has_body and await Request(self._scope, self._receive).is_disconnected()
        return is_gone or self._gateway.closing

    async def _receiving(self) -> Message:
        message = await self._receive()
        self._has_body, self._moved_at = not message.get("more_body"), time.monotonic()
        return message

    async def _sending(self, message: Message) -> None:
        self._has_answered, self._moved_at = True, time.monotonic()
        await self._send(message)
