"""Keeps the database and each bridge in agreement about which sessions are alive."""

import asyncio
import time
from contextlib import suppress

import structlog
from sqlmodel import Session, col, select

from aaau.client import Bridge, BridgeError, SessionInfo
from forgebot.gateway import Gateway
from forgebot.host import Host
from forgebot.model.inputs import SessionEnded
from forgebot.retry import backoff
from forgebot.runs import inbox
from forgebot.runs.hosts import capacity
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.tables import SessionRow

log = structlog.get_logger()

LOOK_SECONDS = 30
LAST_LINES = 12


def trouble(error: BridgeError) -> str:
    """Say why the bridge cannot be reached, and that work waits for it."""
    return f"The bridge cannot be reached ({error}); it starts when the bridge is back."


async def watch(gateway: Gateway, name: str) -> float:
    """Stay connected to a host's bridge, and wake `compare` whenever its sessions change."""
    host, failures = gateway.hosts[name], 0
    while True:
        try:
            async for _ in host.bridge.changes():
                if not host.is_linked:
                    await _link(gateway, name, host)
                failures = 0
                gateway.engine.wake(f"host:{name}")
        except BridgeError as error:
            await set_trouble(gateway, name, host, trouble(error))
        host.is_linked = False
        failures += 1
        await asyncio.sleep(backoff(failures, 0.1, 2))


async def _link(gateway: Gateway, name: str, host: Host) -> None:
    if not gateway.dry_run:  # It would turn the real gateway's runners away.
        await host.way_back()
    # Sessions that were replaced meanwhile must end before new ones take their slots.
    with suppress(StoreUnavailable):
        await compare(gateway, name)
    host.is_linked = True
    gateway.engine.wake(f"roll_call:{name}")
    await set_trouble(gateway, name, host, None)


async def set_trouble(gateway: Gateway, name: str, host: Host, reason: str | None) -> None:
    """Record why a bridge cannot be reached, or that it can, and wake the threads that care."""

    def wake(tx: Transaction) -> None:
        capacity.wake_all_queued(tx)
        if gateway.has_lone_bridge:
            capacity.wake_all_queued(tx, "running")

    if host.trouble != reason:
        host.trouble = reason
        log.warning("bridge lost" if reason else "bridge is back", host=name, reason=reason)
        with suppress(StoreUnavailable):  # They look again by themselves, within a minute.
            await gateway.db.write(wake)


async def compare(gateway: Gateway, name: str) -> float:
    """Tell threads of sessions that have ended, and kill sessions that no run owns any more.

    An unreachable host is not a dead one, so nothing is concluded from silence.
    """
    held = select(SessionRow).where(SessionRow.host == name, col(SessionRow.slot) >= 0)
    # Rows first: a session that is launched after the listing must not look lost.
    rows = await gateway.db.read(lambda db: db.exec(held.where(SessionRow.launched)).all())
    with suppress(BridgeError):
        bridge = gateway.hosts[name].bridge
        listed = {info.id: info for info in await bridge.sessions()}
        running = [info.id for info in listed.values() if info.running]
        ended = [
            (row.thread_id, await _ending(bridge, row.id, listed.get(row.id)))
            for row in rows
            if row.id not in running
        ]

        def tell(tx: Transaction) -> None:
            for thread_id, news in ended:
                inbox.append(tx, thread_id, news)

        if ended:
            await gateway.db.write(tell)
        for orphan in await gateway.db.read(lambda db: _released(db, running)):
            await bridge.kill(orphan)
    return time.time() + LOOK_SECONDS


def _released(db: Session, session_ids: list[str]) -> list[str]:
    released = select(SessionRow.id).where(col(SessionRow.slot).is_(None))
    return list(db.exec(released.where(col(SessionRow.id).in_(session_ids))))


async def _ending(bridge: Bridge, session: str, info: SessionInfo | None) -> SessionEnded:
    if info is None or info.exit_status is None:
        return SessionEnded(session=session, detail="The bridge was restarted.", with_bridge=True)
    if info.limit:
        return SessionEnded(session=session, limit=info.limit)
    lines = [f"The runner exited with status {info.exit_status}."]
    if info.exit_status:
        with suppress(BridgeError):
            shown = (await bridge.screen(session)).text.splitlines()
            lines += [line for line in shown if line][-LAST_LINES:]
    return SessionEnded(session=session, detail="\n".join(lines), killed_by=info.killed_by)


async def kill(gateway: Gateway, session: str) -> SessionEnded:
    """Kill a session. Its tokens are already revoked, so it is harmless if the bridge is away."""
    row = await gateway.db.read(lambda db: db.get_one(SessionRow, session))
    if (host := gateway.hosts.get(row.host)) and not host.trouble:
        with suppress(BridgeError):
            await host.bridge.kill(session)
    return SessionEnded(session=session)


async def typist(gateway: Gateway, session: SessionRow) -> str | None:
    """Ask the bridge who typed last in a session."""
    if host := gateway.hosts.get(session.host):
        with suppress(BridgeError):
            sessions = await host.bridge.sessions()
            return next((info.typist for info in sessions if info.id == session.id), None)
    return None
