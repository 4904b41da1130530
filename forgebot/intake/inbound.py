"""Reads the stored webhooks, and what polling has found."""

import time

import msgspec
import structlog
from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, func, select, update

from forgebot.access.basis import FRESH_SECONDS
from forgebot.errors import GONE, ForgebotError, ForgeError, ForgeUnavailable, MalformedWebhook
from forgebot.forges.model import Event, Webhook
from forgebot.forges.watcher import PollHint
from forgebot.gateway import Gateway
from forgebot.intake import repo_events
from forgebot.intake.admit import admit
from forgebot.retry import RetryPolicy
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.tables import ForgeRow, InboundEventRow

log = structlog.get_logger()

BATCH = 50
BATCH_BYTES = 4_000_000
OUTAGE_RETRIES = RetryPolicy(1, 60, max_age=7 * 86_400)
OTHER_RETRIES = RetryPolicy(1, 60, max_tries=10)
OUTAGE_TRIES_COUNTED = 7
"""How many tries an outage may use up. The rest are for a forge that comes back half ready."""

_decode_event = msgspec.json.Decoder(Event | PollHint).decode

# Built once, since every webhook runs them.
_OWN = col(InboundEventRow.forge) == bindparam("name")
_DUE = (
    select(InboundEventRow)
    .where(_OWN, col(InboundEventRow.due_at) <= bindparam("now"))
    .order_by(col(InboundEventRow.id))
    .limit(BATCH)
    .execution_options(yield_per=1)
)
_NEXT = select(func.min(InboundEventRow.due_at)).where(_OWN)
_FORGET = delete(InboundEventRow).where(
    col(InboundEventRow.id).in_(bindparam("ids", expanding=True))
)
_STAMP = update(ForgeRow).where(col(ForgeRow.name) == bindparam("forge"))


async def interpret(gateway: Gateway, forge: str) -> float | None:
    """Read a batch of a forge's stored events in order. One that must wait lets the others pass."""
    if forge not in gateway.forges:
        return None
    rows, next_time = await gateway.db.read(lambda db: _due(db, forge))
    if not rows:
        return next_time
    done = []
    for row in rows:
        await gateway.recorder.give_way()
        try:
            await _read(gateway, row)
        except StoreUnavailable:
            raise
        except Exception as error:
            await _postpone(gateway, row, error)
        else:
            done.append(row.id)
    received = [row.received_at for row in rows if not (row.polled or row.tries)]

    def finish(tx: Transaction) -> None:
        tx.connection().execute(_FORGET, {"ids": done})
        if received:
            tx.connection().execute(_STAMP, {"forge": forge, "delivered_at": max(received)})

    await gateway.db.write(finish)
    return 0


def _due(db: Session, forge: str) -> tuple[list[InboundEventRow], float | None]:
    rows, size = [], 0
    with db.exec(_DUE, params={"name": forge, "now": time.time()}) as found:
        for row in found:
            rows.append(row)
            if (size := size + len(row.payload)) > BATCH_BYTES:
                break
    return rows, None if rows else db.exec(_NEXT, params={"name": forge}).one()


async def _read(gateway: Gateway, row: InboundEventRow) -> None:
    if row.polled:
        events = [_decode_event(row.payload)]
    else:
        webhook = Webhook(row.kind, row.payload)
        texts = await gateway.forges[row.forge].read(webhook)
        events = [*texts, *await repo_events.in_webhook(gateway, row.forge, webhook, texts)]
    is_late = row.tries > 0 or time.time() - row.received_at > FRESH_SECONDS
    for found in events:
        is_hint = isinstance(found, PollHint)
        for event in await repo_events.follow(gateway, row.forge, found) if is_hint else [found]:
            await admit(gateway, row.forge, event, polled=row.polled, is_late=is_late)


async def _postpone(gateway: Gateway, row: InboundEventRow, error: Exception) -> None:
    """Plan another try at an event. One that is given up keeps its payload and error."""
    now, tries, due_at = time.time(), row.tries + 1, None
    is_gone = isinstance(error, ForgeError) and error.status in GONE
    if isinstance(error, ForgeUnavailable):
        age = now - row.received_at
        due_at = OUTAGE_RETRIES.next_try(now, tries, age=age, retry_after=error.retry_after)
        tries = min(tries, OUTAGE_TRIES_COUNTED)
    elif not (is_gone or isinstance(error, MalformedWebhook)):
        due_at = OTHER_RETRIES.next_try(now, tries)
    reason = gateway.mask(str(error) or repr(error))
    log.warning(
        "webhook delayed" if due_at else "webhook given up",
        forge=row.forge,
        kind=row.kind,
        error=reason,
        exc_info=not isinstance(error, ForgebotError),
    )
    later = update(InboundEventRow).where(col(InboundEventRow.id) == row.id)
    later = later.values(due_at=due_at, tries=tries, error=reason)
    await gateway.db.write(lambda tx: tx.exec(later))
