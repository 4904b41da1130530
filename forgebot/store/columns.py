"""The base class and the kinds of column that all tables share."""

from typing import Any

from sqlalchemy import BigInteger, Double, Integer, MetaData
from sqlmodel import Field, SQLModel

# SQLite numbers rows by itself only for a key that is spelt INTEGER.
_SERIAL: Any = BigInteger().with_variant(Integer(), "sqlite")
HOLDS_WORK = {"info": {"work": True}}
"""`__table_args__` for a table whose rows `restore` and `db copy` must not replace unasked."""


class Row(SQLModel):
    """The base of every table. Its naming convention gives constraints stable names."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )


def serial() -> Any:
    """Declare a primary key that the database numbers."""
    return Field(default=None, primary_key=True, sa_type=_SERIAL)


def timestamp(*, index: bool = False) -> Any:
    """Declare a column for a time, in seconds since the epoch."""
    return Field(sa_type=Double, index=index)


def optional_timestamp(*, index: bool = False) -> Any:
    """Declare a column for a time that may be unset."""
    return Field(default=None, sa_type=Double, index=index)
