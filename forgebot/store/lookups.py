"""The commonest queries, each built once. Building one takes as long as running it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy
from sqlmodel import Session, select
from sqlmodel.sql.expression import SelectOfScalar

T = TypeVar("T")


def rows_with(db: Session, table: type[T], **wanted: object) -> Sequence[T]:
    """Those whose columns equal these values, in the order of their primary key."""
    return db.exec(_query(cast(Any, table), *wanted), params=wanted).all()


def row_with(db: Session, table: type[T], **wanted: object) -> T | None:
    return next(iter(rows_with(db, table, **wanted)), None)


@cache
def _query(table: Any, *columns: str) -> SelectOfScalar[Any]:
    equal = (getattr(table, name) == sqlalchemy.bindparam(name) for name in columns)
    return select(table).where(*equal).order_by(*table.__table__.primary_key)


class QuickSession(Session):
    """Reads a row by its key at most once, and with a query that is already built."""

    def __init__(self, engine: sqlalchemy.Engine) -> None:
        super().__init__(engine, expire_on_commit=False)
        # A session holds its rows only weakly.
        self._held: list[object] = []

    def get(self, entity: type[T], ident: Any, **options: Any) -> T | None:  # type: ignore[override]
        # `merge` names the table by its mapper.
        mapper: Any = sqlalchemy.inspect(entity)
        if any(options.values()) or self.identity_key(entity, ident) in self.identity_map:
            row = super().get(entity, ident, **options)
        else:
            names = (column.name for column in mapper.primary_key)
            values = ident if isinstance(ident, tuple) else (ident,)
            row = row_with(self, mapper.class_, **dict(zip(names, values, strict=True)))
        self._held.append(row)
        return row
