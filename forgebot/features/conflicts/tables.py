"""The table of the pull requests that are watched for conflicts."""

import msgspec
from sqlmodel import Field

from forgebot.features.conflicts.state import Watch
from forgebot.forges.model import Place
from forgebot.store.columns import Row, timestamp


class WatchRow(Row, table=True):
    """One open pull request of the bot's. The row is deleted when that closes."""

    __tablename__ = "conflict_watches"
    repo: str = Field(primary_key=True)
    """`FORGE/REPO_ID`, which also names the job that looks at all of a repository's rows."""
    number: int = Field(primary_key=True)
    thread_id: str
    events: int = 0
    """Counts the forge's hints that it was closed, reopened or given another base."""
    round_id: str | None = None
    """Repeats the message id of the state's round, so that rounds can be counted."""
    due_at: float = timestamp(index=True)
    state: bytes = b"{}"

    @property
    def place(self) -> Place:
        return Place(repo_id=self.repo.partition("/")[2], kind="pull", number=self.number)

    def watch(self) -> Watch:
        return msgspec.json.decode(self.state, type=Watch)

    def keep(self, watch: Watch) -> None:
        self.state = msgspec.json.encode(watch)
        self.round_id = watch.round.message_id if watch.round else None
