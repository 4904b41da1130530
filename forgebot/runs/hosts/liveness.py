"""Gives a host up when no gateway has reached it for `lost_after_minutes`."""

import time

import structlog
from sqlmodel import col, select

from forgebot.gateway import Gateway
from forgebot.model.inputs import SessionEnded
from forgebot.runs import inbox
from forgebot.runs.hosts import capacity
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.host_tables import host_row
from forgebot.store.tables import SessionRow

log = structlog.get_logger()

LONGEST_PAUSE_SECONDS = 10


class HostLiveness:
    """Tracks how long one host has gone unreached, and marks it as silent and then as lost.

    Time counts only while this gateway is running and has the database.
    """

    def __init__(self, gateway: Gateway, name: str) -> None:
        self._db, self._name, self._host = gateway.db, name, gateway.hosts[name]
        self._plugins = gateway.plugins
        self._patience = self._host.settings.lost_after_minutes * 60
        self._pause = min(self._patience / 6, LONGEST_PAUSE_SECONDS)
        self._is_alone = gateway.has_lone_bridge
        """A lone bridge on this machine is never given up: its sessions end when it does."""
        self._seen_at: float | None = None
        self._unseen = 0.0
        self._marked_at: float | None = None

    async def check(self) -> float | None:
        """Update the host's row, and return when to check again."""
        if self._is_alone and not self._host.is_linked:
            return None
        try:
            self._seen_at, self._unseen, self._marked_at = await self._db.write(self._mark)
        except StoreUnavailable:
            # The engine's own backoff could be long enough for another gateway to give the host up.
            self._marked_at = None
        return None if self._is_alone else time.time() + self._pause

    def _mark(self, tx: Transaction) -> tuple[float | None, float, float]:
        """Update the host's row, and return the values to remember if that commits."""
        tx.add(row := host_row(tx, self._name))
        before = row.absence
        if self._host.is_linked:
            row.seen_at, row.absence = time.time(), ""
        now = time.monotonic()
        # In a longer gap, the gateways that reach the host may have been unable to say so.
        watched = 0 if self._marked_at is None else min(now - self._marked_at, 2 * self._pause)
        unseen = self._unseen + watched if row.seen_at == self._seen_at else 0
        if unseen >= self._patience:
            row.absence = "lost"
        elif unseen >= 2.5 * self._pause:  # Another gateway would have answered for it by now.
            row.absence = row.absence or "silent"
        if row.absence == "lost":
            self._give_up(tx)
        if row.absence != before:
            log.warning(f"host is {row.absence or 'back'}", host=self._name)
            if "lost" in (row.absence, before):
                self._tell(tx, is_lost=row.absence == "lost")
            for session in self._sessions(tx):
                inbox.mark_due(tx, session.thread_id)
            capacity.wake_all_queued(tx)
            capacity.wake_all_queued(tx, "waiting")
        return row.seen_at, unseen, now

    def _tell(self, tx: Transaction, *, is_lost: bool) -> None:
        for plugin in self._plugins:
            plugin.host_changed(tx, self._name, is_lost=is_lost)

    def _give_up(self, tx: Transaction) -> None:
        """End the host's sessions. Their agents may be alive, so their tokens are revoked first."""
        detail = f"The host {self._name} was lost."
        for session in self._sessions(tx):
            if session.tokens_valid:
                session.tokens_valid = False
                tx.announce(f"session:{session.id}")
                news = SessionEnded(session=session.id, detail=detail, with_bridge=True)
                inbox.append(tx, session.thread_id, news)

    def _sessions(self, tx: Transaction) -> list[SessionRow]:
        held = select(SessionRow).where(SessionRow.host == self._name, col(SessionRow.slot) >= 0)
        return list(tx.exec(held))
