"""Words a review: a short summary, and a comment for each finding that has a line. No I/O."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from forgebot.config.repo_file import FILE
from forgebot.forges.review_text import LineComment, NewReview
from forgebot.model import markdown
from forgebot.model.wording import clipped, code, count, fenced, paragraphs
from forgebot.services.findings.ledger import MOST_INLINE, MOST_MINOR
from forgebot.services.findings.model import Finding, Report

NAMED = 5
LISTED = 20
LONGEST_IN_SUMMARY = 1200


def review(
    key: str, report: Report, head: str, handle: str, mask: Callable[[str], str]
) -> NewReview:
    """Write a review. `head` is the pull request's commit now, which may be a later one."""
    grave = [each for each in report.new if each.severity != "minor"]
    inline = [each for each in grave[:MOST_INLINE] if each.anchor]
    rest = [each for each in grave if each not in inline]
    comments = tuple(_comment(each, handle, mask) for each in inline)
    summary = mask(_summary(report, rest, head, handle))
    return NewReview(key=key, commit=report.commit, summary=summary, comments=comments)


def _comment(finding: Finding, handle: str, mask: Callable[[str], str]) -> LineComment:
    assert finding.anchor
    text = paragraphs(_heading(finding), markdown.closed(finding.text), _offer(finding, handle))
    replaced = mask("".join(f"{line}\n" for line in finding.quote))
    # With its line ending, a last line that is empty is shown too.
    suggestion = finding.suggestion and f"{finding.suggestion}\n"
    return replace(
        finding.anchor, key=finding.id, text=mask(text), suggestion=suggestion, replaced=replaced
    )


def _summary(report: Report, unplaced: Sequence[Finding], head: str, handle: str) -> str:
    notes = list(_notes(report, head))
    if not (report.new or report.fixed or report.still_open):
        return " ".join([_verdict(report), *notes])
    minor = [each for each in report.new if each.severity == "minor"]
    earlier = [*_fates("Fixed", report.fixed), *_fates("Still open", report.still_open)]
    how = ""
    if report.new:
        dismiss = f"`@{handle} /dismiss {report.new[0].id} REASON`"
        how = f"<sub>Reply under a finding to discuss it, or settle it with {dismiss}.</sub>"
    return paragraphs(
        _verdict(report),
        markdown.closed(report.summary) if report.new else "",
        "\n".join(earlier),
        " ".join(notes),
        *(_in_full(each, handle) for each in unplaced[:LISTED]),
        "\n".join(f"- {_heading(each)} {_at(each)}" for each in unplaced[LISTED:]),
        _folded(minor, handle),
        how,
    )


def _verdict(report: Report) -> str:
    counts = Counter(each.severity for each in report.new)
    subject = report.commit[:10]
    if since := report.scope.since[:10]:
        subject = f"the changes from {since} to {subject}"
    if report.new:
        new = "new " * bool(report.fixed or report.still_open)
        kinds = ", ".join(f"{amount} {severity}" for severity, amount in counts.items())
        return f"**{count(len(report.new), f'{new}finding')}** in {subject}: {kinds}."
    nothing = "No new findings" if report.fixed or report.still_open else "No findings"
    if report.unread:
        return f"⚠️ **Only partly reviewed.** {nothing} in what was read of {subject}."
    return f"{'' if report.still_open else '✅ '}**{nothing}** in {subject}."


def _notes(report: Report, head: str) -> list[str]:
    """Say what the review does not cover."""
    scope, notes = report.scope, []
    if scope.focus:
        notes.append(f"The focus was {code(clipped(scope.focus, 200))}.")
    if report.unread:
        why = ", since the diff is too large for one prompt" * bool(scope.overflow)
        notes.append(f"Not covered{why}: {_paths(report.unread)}.")
    if read := [path for path in scope.overflow if path not in report.unread]:
        notes.append(f"The reviewer says that it read {count(len(read), 'file')} in the checkout.")
    for reason in dict.fromkeys(scope.skipped.values()):
        if reason != "ignored":
            paths = [path for path, why in scope.skipped.items() if why == reason]
            notes.append(f"Skipped as {reason}: {_paths(paths)}.")
    if head != report.commit:
        notes.append(f"The pull request has since moved to {head[:10]}, which this does not cover.")
    notes += (f"`{FILE}` has a mistake: {code(each[:300])}." for each in scope.mistakes)
    return notes


def _fates(fate: str, findings: Sequence[Finding]) -> list[str]:
    """List earlier findings by their titles. Of many, the minor ones get only their ids."""
    named = [e for e in findings if e.severity != "minor" or len(findings) <= NAMED][:LISTED]
    lines = [f"- {fate}: {_linked(each)} {_plain(each.title)}" for each in named]
    if others := [each.id for each in findings if each not in named]:
        more = f" and {len(others) - LISTED} more" * (len(others) > LISTED)
        lines.append(f"- {fate}: {', '.join(others[:LISTED])}{more}")
    return lines


def _folded(minor: Sequence[Finding], handle: str) -> str:
    if not minor:
        return ""
    left_out = len(minor) - MOST_MINOR
    return paragraphs(
        f"<details><summary>{count(len(minor), 'minor finding')}</summary>",
        *(_in_full(each, handle) for each in minor[:MOST_MINOR]),
        f"Not shown: {left_out} more." if left_out > 0 else "",
        "</details>",
    )


def _in_full(finding: Finding, handle: str) -> str:
    change = ""
    if finding.suggestion is not None:
        added = finding.suggestion.split("\n") if finding.suggestion else []
        lines = [*(f"-{line}" for line in finding.quote), *(f"+{line}" for line in added)]
        change = fenced("\n".join(lines)).replace("text\n", "diff\n", 1)
    text = markdown.closed(clipped(finding.text, LONGEST_IN_SUMMARY))
    return paragraphs(f"{_heading(finding)} {_at(finding)}", text, _offer(finding, handle), change)


def _heading(finding: Finding) -> str:
    return f"**{finding.id}: {_plain(finding.title)}** ({finding.severity})"


def _at(finding: Finding) -> str:
    old = " of the old version" * bool(finding.old_side and finding.line)
    return f"in {code(finding.where)}{old}" if finding.file else ""


def _offer(finding: Finding, handle: str) -> str:
    offer = f"`@{handle} /apply {finding.id}` commits the change below."
    return "" if finding.suggestion is None else offer


def _linked(finding: Finding) -> str:
    url = finding.posted.url if finding.posted else ""
    return f"[{finding.id}](<{url}>)" if url else finding.id


def _plain(title: str) -> str:
    """Keep a title's `code`, and turn any other markup in it into text."""
    pieces = re.split(r"((?<!`)`[^`]+`(?!`))", title)
    pieces[::2] = (re.sub(r"[\\`*_<\[~&$]", r"\\\g<0>", piece) for piece in pieces[::2])
    return "".join(pieces)


def _paths(paths: Sequence[str]) -> str:
    more = f" and {count(len(paths) - NAMED, 'more file')}" * (len(paths) > NAMED)
    return ", ".join(code(path[:200]) for path in paths[:NAMED]) + more
