"""Stores the hosts that people have allowed, and each run's traffic."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from forgebot.store.columns import Row, timestamp


class HostGrantRow(Row, table=True):
    """A public host that the sealed runs of a thread or a repository may reach."""

    __tablename__ = "host_grants"
    id: str = Field(primary_key=True)
    forge: str
    repo_id: str = Field(index=True)
    thread_id: str | None
    """None for every thread of the repository."""
    host: str
    person: str
    at: float = timestamp()


class RunHostRow(Row, table=True):
    """What one run exchanged with one host, and how often it was refused. Kept like the run."""

    __tablename__ = "run_hosts"
    run_id: str = Field(primary_key=True)
    host: str = Field(primary_key=True)
    sent: int = Field(default=0, sa_type=BigInteger)
    received: int = Field(default=0, sa_type=BigInteger)
    connections: int = Field(default=0, sa_type=BigInteger)
    refusals: int = Field(default=0, sa_type=BigInteger)
    is_noise: bool = False
    """Whether every refusal was of an agent's own housekeeping, of which no thread is told."""
    first_at: float = timestamp()
