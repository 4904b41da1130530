"""Serves `/healthz` and `/readyz`. They need no token, so they give no detail and cost little."""

import asyncio
import time

import structlog
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from forgebot.gateway import Gateway
from forgebot.store import flags
from forgebot.store.database import StoreUnavailable

log = structlog.get_logger()

FRESH_SECONDS = 1


async def alive(request: Request) -> Response:
    return PlainTextResponse("ok")


def _not_ready() -> Response:
    return PlainTextResponse("not ready", 503)


class Readiness:
    """Answers readiness probes, checking the database at most once a second."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._asking = asyncio.Lock()
        self._is_sound, self._fresh_until = True, 0.0

    async def answer(self, request: Request) -> Response:
        """Report ready if the database is whole and takes writes, and a host can be reached."""
        has_bridge = any(not host.trouble for host in self._gateway.hosts.values())
        return await self.for_balancer(request) if has_bridge else _not_ready()

    async def for_balancer(self, request: Request) -> Response:
        """Report ready if the database is whole and takes writes. Requests queue with no host."""
        if await self._has_database() and not self._gateway.closing:
            return PlainTextResponse("ok")
        return _not_ready()

    async def _has_database(self) -> bool:
        async with self._asking:
            if time.monotonic() >= self._fresh_until:
                if (fault := await self._find_fault()) and self._is_sound:
                    log.error("database unavailable", error=fault)
                self._is_sound = fault is None
                self._fresh_until = time.monotonic() + FRESH_SECONDS
        return self._is_sound

    async def _find_fault(self) -> str | None:
        try:
            if fault := await self._gateway.soundness.fault():
                return fault
            # As a writer, since a database that another program has locked still reads.
            await self._gateway.db.write(flags.is_paused)
        except StoreUnavailable as error:
            return str(error)
        return None
