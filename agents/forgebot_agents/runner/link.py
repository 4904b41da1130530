"""The runner's line to the gateway, which may be away for any length of time."""

import asyncio
import http.client
from collections.abc import AsyncIterator, Callable
from urllib.parse import urlsplit

import msgspec

from forgebot_agents.masking import Secrets
from forgebot_agents.processes import in_thread
from forgebot_agents.runner.outbox import Outbox
from forgebot_agents.wire import LONG_POLL_SECONDS, Command, Event, Launch

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
TIMEOUT_SECONDS = LONG_POLL_SECONDS + 20


class Revoked(Exception):
    pass


class UnreadOrder(msgspec.Struct):
    """A newer gateway may send a command that we do not know. It must not block the next."""

    number: int
    command: msgspec.Raw


class Link:
    def __init__(self, launch: Launch, secrets: Secrets, say: Callable[[str], None]) -> None:
        self._gateway = urlsplit(launch.gateway)
        self._token = launch.runner_token
        self._say = say
        self._outbox = Outbox(secrets)
        self._unsent = asyncio.Event()
        self.flushed = asyncio.Event()
        """Set while the gateway has stored every report."""
        self.present = asyncio.Event()
        """Set while the gateway answers."""
        self.present.set()

    def report(self, event: Event) -> None:
        self._outbox.add(event)
        self.flushed.clear()
        self._unsent.set()

    async def send_reports(self) -> None:
        """Runs until the session is revoked."""
        while await self._unsent.wait():
            while self._outbox:
                await self._persist("POST", "/runner/events", self._outbox.take())
            self._unsent.clear()
            self.flushed.set()

    async def commands(self) -> AsyncIterator[Command]:
        """Each command once, in order."""
        last = 0
        while True:
            before = last
            for order in await self._persist("GET", f"/runner/commands?after={last}"):
                if order.number != last + 1:
                    continue
                last = order.number
                try:
                    yield msgspec.json.decode(order.command, type=Command)
                except msgspec.DecodeError as error:
                    self._say(f"Ignoring a command that this runner does not know: {error}")
            if last == before:
                # A gateway that is shutting down may answer every poll at once.
                await asyncio.sleep(FIRST_PAUSE)

    async def _persist(
        self, method: str, path: str, body: bytes | None = None
    ) -> list[UnreadOrder]:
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

    def _request(self, method: str, path: str, body: bytes | None) -> list[UnreadOrder]:
        # http.client, unlike httpx, imports quickly and knows nothing of proxy variables.
        secure = self._gateway.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = connect(self._gateway.netloc, timeout=TIMEOUT_SECONDS)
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
        return [] if body else msgspec.json.decode(content, type=list[UnreadOrder])
