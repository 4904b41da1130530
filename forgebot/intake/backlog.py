"""Loads a forge's stored webhooks and polled events, and finds the thread that each belongs to."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import sqlalchemy
from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, func, select, update

from forgebot.forges.base import Forge
from forgebot.forges.glance import Glance, Said
from forgebot.forges.model import Event, Place, Webhook, Written
from forgebot.forges.watcher import PollHint
from forgebot.store.database import Transaction
from forgebot.store.tables import AliasRow, ForgeRow, InboundEventRow, ThreadRow

BATCH = 50
BATCH_BYTES = 4_000_000
_NOWHERE = Glance(place=Place(repo_id="", kind="issue", number=0))

decode_event = msgspec.json.Decoder(Event | PollHint).decode


class Stored(NamedTuple):
    """The columns of an `InboundEventRow` that reading it needs."""

    id: int
    forge: str
    kind: str
    polled: bool
    received_at: float
    tries: int
    payload: bytes


class Found(NamedTuple):
    """A stored event, with what it shows at a glance."""

    row: Stored
    glance: Glance
    lane: tuple[str, int | str]
    """The repository and the thread. Events of one lane are read in order."""


# Built once, since every webhook runs them.
_ID, _OWN = col(InboundEventRow.id), col(InboundEventRow.forge) == bindparam("name")
_IS_DUE = col(InboundEventRow.due_at) <= bindparam("now")
_ROWS = sqlalchemy.select(*(getattr(InboundEventRow, name) for name in Stored._fields))
_AFTER = _ROWS.where(_OWN, _IS_DUE, bindparam("after") < _ID).order_by(_ID).limit(BATCH)
_CHOSEN = _ROWS.where(_ID.in_(bindparam("ids", expanding=True))).order_by(_ID)
_DUE_IDS = select(_ID).where(_OWN, _IS_DUE).order_by(_ID)
_NEXT = select(func.min(InboundEventRow.due_at)).where(_OWN)
_FORGET = delete(InboundEventRow).where(_ID.in_(bindparam("ids", expanding=True)))
_STAMP = update(ForgeRow).where(col(ForgeRow.name) == bindparam("forge"))
_HOMES = (
    select(AliasRow.repo_id, AliasRow.number, ThreadRow.number, ThreadRow.id)
    .join(ThreadRow, col(ThreadRow.id) == AliasRow.thread_id)
    .where(AliasRow.forge == bindparam("name"))
    .where(col(AliasRow.repo_id).in_(bindparam("repos", expanding=True)))
    .where(col(AliasRow.number).in_(bindparam("numbers", expanding=True)))
)


def after(db: Session, forge: Forge, last_id: int) -> list[Found]:
    """Load the next batch of due events with ids above `last_id`."""
    return _load(db, forge, _AFTER, {"name": forge.name, "now": time.time(), "after": last_id})


def besides(db: Session, forge: Forge, known: Collection[int]) -> list[Found]:
    """Load the first batch of due events that are not `known`, such as those to be tried again."""
    due = db.exec(_DUE_IDS, params={"name": forge.name, "now": time.time()})
    return chosen(db, forge, [each for each in due if each not in known][:BATCH])


def chosen(db: Session, forge: Forge, ids: Sequence[int]) -> list[Found]:
    return _load(db, forge, _CHOSEN, {"ids": ids}) if ids else []


def is_full(batch: Sequence[Found]) -> bool:
    """Tell whether more may be waiting behind a batch."""
    return len(batch) == BATCH or sum(len(each.row.payload) for each in batch) > BATCH_BYTES


def next_time(db: Session, forge: str) -> float | None:
    return db.exec(_NEXT, params={"name": forge}).one()


def forget(tx: Transaction, forge: str, ids: Sequence[int], delivered_at: float) -> None:
    """Delete events that have been read, and note when the last webhook came, if one did."""
    tx.connection().execute(_FORGET, {"ids": ids})
    if delivered_at:
        tx.connection().execute(_STAMP, {"forge": forge, "delivered_at": delivered_at})


def _load(db: Session, forge: Forge, query: Any, values: dict[str, Any]) -> list[Found]:
    rows, size = [], 0
    with db.connection().execute(query, values) as found:
        for columns in found:
            rows.append(row := Stored(*columns))
            if (size := size + len(row.payload)) > BATCH_BYTES:
                break
    if not rows:
        return []
    glances = [_glance(forge, row) for row in rows]
    places = [(glance.place.repo_id, glance.place.number) for glance in glances]
    repos, numbers = ([*{*column}] for column in zip(*places, strict=True))
    wanted = {"name": forge.name, "repos": repos, "numbers": numbers}
    homes = {
        (repo_id, number): (repo_id, home or thread_id)
        for repo_id, number, home, thread_id in db.connection().execute(_HOMES, wanted)
    }
    lanes = (homes.get(place, place) for place in places)
    return list(map(Found, rows, glances, lanes))


def _glance(forge: Forge, row: Stored) -> Glance:
    # Reading it in full says what is wrong with it. To raise here would hold up all the others.
    with suppress(Exception):
        found = _of_polled(row) if row.polled else forge.glance(Webhook(row.kind, row.payload))
        if found and 0 <= found.place.number < 2**31:
            return found
    return _NOWHERE


def _of_polled(row: Stored) -> Glance:
    event = decode_event(row.payload)
    if isinstance(event, PollHint):
        # In a lane apart, so that a hint that hangs holds up no mention.
        return Glance(place=Place(repo_id=event.place.repo_id, kind="issue", number=0))
    if not isinstance(event, Written):
        return Glance(place=event.subject.place)
    remark, is_edit = event.remark, event.edit is not None
    said = Said(author=remark.author, text=remark.text, url=remark.url, is_edit=is_edit)
    return Glance(place=event.subject.place, said=said)
