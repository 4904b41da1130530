"""Stores webhooks before they are answered."""

import asyncio
import time
from functools import partial
from typing import Any

from sqlmodel import insert

from forgebot.forges.model import Webhook
from forgebot.store.database import Database, Transaction
from forgebot.store.tables import InboundEventRow

_INSERT = insert(InboundEventRow)
BURST = 8
"""How many webhooks must wait for one commit before that counts as a burst."""
GIVE_WAY_SECONDS = 0.25


class Recorder:
    """Stores incoming webhooks in batches, so that a burst costs few disk syncs."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.refused_at: dict[str, float] = {}
        """When each forge's last badly signed webhook came. Anyone can send one, so no row says."""
        self._waiting: list[tuple[dict[str, Any], asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._last_burst = float("-inf")

    async def store(self, forge: str, webhook: Webhook) -> None:
        """Store a webhook, and return once it is committed."""
        row = {"forge": forge, "kind": webhook.kind, "payload": webhook.payload}
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append((row | {"received_at": time.time(), "due_at": 0}, stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        await stored

    @property
    def is_busy(self) -> bool:
        """Whether a burst of webhooks is arriving."""
        return time.monotonic() - self._last_burst < GIVE_WAY_SECONDS

    async def give_way(self) -> None:
        """Pause briefly during a burst, so that storing webhooks goes ahead of reading them.

        A forge waits seconds for its answer and does not ask again, whereas what is stored keeps.
        """
        if self.is_busy:
            await asyncio.sleep(GIVE_WAY_SECONDS)

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            if len(batch) >= BURST:
                self._last_burst = time.monotonic()
            failure = None
            try:
                await self._db.write(partial(_insert, rows=[row for row, _ in batch]))
            except Exception as error:
                failure = error
            for _, stored in batch:
                if not stored.done():
                    stored.set_exception(failure) if failure else stored.set_result(None)


def _insert(tx: Transaction, rows: list[dict[str, Any]]) -> None:
    tx.connection().execute(_INSERT, rows)
    for forge in {row["forge"] for row in rows}:
        wake_reader(tx, forge)


def news_of(forge: str) -> str:
    """Name the topic on which a reader that is at work hears of a forge's new events."""
    return f"deliveries:{forge}"


def wake_reader(tx: Transaction, forge: str) -> None:
    """Have a forge's new events read, whether or not its reader is at work already."""
    tx.wake(f"deliveries:{forge}")
    tx.announce(news_of(forge))
