"""Keeps an agent's answer within the size that can be reported."""

import re
from collections import deque

from forgebot_agents.wire import MAX_ANSWER_CHARACTERS

HEAD_CHARACTERS = MAX_ANSWER_CHARACTERS // 2
TAIL_CHARACTERS = MAX_ANSWER_CHARACTERS - HEAD_CHARACTERS
MARGIN = 5000
"""Room for the note, and for masked secrets that are longer than the originals."""
GAP = "\n\n[…]\n\n"


class Answer:
    """Collects text in bounded memory. Too long a text loses its middle, and says so."""

    def __init__(self, text: str = "") -> None:
        self._length = 0
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._tail_length = 0
        self.add(text)

    def add(self, text: str) -> None:
        room = max(0, HEAD_CHARACTERS - self._length)
        self._length += len(text)
        if head := text[:room]:
            self._head.append(head)
        if tail := text[room:][-TAIL_CHARACTERS:]:
            self._tail.append(tail)
            self._tail_length += len(tail)
            while self._tail_length - len(self._tail[0]) >= TAIL_CHARACTERS:
                self._tail_length -= len(self._tail.popleft())

    def __str__(self) -> str:
        head, tail = "".join(self._head), "".join(self._tail)
        if self._length <= MAX_ANSWER_CHARACTERS:
            return head + tail
        head = _without_cut_word(head[:-MARGIN][::-1])[::-1]
        tail = _without_cut_word(tail[MARGIN - TAIL_CHARACTERS :])
        lost = self._length - len(head) - len(tail)
        # The note comes first, where a comment that is cut again still shows it.
        note = (
            f"*This answer had {self._length:,} characters. "
            f"{lost:,} from its middle were not kept anywhere.*"
        )
        return f"{note}\n\n{head}{GAP}{tail}"


def _without_cut_word(text: str) -> str:
    """Drop the word at the start of the text, since half a secret would get past the masking."""
    return re.sub(rf"\A\S{{0,{MARGIN}}}", "", text)
