"""Groups GitLab's notes into messages, and gives each its key.

Neither the API nor a webhook says to which review a note belongs. Submitting one publishes its
notes in quick succession, then its summary, then a system note with the verdict.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from forgebot.forges.gitlab.shapes import Discussion, Issuable, account
from forgebot.forges.model import Edit, Remark, Repo, Written

REVIEW_GAP_SECONDS = 3
SAVING_SECONDS = 1
"""A new note may be saved more than once."""
_VERDICTS: dict[str, Literal["comment", "approve", "request_changes"]] = {
    "left review comments": "comment",
    "approved this merge request": "approve",
    "requested changes": "request_changes",
}
# An edit that also ticks a box leaves only the note about the box.
DESCRIPTION_EDITS = ("changed the description", "marked the checklist item", "marked the task")


@dataclass(frozen=True)
class Piece:
    """One note of a message."""

    remark: Remark
    is_reply: bool = False
    changed_at: float | None = None


@dataclass(frozen=True)
class Message:
    """A body, a comment or a review, with the notes that make it up."""

    key: str
    pieces: tuple[Piece, ...]

    @property
    def changed_at(self) -> float | None:
        return max((piece.changed_at for piece in self.pieces if piece.changed_at), default=None)

    @property
    def last_at(self) -> float:
        return self.pieces[-1].remark.created_at

    def only(self, note_id: str) -> "Message":
        """Keep one note under the key of the whole message, since an edit proves no other note."""
        return Message(self.key, tuple(each for each in self.pieces if each.remark.id == note_id))

    def may_grow(self, now: float) -> bool:
        """Whether this could be a review that is still being published."""
        is_open = self.pieces[0].remark.line and not self.pieces[-1].remark.verdict
        return bool(is_open) and now <= self.last_at + REVIEW_GAP_SECONDS + SAVING_SECONDS

    @property
    def remark(self) -> Remark:
        remarks = [piece.remark for piece in self.pieces]
        first, verdict = remarks[0], remarks[-1].verdict
        said = [remark for remark in remarks if not remark.verdict]
        stands_alone = self.pieces[0].is_reply or not first.line
        if len(remarks) == len(said) == 1 and stands_alone:
            return first
        summaries = [remark for remark in said if not remark.line]
        return replace(
            summaries[-1] if summaries else first,
            kind="review",
            text="\n\n".join(remark.text for remark in summaries),
            created_at=first.created_at,
            line=None,
            verdict=verdict or "comment",
            notes=tuple(remark for remark in said if remark.line),
        )

    def as_written(self, repo: Repo, item: Issuable, edit: Edit | None = None) -> Written:
        subject = item.as_subject()
        return Written(key=self.key, repo=repo, subject=subject, remark=self.remark, edit=edit)


def of_body(item: Issuable, discussions: Iterable[Discussion] = ()) -> Message:
    edits = [
        note.created_at.timestamp()
        for discussion in discussions
        for note in discussion.notes
        if note.system and (note.body or "").startswith(DESCRIPTION_EDITS)
    ]
    piece = Piece(item.as_body(), changed_at=max(edits, default=None))
    return Message(f"body:{item.project_id}:{item.place.kind}:{item.iid}", (piece,))


def of_notes(web_url: str, discussions: Iterable[Discussion]) -> list[Message]:
    """Group a thread's notes into messages, oldest first.

    Internal notes are left out, since the answer would be public.
    """
    groups: list[list[Piece]] = []
    latest: dict[str, list[Piece]] = defaultdict(list)
    for piece in sorted(_pieces(web_url, discussions), key=lambda piece: int(piece.remark.id)):
        author = piece.remark.author.id
        if _continues(latest[author], piece):
            latest[author].append(piece)
        else:
            latest[author] = [piece]
            groups.append(latest[author])
    return [
        Message(f"note:{group[0].remark.id}", tuple(group))
        for group in groups
        if group[0].remark.verdict != "comment"
    ]


def _continues(group: list[Piece], piece: Piece) -> bool:
    """Say whether a note belongs to the review that its author's previous notes began."""
    if not group or group[-1].remark.verdict:
        return False
    if piece.remark.created_at - group[-1].remark.created_at > REVIEW_GAP_SECONDS:
        return False
    # A plain comment is reported at once, so only a verdict, which adds no text, may join it.
    return bool(group[0].remark.line or piece.remark.verdict)


def _pieces(web_url: str, discussions: Iterable[Discussion]) -> Iterable[Piece]:
    for discussion in discussions:
        if not discussion.notes or any(n.internal or n.confidential for n in discussion.notes):
            continue
        start = discussion.notes[0]
        line = start.position.as_line(discussion.id) if start.position else None
        for note in discussion.notes:
            created_at, updated_at = note.created_at.timestamp(), note.updated_at.timestamp()
            remark = Remark(
                kind="inline" if line else "comment",
                id=str(note.id),
                author=account(note.author),
                text=note.body or "",
                url=f"{web_url}#note_{note.id}",
                created_at=created_at,
                line=line,
                commit=(start.position.head_sha or "") if start.position else "",
                is_resolved=bool(line and start.resolved),
            )
            if not note.system:
                changed = updated_at - created_at >= SAVING_SECONDS
                yield Piece(remark, note is not start, updated_at if changed else None)
            elif verdict := _VERDICTS.get(remark.text):
                yield Piece(replace(remark, text="", verdict=verdict))
