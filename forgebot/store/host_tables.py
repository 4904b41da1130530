"""The table of what all gateways must agree on about a host."""

from sqlmodel import Field, Session

from forgebot.store.columns import Row, optional_timestamp


class HostRow(Row, table=True):
    """Whether a host is being drained, and whether it can be reached."""

    __tablename__ = "hosts"
    name: str = Field(primary_key=True)
    draining: bool = False
    seen_at: float | None = optional_timestamp()
    """When any gateway last reached it. Only a change counts, so clocks need not agree."""
    absence: str = ""
    """Empty while the host answers, then `silent`, then `lost`."""


def host_row(db: Session, name: str) -> HostRow:
    """Return a host's row, or a new one. To keep a change, add the row to the transaction."""
    return db.get(HostRow, name) or HostRow(name=name)
