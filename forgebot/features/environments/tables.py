"""Stores which hosts have a repository's environment. The builds themselves are on the hosts."""

from sqlmodel import Field, Session

from forgebot.store.columns import Row, timestamp


class EnvironmentRow(Row, table=True):
    """A repository whose builds one host keeps. It goes when they are dropped."""

    __tablename__ = "environments"
    id: str = Field(primary_key=True)
    forge: str
    repo_id: str
    host: str
    used_at: float = timestamp()
    due_at: float = timestamp(index=True)
    commit: str = ""
    """The commit of the default branch that was last looked into."""
    session: str | None = None
    """The bridge's session for the build that is wanted or under way."""
    is_launched: bool = False
    is_forced: bool = False
    """Whether the operator asked for that build, which is then made even if one exists."""
    error: str = ""
    """Why the last build could not be started."""


def row_id(forge: str, repo_id: str, host: str) -> str:
    return f"{forge}/{repo_id}/{host}"


def note_use(tx: Session, forge: str, repo_id: str, host: str, now: float) -> EnvironmentRow:
    """Return a repository's row for a host, which is added if need be, and mark it as used."""
    name = row_id(forge, repo_id, host)
    if not (row := tx.get(EnvironmentRow, name)):
        row = EnvironmentRow(
            id=name, forge=forge, repo_id=repo_id, host=host, used_at=now, due_at=now
        )
        tx.add(row)
    row.used_at = now
    return row
