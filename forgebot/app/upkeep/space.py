"""Watches free disk space. Below the configured floor, runs wait and say why."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog
from sqlmodel import Session, col, select

from forgebot.config.hosts import HostSettings
from forgebot.gateway import Gateway
from forgebot.runs.hosts import capacity, chores
from forgebot.store.tables import FlagRow, ThreadRow

log = structlog.get_logger()

GB = 10**9
LOOK_SECONDS = 30
LOOK_SECONDS_WHEN_SHORT = 2
ASK_SECONDS = 300


class Disk(msgspec.Struct, frozen=True):
    """The disk that holds a host's workspaces, as its agent account last saw it."""

    top: str
    device: int
    free: int


def remember(tx: Session, host: str, disk: Disk) -> None:
    tx.merge(FlagRow(name=f"disk:{host}", value=msgspec.json.encode(disk).decode()))


def _recall(db: Session, host: str) -> Disk | None:
    row = db.get(FlagRow, f"disk:{host}")
    return msgspec.json.decode(row.value, type=Disk) if row else None


def _free_now(host: HostSettings, disk: Disk | None) -> int | None:
    """Measure the free bytes on a host's disk, or return None unless this account can see it.

    A remote host never counts, since its disk may have the same device number as ours.
    """
    with suppress(OSError):
        if disk and not host.url and Path(disk.top).stat().st_dev == disk.device:
            return shutil.disk_usage(disk.top).free
    return None


def shortage(floor_gb: float, free_for_data: int, free_for_workspaces: int | None) -> str | None:
    """Say which disk is too full, or return None.

    The text has no changing figure, since each change edits the waiting threads' comments.
    """
    for free, what in ((free_for_data, "the gateway's data"), (free_for_workspaces, "workspaces")):
        if free is not None and free < floor_gb * GB:
            return (
                f"The disk for {what} has less than {floor_gb:g} GB free; "
                "it starts when there is room."
            )
    return None


class DiskWatcher:
    """Watches the free space for one host.

    A session on the host finds its disk once, and measures it again only if we cannot see it.
    """

    def __init__(self, gateway: Gateway, name: str) -> None:
        self._gateway, self._name, self._host = gateway, name, gateway.hosts[name]
        self._asked_at = time.time()

    async def enforce(self) -> Disk | None:
        """Hold or release the host's runs by what is known without starting a session."""
        settings = self._gateway.settings
        disk = await self._gateway.db.read(lambda db: _recall(db, self._name))
        if (free := _free_now(self._host.settings, disk)) is None and disk:
            free = disk.free
        own = shutil.disk_usage(settings.server.data_dir).free
        reason = shortage(settings.upkeep.min_free_gb, own, free)
        if reason != self._host.shortage:
            self._host.shortage = reason
            log.warning("disk is low" if reason else "disk has room", host=self._name)
            await self._gateway.db.write(capacity.wake_all_queued)
        return disk

    async def watch(self, now: float) -> float:
        """Check the free space, on the host if need be, and return when to check again."""
        is_unseen = _free_now(self._host.settings, await self.enforce()) is None
        if is_unseen and await self._is_worth_asking(now):
            self._asked_at = now
            try:
                disk = await chores.run(self._host.settings, "measure", Disk)
            except chores.ChoreFailed as error:
                log.warning("disk not measured", host=self._name, error=str(error))
            else:
                await self._gateway.db.write(lambda tx: remember(tx, self._name, disk))
                await self.enforce()
        return now + (LOOK_SECONDS_WHEN_SHORT if self._host.shortage else LOOK_SECONDS)

    async def _is_worth_asking(self, now: float) -> bool:
        """Tell whether the last measurement is old and threads have been active since."""
        if now < self._asked_at + ASK_SECONDS or self._host.trouble:
            return False
        is_lately_used = col(ThreadRow.updated_at) >= self._asked_at
        is_unfinished = col(ThreadRow.status).in_(("queued", "running"))
        busy = select(ThreadRow.id).where(is_lately_used | is_unfinished).limit(1)
        return bool(await self._gateway.db.read(lambda db: db.exec(busy).first()))
