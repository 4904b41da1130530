"""Marks the part of a pull request's text that holds a delivery's record. No I/O."""

import re

from forgebot.model.wording import paragraphs

_START, _END = "<!-- delivery record -->", "<!-- end of delivery record -->"
_SECTION = re.compile(rf"{_START}(?:(?!{_START}).)*?{_END}", re.DOTALL)


def within(description: str, record: str) -> str:
    """Put the section in place of the earlier one, or at the end. The rest of the text stays."""
    section = paragraphs(_START, record.replace(_START, "").replace(_END, ""), _END)
    changed, found = _SECTION.subn(lambda _: section, description, count=1)
    return changed if found else paragraphs(description.rstrip(), section)


def carried_over(old: str, new: str) -> str:
    """Return a new text with the old one's section, in place of any copy that it has of it."""
    section = _SECTION.search(old)
    if section is None:
        return new
    own = _SECTION.sub("", new).replace(_START, "").replace(_END, "")
    return paragraphs(own.rstrip(), section[0])
