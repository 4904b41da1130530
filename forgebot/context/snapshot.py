"""What was read of one issue or pull request, as plain values."""

from dataclasses import dataclass, field

from forgebot.forges.code import ChangedFile
from forgebot.forges.model import Check, Place, Remark, Topic

FILES_LISTED = 200


@dataclass
class Snapshot:
    """One issue or pull request. A part that could not be read is None, and named in `unread`."""

    place: Place
    read_at: float
    topic: Topic | None = None
    comments: list[Remark] | None = None
    files: list[ChangedFile] | None = None
    """Up to one more than `FILES_LISTED`, which shows that the list is cut."""
    checks: list[Check] | None = None
    trusted: dict[str, bool] = field(default_factory=dict)
    """For each author's id, whether that is an allowed user. A missing one counts as a stranger."""
    unread: dict[str, str] = field(default_factory=dict)
    """The parts that are missing, each with the reason."""

    @property
    def remarks(self) -> list[Remark]:
        """The body, the comments, the reviews and each of their inline comments."""
        body = [self.topic.body] if self.topic else []
        return [*body, *(part for each in self.comments or () for part in (each, *each.notes))]
