"""A host's slots, and the line of threads that wait for one.

A thread that could start on several hosts stands in the line of each.
"""

import math
from collections.abc import Collection, Iterable

from sqlalchemy import String, bindparam, literal
from sqlmodel import Session, col, func, select

from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow, ThreadRow

# Built once, since every decision runs them.
_HELD = select(SessionRow.slot).where(
    SessionRow.host == bindparam("host"), col(SessionRow.slot) >= 0
)
_USED = (
    select(SessionRow.host, func.count())
    .where(col(SessionRow.host).in_(bindparam("hosts", expanding=True)), col(SessionRow.slot) >= 0)
    .group_by(SessionRow.host)
)
_LINE = select(ThreadRow.id).where(
    col(ThreadRow.queue_host) > "",  # The index then leaves out all that do not wait.
    (literal(",") + col(ThreadRow.queue_host) + ",").like(bindparam("host", type_=String), "/"),
)
_AHEAD = (
    _LINE.where(ThreadRow.id != bindparam("id"))
    .where(col(ThreadRow.queued_at) < bindparam("since"))
    .limit(bindparam("limit"))
)
_WANTED = (
    select(ThreadRow.forge, ThreadRow.repo_id, ThreadRow.queue_host)
    .where(col(ThreadRow.queue_host) > "")
    .distinct()
)
_FIRST = _LINE.order_by(col(ThreadRow.queued_at)).limit(bindparam("limit"))


def queue_host(hosts: Iterable[str]) -> str:
    """Encode the hosts that a thread waits for, for the column of that name."""
    return ",".join(sorted(hosts))


def lines_of(queue_host: str | None) -> set[str]:
    """Decode the `queue_host` column into the hosts that a thread waits for."""
    return set(queue_host.split(",")) if queue_host else set()


def taken_slots(db: Session, host: str) -> set[int]:
    return {slot for slot in db.exec(_HELD, params={"host": host}) if slot is not None}


def used(db: Session, hosts: list[str]) -> dict[str, int]:
    """Count the taken slots of each host."""
    return dict.fromkeys(hosts, 0) | dict(db.exec(_USED, params={"hosts": hosts}).all())


def waiting(db: Session, host: str) -> int:
    """Count the threads that wait for a slot on a host."""
    return len(db.exec(_LINE, params={"host": _pattern(host)}).all())


def wanted_by_others(db: Session, repos: Collection[tuple[str, str]]) -> set[str]:
    """List the hosts that threads wait for outside these repositories, named by forge and id."""
    lines = (line for forge, repo_id, line in db.exec(_WANTED) if (forge, repo_id) not in repos)
    return {host for line in lines for host in lines_of(line)}


def waiting_before(db: Session, host: str, thread: ThreadRow, limit: int) -> int:
    """Count the threads that are ahead of this one, no further than `limit`."""
    since = math.inf if thread.queued_at is None else thread.queued_at
    wanted = {"host": _pattern(host), "id": thread.id, "since": since, "limit": limit}
    return len(db.exec(_AHEAD, params=wanted).all())


def call_next(tx: Transaction, host: str, capacity: int) -> None:
    """Wake the threads that have waited longest, one for each free slot of the host."""
    if (free := capacity - len(taken_slots(tx, host))) > 0:
        for thread_id in tx.exec(_FIRST, params={"host": _pattern(host), "limit": free}).all():
            inbox.mark_due(tx, thread_id)


def wake_all_queued(tx: Transaction, status: str = "queued", *, but: str = "") -> None:
    """Wake every thread with this status, after a change to what may have held them all back."""
    queued = select(ThreadRow.id).where(ThreadRow.status == status, ThreadRow.id != but)
    for thread_id in tx.exec(queued.order_by(col(ThreadRow.updated_at))).all():
        inbox.mark_due(tx, thread_id)


def _pattern(host: str) -> str:
    return f"%,{host.replace('_', '/_')},%"
