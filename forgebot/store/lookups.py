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


def rows_by_id(db: Session, table: type[T], ids: Sequence[object]) -> Sequence[T]:
    """List the rows that have these ids."""
    return db.exec(_id_query(cast(Any, table)), params={"ids": ids}).all()


@cache
def _id_query(table: Any) -> SelectOfScalar[Any]:
    return select(table).where(table.id.in_(sqlalchemy.bindparam("ids", expanding=True)))


@cache
def _query(table: Any, *columns: str) -> SelectOfScalar[Any]:
    equal = (getattr(table, name) == sqlalchemy.bindparam(name) for name in columns)
    return select(table).where(*equal).order_by(*table.__table__.primary_key)
