"""Remembers when a thread's last stop was written, so that it holds for earlier texts.

A text may be read after a later stop: its webhook was lost or late, or the forge failed on it.
"""

import msgspec
from sqlmodel import Session

from forgebot.forges.model import Remark
from forgebot.store.tables import FlagRow


class Moment(msgspec.Struct, frozen=True):
    """When a text was written, by the forge's clock. A plain comment also has its number."""

    at: float
    comment: int = 0

    def is_before(self, other: "Moment") -> bool:
        if self.comment and other.comment:  # Every forge numbers these in order.
            return self.comment < other.comment
        return self.at < other.at


def moment_of(remark: Remark) -> Moment:
    return Moment(remark.created_at, int(remark.id) if remark.kind == "comment" else 0)


def written(db: Session, thread_id: str) -> Moment | None:
    """Return when the thread's last stop was written, if it has had one."""
    row = db.get(FlagRow, _name(thread_id))
    return msgspec.json.decode(row.value, type=Moment) if row else None


def has_overtaken(db: Session, thread_id: str, remark: Remark) -> bool:
    """Tell whether a stop that was written after this text has already been read."""
    # An inline comment may have been a draft, and then its time is not when it was sent.
    stop = None if remark.line else written(db, thread_id)
    return stop is not None and moment_of(remark).is_before(stop)


def record(tx: Session, thread_id: str, stop: Remark) -> None:
    if not has_overtaken(tx, thread_id, stop):
        value = msgspec.json.encode(moment_of(stop)).decode()
        tx.merge(FlagRow(name=_name(thread_id), value=value))


def _name(thread_id: str) -> str:
    return f"last_stop/{thread_id}"
