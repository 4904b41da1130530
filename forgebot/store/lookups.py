"""Finds rows by equal columns. Each query is built once, since that takes as long as running it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy
from sqlmodel import Session, select
from sqlmodel.sql.expression import SelectOfScalar

T = TypeVar("T")


def rows_with(db: Session, table: type[T], **wanted: object) -> Sequence[T]:
    """List the rows whose columns equal these values, in the order of their primary key."""
    return db.exec(_query(cast(Any, table), *wanted), params=wanted).all()


def row_with(db: Session, table: type[T], **wanted: object) -> T | None:
    """Return the first row whose columns equal these values, or None."""
    return next(iter(rows_with(db, table, **wanted)), None)


@cache
def _query(table: Any, *columns: str) -> SelectOfScalar[Any]:
    equal = (getattr(table, name) == sqlalchemy.bindparam(name) for name in columns)
    return select(table).where(*equal).order_by(*table.__table__.primary_key)
