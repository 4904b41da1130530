"""Keeps a running gateway's standing connection to PostgreSQL. It needs the `postgres` extra.

The connection hears what other gateways broadcast, and its locks tell a migration or a restore that
a gateway is running.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import psycopg

from forgebot.errors import ForgebotError, StoreUnavailable
from forgebot.store.database import Database
from forgebot.store.postgres import CHANNEL, NOTICING_DEATH, PRESENCE_LOCK, Server

MACHINE_LOCKS = 0x666F7267
RECONNECT_SECONDS = 0.5
_OTHER_MACHINES = f"""
    SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND objsubid = 2
    AND classid = {MACHINE_LOCKS} AND objid != %s
"""

Connection = psycopg.AsyncConnection[Any]


@asynccontextmanager
async def present(server: Server, db: Database, machine: str | None) -> AsyncIterator[None]:
    """Hold the standing connection, reconnecting whenever it is lost.

    `machine` identifies this machine if the config has a host on a local socket. Gateways on other
    machines are then refused.
    """
    number = None if machine is None else zlib.crc32(machine.encode()) >> 1
    try:
        connection = await _connect(server, number)
        async with connection:
            is_local = number is not None
            if is_local and (await connection.execute(_OTHER_MACHINES, [number])).rowcount:
                # Each would take the sessions on the other's bridge for dead.
                raise ForgebotError(
                    f"a gateway on another machine is using {server.name}, so a host cannot be "
                    "a local socket. Give every host a url."
                )
            relaying = asyncio.create_task(_relay(server, db, number, connection))
            try:
                yield
            finally:
                relaying.cancel()
                await asyncio.gather(relaying, return_exceptions=True)
    except psycopg.Error as error:
        raise StoreUnavailable.at(server.name, error) from None


async def _connect(server: Server, machine: int | None) -> Connection:
    connection = await psycopg.AsyncConnection.connect(**server.parameters, autocommit=True)
    try:
        await connection.execute(NOTICING_DEATH)
        await connection.execute(
            f"SELECT pg_advisory_lock_shared({PRESENCE_LOCK}); LISTEN {CHANNEL}"
        )
        if machine is not None:
            await connection.execute(f"SELECT pg_advisory_lock_shared({MACHINE_LOCKS}, {machine})")
    except BaseException:
        await connection.close()
        raise
    return connection


async def _relay(server: Server, db: Database, machine: int | None, connection: Connection) -> None:
    """Pass other gateways' broadcasts on to this one's listeners."""
    while True:
        with suppress(psycopg.Error):
            if connection.closed:
                connection = await _connect(server, machine)
                db.rouse_all()  # For what was missed while nobody listened.
            try:
                async for notice in connection.notifies():
                    origin, _, topic = notice.payload.partition(" ")
                    if origin != server.origin:
                        db.rouse(topic)
            finally:
                await connection.close()
        await asyncio.sleep(RECONNECT_SECONDS)
