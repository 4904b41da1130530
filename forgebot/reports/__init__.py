"""Read-only answers for the operator, as plain values with secrets masked.

The API returns them as they are, and the status page and the commands put them into words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlmodel import Session
from sqlmodel.sql.expression import SelectOfScalar

Report = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Page:
    """One page of a list, numbered from 1."""

    number: int = 1
    size: int = 100

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def of(self, db: Session, query: SelectOfScalar[T]) -> tuple[Sequence[T], int | None]:
        """Return this page's rows of `query`, and the next page's number if there is one."""
        rows = db.exec(query.offset(self.offset).limit(self.size + 1)).all()
        return rows[: self.size], self.number + 1 if len(rows) > self.size else None
