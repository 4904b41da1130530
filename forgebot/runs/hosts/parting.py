"""Tells threads that their runs are cut off, when the gateway stops after its only bridge.

That is how the container stops. Nothing could correct a status of "Running" afterwards.
"""

import asyncio
from contextlib import suppress

from sqlmodel import Session, col, or_, select

from aaau.client import BridgeError
from forgebot.gateway import Gateway
from forgebot.runs.hosts import capacity, sessions
from forgebot.store.database import StoreUnavailable
from forgebot.store.tables import PostRow, ThreadRow

PATIENCE_SECONDS = 10
LOOK_SECONDS = 0.05


async def take_leave(gateway: Gateway) -> None:
    """If the only bridge has gone, wait a little for the status comments to say so."""
    if gateway.dry_run or not gateway.has_lone_bridge:
        return
    [(name, host)] = gateway.hosts.items()
    with suppress(TimeoutError, StoreUnavailable):
        async with asyncio.timeout(PATIENCE_SECONDS):
            try:
                await host.bridge.sessions()
            except BridgeError as error:
                await sessions.set_trouble(gateway, name, host, sessions.trouble(error))
                # If the watcher noticed first, its own call to wake them may not be stored yet.
                await gateway.db.write(lambda tx: capacity.wake_all_queued(tx, "running"))
                while await gateway.db.read(_is_any_untold):  # noqa: ASYNC110
                    await asyncio.sleep(LOOK_SECONDS)


def _is_any_untold(db: Session) -> bool:
    """Tell whether a thread with work has yet to be looked at, or has a post that was not tried."""
    untried = select(PostRow.thread_id).where(PostRow.due_at == 0, PostRow.tries == 0)
    is_untold = or_(col(ThreadRow.due_at) == 0, col(ThreadRow.id).in_(untried))
    untold = select(ThreadRow.id).where(ThreadRow.status != "idle", is_untold)
    return db.exec(untold.limit(1)).first() is not None
