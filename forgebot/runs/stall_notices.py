"""Stores which repositories are slow, so that every gateway lists them among the problems."""

import time

import msgspec
import structlog
from sqlmodel import Session, col, select

from forgebot.gateway import Gateway
from forgebot.runs import slow_forge
from forgebot.store.database import Transaction
from forgebot.store.tables import FlagRow

log = structlog.get_logger()

LOOK_SECONDS = 3
STALE_SECONDS = 15
"""A notice that nobody renews for this long was left by a gateway that has stopped."""
_NAME_START = "slow/"
_ALL = select(FlagRow).where(col(FlagRow.name).startswith(_NAME_START))


class Notice(msgspec.Struct):
    """A repository's oldest request that the forge has not answered."""

    forge: str
    repo_id: str
    request: str
    since: float
    seen_at: float

    @property
    def is_current(self) -> bool:
        return abs(time.time() - self.seen_at) < STALE_SECONDS


def current(db: Session) -> list[Notice]:
    return [notice for row in db.exec(_ALL) if (notice := _notice_in(row)).is_current]


def _notice_in(row: FlagRow) -> Notice:
    return msgspec.json.decode(row.value, type=Notice)


class Publisher:
    """Keeps this gateway's notices up to date. It writes nothing while no repository is slow."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._published: set[str] = set()

    async def publish(self, _: str) -> float:
        await slow_forge.make_room(self._gateway)
        now, mask = time.time(), self._gateway.mask
        notices = {
            f"{_NAME_START}{forge}/{repo_id}": Notice(
                forge, repo_id, mask(wait.request), now - wait.seconds, now
            )
            for (forge, repo_id), wait in self._gateway.stalls.slow().items()
        }

        def store(tx: Transaction) -> None:
            for row in tx.exec(_ALL).all():
                is_over = row.name in self._published or not _notice_in(row).is_current
                if is_over and row.name not in notices:
                    tx.delete(row)
            for name, notice in notices.items():
                tx.merge(FlagRow(name=name, value=msgspec.json.encode(notice).decode()))

        if notices or self._published:
            await self._gateway.db.write(store)
        for name in notices.keys() - self._published:
            log.warning("repository is slow", forge=notices[name].forge, at=notices[name].request)
        self._published = set(notices)
        return time.time() + LOOK_SECONDS
