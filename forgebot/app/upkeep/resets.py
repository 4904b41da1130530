"""Has hosts delete a thread's workspace as soon as `/reset` has forgotten it.

That takes no slot and heeds no floor of free space, since it is how people make room.
"""

import time
from collections.abc import Sequence

import msgspec
import structlog
from sqlmodel import Session, col, delete, select

from forgebot.app.upkeep import space, workspaces
from forgebot.engine.jobs import JobKind
from forgebot.gateway import GatewayPlugin
from forgebot.model import effects as fx
from forgebot.runs.hosts import chores
from forgebot.store.database import Transaction
from forgebot.store.tables import FlagRow, ThreadRow

log = structlog.get_logger()

KIND = "discard"
"""The kind of job. Its key, `discard:HOST/THREAD`, is also the name of the flag that owes it."""
BUSY_SECONDS = 3


class _Answer(msgspec.Struct):
    is_busy: bool
    trouble: str
    disk: space.Disk


class Resets(GatewayPlugin):
    """Remembers each deletion that is owed, and repeats it until its host has answered."""

    def jobs(self) -> Sequence[JobKind]:
        return [JobKind(KIND, None if self.gateway.dry_run else self._discard, due=self._owed)]

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]) -> None:
        for effect in effects:
            if isinstance(effect, fx.DiscardWorkspace):
                key = f"{KIND}:{effect.host}/{thread.id}"
                tx.merge(FlagRow(name=key, value=str(effect.generation)))
                tx.wake(key)

    def _owed(self, db: Session, until: float) -> list[tuple[str, float]]:
        keys = db.exec(select(FlagRow.name).where(col(FlagRow.name).startswith(f"{KIND}:")))
        return [(key.partition(":")[2], until) for key in keys]

    async def _discard(self, name: str) -> float | None:
        gateway, key = self.gateway, f"{KIND}:{name}"
        host_name, _, thread_id = name.partition("/")

        def look(db: Session) -> tuple[FlagRow | None, workspaces.Spot]:
            thread = db.get_one(ThreadRow, thread_id)
            return db.get(FlagRow, key), workspaces.describe(gateway, db, thread)

        owed, spot = await gateway.db.read(look)
        if not owed:
            return None
        answer = None
        if host := gateway.hosts.get(host_name):
            if host.trouble:
                return None  # The sweep comes back to it.
            try:
                answer = await chores.run(host.settings, "discard", _Answer, spot=spot)
            except chores.ChoreFailed as error:
                log.warning("workspace not discarded", thread=thread_id, error=str(error))
                # A host of an older release cannot do it. The next run there will.
                if not isinstance(error, chores.CannotExecute):
                    return None
        if answer and answer.is_busy:
            return time.time() + BUSY_SECONDS
        if answer and answer.trouble:
            log.warning("workspace not discarded", thread=thread_id, error=answer.trouble)

        def settle(tx: Transaction) -> None:
            same = col(FlagRow.value) == owed.value  # Another reset may have come meanwhile.
            tx.exec(delete(FlagRow).where(col(FlagRow.name) == key, same))
            if answer:
                space.remember(tx, host_name, answer.disk)

        await gateway.db.write(settle)
        return None
