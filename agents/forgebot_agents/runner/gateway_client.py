"""Sends the runner's reports to the gateway and fetches its commands.

The gateway may be away for any length of time, so every request is repeated until it succeeds.
"""

import asyncio
import http.client
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from forgebot_agents import wire
from forgebot_agents.connections import connection_to
from forgebot_agents.masking import Secrets
from forgebot_agents.processes import in_thread
from forgebot_agents.runner.text import shorten

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
TIMEOUT_SECONDS = wire.LONG_POLL_SECONDS + 20
Amount = TypeVar("Amount", int, float)

# JSON spends at most six bytes on a character, so any one report fits into a request.
TEXT_LIMITS = {
    "answer": wire.MAX_ANSWER_CHARACTERS,
    "text": wire.MAX_ANSWER_CHARACTERS,
    "account": 12_000,
    "detail": 8_000,
    "remark": 8_000,
    "notice": 4_000,
}


def _add(first: Amount | None, second: Amount | None) -> Amount | None:
    return first if second is None else second + (first or 0)


def add_usage(first: wire.Usage, second: wire.Usage) -> wire.Usage:
    """Add two amounts of usage. A figure stays unknown only if both lack it."""
    return wire.Usage(
        input_tokens=_add(first.input_tokens, second.input_tokens),
        output_tokens=_add(first.output_tokens, second.output_tokens),
        cost_usd=_add(first.cost_usd, second.cost_usd),
    )


class ReportQueue:
    """Reports that the gateway has not stored yet: masked, shortened, numbered and in order."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._waiting: deque[wire.Event] = deque()
        self._numbered = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, event: wire.Event) -> None:
        """Queue an event. Consecutive usage reports of one attempt are merged.

        Those that name a model stay apart, since a request's size can change its price.
        A diff replaces those that wait, or an outage would pile them up.
        """
        if isinstance(event, wire.Changed) and not event.detail:
            self._waiting = deque(e for e in self._waiting if not isinstance(e, wire.Changed))
        last = self._waiting[-1] if self._waiting else None
        if (
            isinstance(event, wire.Spent)
            and isinstance(last, wire.Spent)
            and event.attempt == last.attempt
            and not (event.usage.model or last.usage.model)
        ):
            self._waiting[-1] = replace(last, usage=add_usage(last.usage, event.usage))
            return
        texts = {
            field: shorten(self._secrets.mask(getattr(event, field)), limit)
            for field, limit in TEXT_LIMITS.items()
            if hasattr(event, field)
        }
        self._waiting.append(replace(event, **texts))

    def take(self) -> bytes:
        """Remove a batch and return it as a request's body, to be sent until it is stored."""
        batch: list[bytes] = []
        size = len(b"[")
        while self._waiting and len(batch) < wire.MAX_REPORTS:
            report = msgspec.json.encode(wire.Report(self._numbered + 1, self._waiting[0]))
            size += len(report) + len(b",")
            if batch and size > wire.MAX_REPORT_BYTES:
                break
            batch.append(report)
            self._waiting.popleft()
            self._numbered += 1
        return b"[" + b",".join(batch) + b"]"


class Revoked(Exception):
    """The gateway no longer accepts this session's token."""


class RawOrder(msgspec.Struct):
    """An `Order` whose command is not decoded yet.

    A newer gateway may send a command that we do not know, and it must not block the next.
    """

    number: int
    command: msgspec.Raw


class GatewayClient:
    """The runner's connection to the gateway. `say` tells the transcript of outages."""

    def __init__(self, launch: wire.Launch, secrets: Secrets, say: Callable[[str], None]) -> None:
        self._gateway = urlsplit(launch.gateway)
        self._token = launch.runner_token
        self._say = say
        self._queue = ReportQueue(secrets)
        self._unsent = asyncio.Event()
        self.flushed = asyncio.Event()
        """Set while the gateway has stored every report."""
        self.has_unsent_login = False
        self.present = asyncio.Event()
        """Set while the gateway answers."""
        self.present.set()

    def report(self, event: wire.Event) -> None:
        """Queue an event for `send_reports`."""
        self._queue.add(event)
        self.has_unsent_login |= isinstance(event, wire.SignedIn)
        self.flushed.clear()
        self._unsent.set()

    async def send_reports(self) -> None:
        """Send queued reports as they come, until the session is revoked."""
        while await self._unsent.wait():
            while self._queue:
                await self._with_retries("POST", "/runner/events", self._queue.take())
            self._unsent.clear()
            self.has_unsent_login = False
            self.flushed.set()

    async def commands(self) -> AsyncIterator[wire.Command]:
        """Yield each of the gateway's commands once, in order."""
        last = 0
        while True:
            before = last
            for order in await self._with_retries("GET", f"/runner/commands?after={last}"):
                if order.number != last + 1:
                    continue
                last = order.number
                try:
                    yield msgspec.json.decode(order.command, type=wire.Command)
                except msgspec.DecodeError as error:
                    self._say(f"Ignoring a command that this runner does not know: {error}")
            if last == before:
                # A gateway that is shutting down may answer every poll at once.
                await asyncio.sleep(FIRST_PAUSE)

    async def _with_retries(
        self, method: str, path: str, body: bytes | None = None
    ) -> list[RawOrder]:
        pause = FIRST_PAUSE
        while True:
            try:
                orders = await in_thread(lambda: self._request(method, path, body))
            except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
                if self.present.is_set():
                    self._say(f"The gateway is away ({error}). Work goes on; reports will wait.")
                self.present.clear()
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE)
            else:
                if not self.present.is_set():
                    self._say("The gateway is back.")
                self.present.set()
                return orders

    def _request(self, method: str, path: str, body: bytes | None) -> list[RawOrder]:
        connection = connection_to(self._gateway, TIMEOUT_SECONDS)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            connection.request(method, self._gateway.path.rstrip("/") + path, body, headers)
            with connection.getresponse() as response:
                status, content = response.status, response.read()
        finally:
            connection.close()
        if status == http.HTTPStatus.UNAUTHORIZED:
            raise Revoked
        if not 200 <= status < 300:
            raise http.client.HTTPException(f"it answered {status}")
        return [] if body else msgspec.json.decode(content, type=list[RawOrder])
