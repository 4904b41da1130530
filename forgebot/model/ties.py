"""Writes the first line of a pull request, which names its issue and who asked for it. No I/O.

The line comes first because a code fence that the text leaves open would swallow a last one.
"""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark")
_EVERYWHERE = r"close[sd]?|fix(?:e[sd])?|resolve[sd]?"
"""The words that close an issue on every forge."""
_ANYWHERE = rf"{_EVERYWHERE}|closing|fixing|resolving|implement(?:s|ed|ing)?"


@dataclass(frozen=True, kw_only=True)
class Ties:
    """What a pull request belongs to. Work that no issue or person asked for has no ties."""

    repo_name: str
    issue: int = 0
    pull: str = ""
    """How the forge writes the pull request that the thread began on, such as `!7`."""
    requester: str = ""

    def tie(self, text: str, *, partial: bool) -> str:
        """Put the line before a text. With `partial`, nothing in the result closes the issue."""
        text = self._line().sub("", text).lstrip("\r\n")
        parts = []
        if self.issue and partial:
            text = self.without_closing(text)
            parts.append(f"Part of #{self.issue}.")
        elif self.issue:
            parts.append(f"{'For' if self.is_closed_by(text) else 'Closes'} #{self.issue}.")
        elif self.pull:
            parts.append(f"For {self.pull}.")
        if self.requester:
            parts.append(f"Requested by @{self.requester}.")
        return "\n\n".join(filter(None, [" ".join(parts), text]))

    def requester_in(self, text: str) -> str:
        """Return the login that a pull request's line names, or "" if it names none."""
        return next(filter(None, (found[1] for found in self._line().finditer(text))), "")

    def is_closed_by(self, text: str) -> bool:
        """Say whether a text is sure to close the issue. A keyword in code does not count."""
        closing = re.compile(rf"(?<!\S)(?:{_EVERYWHERE}):? #{self.issue}[.,]?(?!\S)", re.I)
        if not closing.search(text):
            return False
        spans = (span for block in _MARKDOWN.parse(text) for span in block.children or ())
        return any(span.type == "text" and closing.search(span.content) for span in spans)

    def without_closing(self, text: str) -> str:
        """Turn each "Fixes #7" and the like, where 7 is this issue, into "Relates to #7"."""
        repo = re.escape(self.repo_name)
        issue = rf"(?:(?:{repo})?#|https?://\S{{1,200}}?/{repo}(?:/-)?/issues/){self.issue}\b"
        # GitLab also closes every issue of a list.
        between = r"[*_]{0,2}:?[*_]{0,2}\s{1,9}(?:issues? )?(?:#\d+,? (?:and )?){0,20}"
        closing = rf"(?<![^\W_])(?:{_ANYWHERE})(?={between}\[?{issue})"
        return re.sub(closing, _harmless, text, flags=re.I)

    def _line(self) -> re.Pattern[str]:
        """Match the line as it is written now or was before, also when an agent has copied it."""
        origin = re.escape(self.pull or f"#{self.issue}")
        lead = rf"(?:Closes|Part of|For) {origin}\."
        line = rf"(?:(?:{lead} )?Requested by @(\S+)\.|{lead})"
        return re.compile(rf"^{line}[ \t\r]*(?:\n|\Z)", re.MULTILINE)


def _harmless(keyword: re.Match[str]) -> str:
    return "Relates to" if keyword[0][0].isupper() else "relates to"
