"""Files a review's findings among a pull request's earlier ones. No I/O."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from forgebot.services.findings import positions
from forgebot.services.findings.answers import LONGEST_TEXT, Answer
from forgebot.services.findings.diffs import FileDiff
from forgebot.services.findings.model import Finding, Findings, Report, Scope, Severity

MOST_INLINE, MOST_MINOR = 30, 8
"""How many findings of one review get a comment of their own, and how many minor ones are shown."""
LONGEST_FOLDED_CHANGE = 2000
LONGEST_REASON = 1000
_FILLER = re.compile(
    r"an?|and|are|as|at|be|by|can|does|for|if|in|is|it|its|may|of|on|or|that|the|this|to|when|with"
)


@dataclass(frozen=True, kw_only=True)
class View:
    """What git says of a pull request at one commit."""

    commit: str
    fork_point: str = ""
    """The commit of the base branch that its diff starts from."""
    files: Sequence[FileDiff] = ()
    existing: Collection[str] = ()
    """Of the paths that were asked about, those that the commit has."""
    changes: Mapping[str, Mapping[str, FileDiff]] = field(default_factory=dict)
    """For each earlier commit that git still has, how the findings' files changed since."""

    def follow(self, finding: Finding) -> Finding:
        """Carry a finding to this commit. Release 0.2.0 stored none with it, so those stay put."""
        if finding.commit in ("", self.commit):
            return replace(finding, commit=self.commit)
        if finding.commit not in self.changes:
            return replace(finding, commit=self.commit, is_placed=False)
        return positions.follow(finding, self.commit, self.change_to(finding))

    def change_to(self, finding: Finding) -> FileDiff | None:
        return self.changes.get(finding.commit, {}).get(finding.file)


def record(
    known: Findings, answer: Answer, view: View, scope: Scope, resolved: Collection[str] = ()
) -> tuple[Report, dict[str, Severity]]:
    """Update `known` with a review. Returns its report, and the severity of all that it reported.

    `resolved` has the findings whose discussions people have closed, which are not listed as open.
    """
    has_moved = {name for name, each in known.items() if each.commit != view.commit}
    edits = {name: view.change_to(each) for name, each in known.items()}
    adjoined = {name for name, change in edits.items() if _adds_beside(known[name], change)}
    known |= {name: view.follow(each) for name, each in known.items() if not each.fixed_in}
    placed = (positions.place(each, view.files, view.existing) for each in answer.findings)
    wanted = (each for each in placed if scope.skipped.get(each.file) != "ignored")
    reported: dict[str, Severity] = {}
    new = []
    for found in _merged([replace(each, commit=view.commit) for each in wanted]):
        earlier = _repeated(found, [each for name, each in known.items() if name not in reported])
        name = earlier.id if earlier else f"F{len(known) + 1}"
        reported[name] = found.severity
        # What was folded away or dismissed as minor is news once it turns out to be grave.
        if earlier is None or earlier.fixed_in or earlier.severity == "minor" != found.severity:
            known[name] = replace(found, id=name, was_fixed=bool(earlier and earlier.was_fixed))
            new.append(known[name])
        elif not earlier.is_placed and found.line:
            # A suggestion that nobody was shown must never be applied, so the old one stays.
            earlier.line, earlier.end_line = found.line, found.end_line
            earlier.is_outdated = False
    absent = [each for name, each in known.items() if each.is_open and name not in reported]
    named = answer.fixed
    if named is None:
        # Silence alone fixes nothing. It does where the lines have changed, or where the file has
        # and the reviewer has shown, by repeating another finding, that it lists what remains.
        has_repeats = len(reported) > len(new)
        named = {e.id for e in absent if e.is_outdated or (has_repeats and edits[e.id])} | adjoined
    mended = {*named, *(each.id for each in absent if each.applied_in or each.was_fixed)}
    fixed = [each for each in absent if each.id in has_moved and each.id in mended]
    for each in fixed:
        each.fixed_in = view.commit
    _drop_unseen_suggestions(new)
    shown = {*resolved, *(each.id for each in new)}
    report = Report(
        commit=view.commit,
        summary=answer.summary,
        scope=scope,
        unread=scope.overflow if answer.unread is None else answer.unread,
        new=tuple(new),
        fixed=tuple(fixed),
        still_open=tuple(each for each in known.values() if each.is_open and each.id not in shown),
    )
    return report, reported


def dismiss(known: Findings, ids: Sequence[str], person: str, reason: str) -> None:
    for name in ids:
        known[name].dismissed_by, known[name].reason = person, reason[:LONGEST_REASON]


def _adds_beside(finding: Finding, change: FileDiff | None) -> bool:
    """Tell whether lines were put right above or below a finding's, as a missing check is."""
    hunks = change.hunks if change and finding.line and not finding.old_side else ()
    added = (hunk for hunk in hunks if all(row.old is None for row in hunk.rows))
    return any(hunk.old_start in (finding.line, finding.last_line + 1) for hunk in added)


def _drop_unseen_suggestions(new: Sequence[Finding]) -> None:
    """Forget the suggestions that the review has no room to show, so that none is applied blind."""
    minor = [each for each in new if each.severity == "minor"]
    grave = [each for each in new if each.severity != "minor"]
    long = [e for e in minor if len(f"{e.quote}{e.suggestion}") > LONGEST_FOLDED_CHANGE]
    for each in (*grave[MOST_INLINE:], *minor[MOST_MINOR:], *long):
        each.suggestion = None


def _merged(found: Sequence[Finding]) -> list[Finding]:
    """Join the reports of one fault at several lines into one finding, keeping the gravest."""
    first: dict[tuple[str, ...], Finding] = {}
    for each in found:
        kept = first.setdefault(_identity(each), each)
        if (each.line, each.text) != (kept.line, kept.text):
            more = f"{kept.text}\n\nAlso at {each.where}: {each.text}"
            kept.text = more[: 2 * LONGEST_TEXT]
    return list(first.values())


def _identity(finding: Finding) -> tuple[str, ...]:
    return finding.file, *re.findall(r"\w+", finding.title.casefold())


def _repeated(found: Finding, known: Sequence[Finding]) -> Finding | None:
    """Find the earlier finding that this one repeats, perhaps in other words."""
    scores = [(_likeness(found, each), each) for each in known]
    score, best = max(scores, key=lambda pair: pair[0], default=(0, None))
    return best if score else None


def _likeness(found: Finding, earlier: Finding) -> float:
    """Score how surely two findings are one. 0 means that they are not.

    A wrong match hides a fault, which is worse than a repetition. So other words count only on the
    same lines, and not for a finding that is fixed, whose place a new fault may well have taken.
    """
    if found.id == earlier.id:
        return 4
    if _identity(found) == _identity(earlier):
        return 3
    if found.file != earlier.file or earlier.fixed_in or earlier.is_outdated:
        return 0
    if (found.line or 0) > earlier.last_line or (earlier.line or 0) > found.last_line:
        return 0
    titles = _shared(_stems(found.title), _stems(earlier.title))
    texts = _shared(*(_stems(f"{each.title} {each.text}") for each in (found, earlier)))
    return titles + texts if max(titles, texts) >= 0.5 else 0


def _stems(text: str) -> set[str]:
    words = re.findall(r"\w+", text.casefold())
    return {word[:4] for word in words if not _FILLER.fullmatch(word)}


def _shared(one: set[str], other: set[str]) -> float:
    """Return the share of the smaller set that both have. One word in common proves nothing."""
    both = len(one & other)
    return both / min(len(one), len(other)) if both > 1 else 0
