"""What all gateways must agree on about a host."""

from sqlmodel import Field, Session

from forgebot.store.columns import Row, maybe_moment


class HostRow(Row, table=True):
    __tablename__ = "hosts"
    name: str = Field(primary_key=True)
    draining: bool = False
    seen_at: float | None = maybe_moment()
    """By any gateway. Only its change counts, so their clocks need not agree."""
    absence: str = ""
    """Empty, then silent, then lost."""


def host_row(db: Session, name: str) -> HostRow:
    """To keep a change, add it to the transaction."""
    return db.get(HostRow, name) or HostRow(name=name)
