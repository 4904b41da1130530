"""Says which threads and runs a visitor may see, as a check and as conditions for a query."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, true
from sqlalchemy.orm import aliased
from sqlmodel import and_, col, or_, select

from forgebot.store.tables import RunRow, ThreadRow


@dataclass(frozen=True)
class Sight:
    """What one visitor may see. The default is nothing, and the two tokens have `EVERYTHING`.

    It is hashable, so it can be part of a cache's key.
    """

    forge: str = ""
    repo_ids: frozenset[str] = frozenset()
    """The repositories of that forge in which everything may be seen."""
    thread_ids: frozenset[str] = frozenset()
    """Single threads, from repositories where the forge hides some issues from this visitor."""
    is_everything: bool = False

    def covers(self, thread: ThreadRow) -> bool:
        return self.covers_repo(thread.forge, thread.repo_id) or thread.id in self.thread_ids

    def covers_repo(self, forge: str | None, repo_id: str | None) -> bool:
        """Tell whether all of a repository may be seen. What has none is for the tokens only."""
        return self.is_everything or (forge == self.forge and repo_id in self.repo_ids)

    def includes(self, other: "Sight") -> bool:
        if self.is_everything or other.is_everything:
            return self.is_everything
        is_within = other.repo_ids <= self.repo_ids and other.thread_ids <= self.thread_ids
        return is_within and other.forge == self.forge

    def threads(self) -> ColumnElement[bool]:
        """Return the condition for a query of `ThreadRow`."""
        return self.rows(ThreadRow.forge, ThreadRow.repo_id, ThreadRow.id)

    def runs(self) -> ColumnElement[bool]:
        """Return the condition for a query of `RunRow`."""
        return self.rows(RunRow.forge, RunRow.repo_id, RunRow.thread_id)

    def rows(self, forge: Any, repo_id: Any, thread_id: Any = None) -> ColumnElement[bool]:
        """Return the condition for a table with these columns.

        Without `thread_id`, it selects only the repositories that may be seen in full.
        """
        if self.is_everything:
            return true()
        whole = and_(col(forge) == self.forge, col(repo_id).in_(sorted(self.repo_ids)))
        if thread_id is None or not self.thread_ids:
            return whole
        return or_(whole, col(thread_id).in_(sorted(self.thread_ids)))

    def of_thread(self, thread_id: Any) -> ColumnElement[bool]:
        """Return the condition for a table that has only a thread's id. No thread is no match."""
        if self.is_everything:
            return true()
        own = aliased(ThreadRow)
        is_seen = self.rows(own.forge, own.repo_id, own.id)
        return select(own.id).where(own.id == thread_id, is_seen).correlate_except(own).exists()


EVERYTHING = Sight(is_everything=True)
