"""Works out a file's new bytes for `/apply` and `/remember`. No I/O."""

import codecs
import re
from collections.abc import Sequence
from itertools import pairwise

from forgebot.errors import Refusal
from forgebot.services.findings.model import Finding

HEADING = "# Decisions\n\n"


def require_suggestion(finding: Finding) -> None:
    """Raise `Refusal` unless a finding has a suggestion that is still wanted."""
    if finding.applied_in and not finding.is_placed:
        raise Refusal(f"{finding.id} was already applied, in {finding.applied_in[:10]}.")
    if finding.dismissed_by or finding.fixed_in:
        raise Refusal(f"{finding.id} is {'fixed' if finding.fixed_in else 'dismissed'}.")
    if finding.suggestion is None:
        raise Refusal(
            f"{finding.id} has no suggestion. To have it fixed, mention me with that task."
        )


def changed_lines(finding: Finding) -> Refusal:
    return Refusal(f"The lines of {finding.id} have changed since it was reported.")


def with_suggestions(content: bytes, findings: Sequence[Finding]) -> bytes:
    """Replace the lines of one file's findings. All other bytes stay, line endings included."""
    ordered = sorted(findings, key=lambda each: each.line or 0)
    for one, other in pairwise(ordered):
        if (other.line or 0) <= one.last_line:
            raise Refusal(
                f"{one.id} and {other.id} change the same lines, so only one can be applied."
            )
    body = content.removeprefix(codecs.BOM_UTF8)
    lines = re.findall(rb"[^\n]*\n|[^\n]+", body)
    # From the bottom, so that the numbers above stay true.
    for finding in reversed(ordered):
        start, suggestion = (finding.line or 1) - 1, finding.suggestion or ""
        old = lines[start : finding.last_line]
        shown = [_split(line)[0].decode(errors="backslashreplace") for line in old]
        if [*map(_unmarked, finding.quote)] != [*map(_unmarked, shown)]:
            raise changed_lines(finding)
        if not (_is_utf8(b"".join(old)) and (suggestion.isascii() or _is_utf8(body))):
            raise Refusal(f"The file of {finding.id} is not UTF-8, so its suggestion may not fit.")
        ending = _split(old[0])[1] or _ending_of(body)
        new = ending.join(_unmarked(suggestion).encode().split(b"\n")) + _split(old[-1])[1]
        lines[start : finding.last_line] = [new] if suggestion else []
    return content[: len(content) - len(body)] + b"".join(lines)


def with_decision(content: bytes, decision: str) -> bytes:
    """Add a decision to the end of the file, in the line endings that it has."""
    if not _is_utf8(content) or b"\0" in content:
        raise Refusal("The file of decisions is not UTF-8 text. Save it as UTF-8.")
    content = content or HEADING.encode()
    held = (line.lstrip("-* ").rstrip(". ") for line in content.decode("utf-8-sig").splitlines())
    if decision.rstrip(". ").casefold() in map(str.casefold, held):
        raise Refusal("That is among the decisions already.")
    ending = _ending_of(content)
    return content + ending * (not content.endswith(b"\n")) + f"- {decision}".encode() + ending


def _split(line: bytes) -> tuple[bytes, bytes]:
    """Split a line into its text and its ending."""
    text = line.removesuffix(b"\n").removesuffix(b"\r")
    return text, line[len(text) :]


def _ending_of(content: bytes) -> bytes:
    return b"\r\n" if 2 * content.count(b"\r\n") > content.count(b"\n") else b"\n"


def _unmarked(text: str) -> str:
    return text.removeprefix("\ufeff")


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="replace").encode() == content
