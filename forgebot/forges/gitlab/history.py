"""GitLab does not say what a note was before an edit, so the latest deliveries are remembered."""

MOST_NOTES = 1000
LONGEST_TEXT = 10_000


class NoteHistory:
    def __init__(self) -> None:
        self._texts: dict[int, tuple[str | None, str]] = {}

    def advance(self, note_id: int, text: str) -> str | None:
        """The text before this one, if it is known. The same again, for a repeated delivery."""
        before, latest = self._texts.pop(note_id, (None, None))
        previous = before if text == latest else latest
        if len(text) <= LONGEST_TEXT:
            self._texts[note_id] = previous, text
        if len(self._texts) > MOST_NOTES:
            del self._texts[next(iter(self._texts))]
        return previous
