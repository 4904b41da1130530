"""Gathers what a person needs to decide on a delivery's commit, for its card. No I/O."""

import shlex
from collections.abc import Callable

from forgebot.features.delivery import required_checks, wording
from forgebot.features.delivery.state import MERGE_STAGES, OWN_CHECKS, Delivery, Evidence
from forgebot.forges.model import worst_first
from forgebot.reports import Report
from forgebot.services.findings.model import Finding
from forgebot.services.questions.wording import excerpt

Mask = Callable[[str], str]

LONGEST_TEXT = 3000
OUTPUT_LINES = 10
MOST_LISTED = 50


def facts(state: Delivery, mask: Mask, cost: str) -> Report:
    """Describe the task, and the diff, tests, findings and checks of the current commit."""
    review, verification = state.review, state.verification
    current = state.found_by(review)
    return {
        "task": excerpt(mask(state.task).strip(), LONGEST_TEXT),
        "asker": state.asker.login,
        "issue": mask(state.title),
        "commit": wording.short(state.commit),
        "base": mask(state.head.base_branch) if state.head else "",
        "method": state.merge_method,
        "warning": mask(state.voided),
        "diff": review and review.diff,
        "paths": [mask(each.path) for each in review.diff.largest]
        if review and review.diff
        else [],
        "test_run": verification and verification.run_id,
        "tests": [_test(each, mask) for each in verification.evidence] if verification else [],
        "reviewer": review and review.agent,
        "verdict": wording.review_verdict(state),
        "findings": [_finding(each, mask) for each in current[:MOST_LISTED]],
        "more_findings": max(len(current) - MOST_LISTED, 0),
        "settled": len(state.findings) - len(current),
        "budget": state.budget,
        "cost": cost,
        "decides_merge": state.stage in MERGE_STAGES,
        "checks": _checks(state, mask),
    }


def _test(evidence: Evidence, mask: Mask) -> Report:
    # Masked before it is cut, since half a secret would not be recognised.
    last_lines = "\n".join(mask(evidence.output).rstrip().split("\n")[-OUTPUT_LINES:])
    return {
        "command": mask(shlex.join(evidence.command)),
        "status": evidence.status,
        "seconds": evidence.seconds,
        "output": last_lines[-LONGEST_TEXT:],
    }


def _finding(found: Finding, mask: Mask) -> Report:
    texts = {name: mask(getattr(found, name)) for name in ("title", "where", "text", "reason")}
    return {
        "id": found.id,
        "severity": found.severity,
        "dismissed_by": found.dismissed_by,
        **{name: excerpt(text, LONGEST_TEXT) for name, text in texts.items()},
    }


def _checks(state: Delivery, mask: Mask) -> list[Report] | None:
    """List the forge's own checks and the required ones that are missing, or None if unknown."""
    if state.checks is None:
        return None
    theirs = [each for each in state.checks if each.name not in OWN_CHECKS]
    theirs.sort(key=worst_first)
    missing = required_checks.missing(state.required_checks, state.checks)
    return [
        {"name": mask(c.name), "state": c.state, "url": mask(c.url), "summary": mask(c.summary)}
        for c in theirs
    ] + [
        {"name": required_checks.spelt(name), "state": "missing", "url": "", "summary": ""}
        for name in missing
    ]
