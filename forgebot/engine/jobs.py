"""Describes the kinds of background job that the engine runs."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sqlmodel import Session, col, select, update

Handler = Callable[[str], Awaitable[float | None]]
"""Does one job. It is given the job's name, and returns when to be called again, if ever."""
FindDue = Callable[[Session, float], Iterable[tuple[str, float]]]
"""Lists the names of the jobs that have work by the given time, each with its own time."""


@dataclass(frozen=True)
class JobKind:
    """One kind of background job. The key `kind:name` wakes the job `name` of this kind."""

    kind: str
    handler: Handler | None
    """Does the work. Without one, as in a dry run, the kind is known but its wakes are dropped."""
    _: KW_ONLY
    due: FindDue = lambda db, until: ()
    """Lets the periodic sweep find work whose wake was lost, for example in a restart."""
    reset: Callable[[Session], object] = lambda tx: None
    """Makes stored waits due now. Runs at start, and after the system clock has been changed."""
    local: bool = False
    """Each gateway runs these jobs for itself. Otherwise any gateway on the database may."""
    at_start: Sequence[str] = ()
    """The names of the jobs to wake when the gateway starts."""


def due_rows(name: Any, due_at: Any) -> FindDue:
    """Build a `JobKind.due` from a table's columns for a job's name and its time."""

    def due(db: Session, until: float) -> list[tuple[str, float]]:
        soon = select(name, due_at).where(col(due_at) <= until).distinct()
        return [(found, at) for found, at in db.exec(soon)]

    return due


def end_waits(due_at: Any) -> Callable[[Session], object]:
    """Build a `JobKind.reset` that makes every row with a time in this column due now."""
    return lambda tx: tx.exec(update(due_at.class_).where(col(due_at) > 0).values({due_at: 0}))


def table_job(kind: str, handler: Handler | None, name: Any, due_at: Any) -> JobKind:
    """Describe a kind whose work is a table's rows, which may safely be looked at early."""
    return JobKind(kind, handler, due=due_rows(name, due_at), reset=end_waits(due_at))
