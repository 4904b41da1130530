"""Describes which rows expire, and lists those of the core.

Messages, runs, attempts and their timelines never expire.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select, update

from forgebot.spans import DAY
from forgebot.store.columns import Row
from forgebot.store.tables import IgnoredRow, InboundEventRow, PostRow, SentFormRow, ThreadRow


@dataclass(frozen=True)
class Expiry:
    """One kind of row that is removed once it is old."""

    name: str | None
    """What `forgebot gc` counts these rows as. None for rows that it does not mention."""
    table: type[Row]
    older_than: Callable[[float], ColumnElement[bool]]
    """Selects the rows that have expired, given the time before which history is dropped."""
    blanks: Sequence[str] = ()
    """Columns to empty instead of deleting the row, where its key must still count as seen."""

    def apply(self, tx: Session, before: float) -> int:
        """Delete or blank the expired rows, and return how many there were."""
        blanked = dict.fromkeys(self.blanks, "")
        change = update(self.table).values(blanked) if blanked else delete(self.table)
        return tx.exec(change.where(self.older_than(before))).rowcount


def _inbound_events(before: float) -> ColumnElement[bool]:
    return col(InboundEventRow.due_at).is_(None) & (col(InboundEventRow.received_at) < before)


def _ignored(before: float) -> ColumnElement[bool]:
    return (col(IgnoredRow.at) < before) & (col(IgnoredRow.ref) != "")


def _posts(before: float) -> ColumnElement[bool]:
    """Select settled posts of idle threads. A waiting run needs its status comment's row."""
    idle = select(ThreadRow.id).where(ThreadRow.status == "idle")
    is_settled = col(PostRow.due_at).is_(None) & (col(PostRow.owed_since) < before)
    return is_settled & col(PostRow.thread_id).in_(idle)


EXPIRIES = (
    Expiry("deliveries", InboundEventRow, _inbound_events),
    Expiry(
        "ignored_mentions",
        IgnoredRow,
        _ignored,
        blanks=("ref", "url", "author", "reason", "excerpt"),
    ),
    Expiry("posts", PostRow, _posts),
    # A week more, so that however little history is kept, no sign-in outlasts its forms' keys.
    Expiry(None, SentFormRow, lambda before: col(SentFormRow.at) < before - 7 * DAY),
)
