"""Words a delivery's comments and questions. A question must also read well as raw Markdown."""

import shlex
import textwrap
from collections.abc import Sequence

from forgebot.features.delivery import plans, policy, progress, required_checks
from forgebot.features.delivery.inputs import Facts
from forgebot.features.delivery.state import OWN_CHECKS, Delivery, Evidence, Outcome, Verification
from forgebot.model.wording import block, code, count, duration, paragraphs
from forgebot.services.findings.model import Finding
from forgebot.services.questions.wording import excerpt

LISTED = 20
LONGEST_EXPLANATION = 3000
BRINGS_BACK = (
    "A force-push has dropped commits from the base branch. If this pull request holds any of "
    "them, merging it brings them back."
)
_OUTCOMES: dict[Outcome | None, str] = {
    "live": "✅ **Delivered and live.**",
    "merged": "✅ **Merged.**",
    "reviewed": "🔎 **Reviewed.**",
    "rejected": "⏹️ **Delivery rejected.**",
    "stopped": "⏹️ **Delivery stopped.**",
    "closed": "⏹️ **Delivery ended.**",
}


def short(commit: str | None) -> str:
    return (commit or "")[:10]


def listed(lines: Sequence[str], indent: str = "") -> str:
    more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
    return "\n".join(f"{indent}- {line}" for line in [*lines[:LISTED], *more])


def ending(state: Delivery) -> str:
    return f"{_OUTCOMES[state.outcome]} {state.remark}"


def stands(state: Delivery) -> str:
    """Say in one sentence where a delivery stands."""
    return f"A delivery is under way ({progress.doing(state)})."


def record(state: Delivery, facts: Facts, *, lists_findings: bool = True) -> str:
    """List all that is known of the current commit: plan, verification, review and cost."""
    if not state.policy:
        return ""
    lines = []
    if state.approved_plan:
        lines.append(f"- Plan: {state.plan_path}, approved as {short(state.approved_plan)}")
    if state.head:
        base = code(state.head.base_branch)
        lines.append(f"- Commit: {state.commit}, into {base}, in {state.pull_url}")
    if state.verification:
        lines += _verified(state, state.verification)
    if review := state.review:
        same = ", which also built it, in a fresh conversation" * (review.agent in state.builders)
        verdict = review_verdict(state)
        lines.append(f"- Review by {code(review.agent)}{same}: {verdict}")
    if state.findings and lists_findings:
        # What is still there comes first, since the list may be cut.
        current = state.found_by(review)
        every = [*current, *(each for each in state.findings.values() if each not in current)]
        fates = [f"{finding(each)}: {_fate(state, each)}" for each in every]
        lines += ["- Findings:", listed(fates, "  ")]
    if state.head and not state.review_only and (terms := _terms_of_merge(state)):
        lines.append(f"- Merge: {terms}")
    if state.approved_by:
        lag = ", even if the base moves after the last verification" * state.may_lag
        lines.append(f"- Approved by {code(state.approved_by)}{lag}")
    if state.runs:
        budget = state.budget
        allowed = max(state.rules.review_rounds, budget.reviews_granted)
        failures = count(budget.failures, "failed verification")
        lines.append(f"- Rounds: {budget.reviews} of {count(allowed, 'review')}, {failures}")
        lines.append(f"- Time at work: {duration(budget.seconds)}. Cost: {facts.cost}")
    return paragraphs("\n".join(lines), failure(state))


def _terms_of_merge(state: Delivery) -> str:
    rules = state.merge_rules
    if rules is None:
        return ""
    terms = [f"by {code(state.merge_method)}"] if state.merge_method else []
    if required := state.required_checks[:LISTED]:
        terms.append(f"after {', '.join(code(required_checks.spelt(each)) for each in required)}")
    if rules.has_queue:
        terms.append("but the base has a merge queue, so a person may have to add it there")
    return ", ".join(terms)


def _verified(state: Delivery, verification: Verification) -> list[str]:
    if verification.forbidden:
        paths = [code(path[:200]) for path in verification.forbidden]
        return ["- Verification failed, since it may not change:", listed(paths, "  ")]
    if verification.conflict:
        return [
            f"- Verification failed, since it conflicts with the base at {short(verification.base)}"
        ]
    source = f"in run {verification.run_id}"
    if verification.base:
        source += f", with the base at {short(verification.base)}"
    if verification.commit != state.commit:
        source += f", reused from {short(verification.commit)}, which has the same files"
    verdict = "passed" if verification.passed else "failed"
    return [f"- Verification {verdict} {source}:", listed([*map(ran, verification.evidence)], "  ")]


def ran(evidence: Evidence) -> str:
    command = code(shlex.join(evidence.command)[:200])
    return f"{command} exited with {evidence.status} after {duration(evidence.seconds)}"


def finding(found: Finding) -> str:
    where = f" at {code(found.where)}" if found.where else ""
    return f"{found.id} ({found.severity}) {code(found.title)}{where}"


def _fate(state: Delivery, found: Finding) -> str:
    """Say what has become of a finding."""
    if found.dismissed_by:
        return f"dismissed by {code(found.dismissed_by)}, {code(excerpt(found.reason, 200))}"
    if not state.review:
        return "awaits the next review"
    if found.id in state.review.findings:
        return "open" if found in state.blockers(state.review) else "left as it is"
    return "fixed" if found.was_fixed or found.fixed_in else "no longer reported"


def review_verdict(state: Delivery) -> str:
    if blockers := state.blockers(state.review):
        return f"{count(len(blockers), 'finding')} to fix"
    if state.review and state.review.unread:
        return f"nothing that blocks, but {count(state.review.unread, 'file')} not read"
    return "nothing that blocks" if state.found_by(state.review) else "clean"


def failure(state: Delivery) -> str:
    """Show the output with which the current commit has failed verification, if it has."""
    verification = state.verification
    if verification is None or verification.passed or verification.forbidden:
        return ""
    output = verification.conflict or verification.evidence[-1].output
    return block(output) if output else ""


def explanation(state: Delivery) -> str:
    """Quote what the last agent that built or fixed has said."""
    said = excerpt(state.explanation.strip(), LONGEST_EXPLANATION)
    return said and paragraphs("The agent said:", textwrap.indent(said, "> ", lambda _: True))


def plan_question(state: Delivery, handle: str) -> str:
    assert state.plan
    name = short(plans.digest(state.plan))
    title = "The plan has changed. Approve" if state.approved_plan else "Approve"
    how = (
        f"`@{handle} /approve` accepts exactly the text below, which is in {state.plan_path}. "
        f"`Revise: what to change` asks for another, and `@{handle} /reject REASON` ends this."
    )
    quoted = textwrap.indent(state.plan.strip(), "> ", lambda _: True)
    return paragraphs(f"{title} plan {name}?", how, quoted)


def decision_question(state: Delivery, facts: Facts) -> str:
    how = (
        f"`@{facts.handle} /approve` merges this commit once the forge's own checks pass. A new "
        f"commit voids that. `@{facts.handle} /reject REASON` ends the delivery."
    )
    theirs = (each for each in state.checks or () if each.name not in OWN_CHECKS)
    red = [code(each.name[:200]) for each in theirs if each.state == "failure"]
    failed = f"These checks have already failed:\n{listed(red)}" if red else ""
    title = f"Merge {short(state.commit)}?"
    return paragraphs(title, state.voided, failed, how, record(state, facts))


def busy_base_question(state: Delivery, handle: str) -> str:
    assert state.head
    why = (
        f"It has passed verification again {count(state.base_moves, 'time')} since the approval, "
        f"and each time {code(state.head.base_branch)} had moved on before the merge."
    )
    how = f"`@{handle} /approve` verifies it once more, and then merges whatever lands meanwhile."
    return paragraphs(f"Merge {short(state.commit)} although its base keeps moving?", why, how)


def unreported_checks(state: Delivery, missing: Sequence[str], reported: Sequence[str]) -> str:
    waited = duration(required_checks.PATIENCE_SECONDS)
    return paragraphs(
        f"After {waited}, {short(state.commit)} still lacks:",
        listed([code(name) for name in missing]),
        "These were reported:" if reported else "No check was reported at all.",
        listed([code(name[:200]) for name in reported]),
        "Start them, or correct their names in `required_checks` or in the branch's protection.",
    )


def refused_merge(state: Delivery) -> str:
    reason = state.refusal or state.remark
    rules = state.merge_rules
    return paragraphs(
        block(reason) if reason else "",
        "The base branch has a merge queue: add it there." if rules and rules.has_queue else "",
        f"The pull request stays open, and the approval of {short(state.commit)} holds. If "
        "somebody merges it by hand, the delivery goes on from there.",
    )


def halt_question(state: Delivery, facts: Facts, reason: str, retry: str) -> str:
    ways = [f"`@{facts.handle} /retry` {retry}", "push a commit yourself"]
    if state.blockers(state.review):
        ways.append(f"`@{facts.handle} /dismiss ID REASON` settles a finding")
    said = (
        explanation(state)
        if state.commit in (None, state.fixed_commit, state.unbuilt_commit)
        else ""
    )
    return paragraphs(
        f"{reason} Go on?", state.voided, f"{', or '.join(ways)}.", said, record(state, facts)
    )


def triage_question(state: Delivery, facts: Facts) -> str:
    how = (
        f"`@{facts.handle} /dismiss ID REASON` settles a finding, and `@{facts.handle} /approve` "
        "has the others fixed."
    )
    blockers = count(len(state.blockers(state.review)), "finding")
    return paragraphs(f"Fix {blockers} of {short(state.commit)}?", how, record(state, facts))


def adoption_question(state: Delivery, handle: str) -> str:
    how = (
        f"It comes from a fork, so look at {state.commit} first. `@{handle} /approve` runs its "
        "code in the sandbox and has it reviewed. That merges nothing."
    )
    return paragraphs(f"Verify the new commit {short(state.commit)}?", how)


def fault_question(summary: str, detail: str, handle: str) -> str:
    how = f"This costs no round. `@{handle} /retry` tries again."
    return paragraphs(summary, detail, how)


def wrong_policy(problem: str, default_branch: str) -> str:
    where = f"Commit a file like this to {code(default_branch)}, as {policy.FILE}:"
    return paragraphs(block(problem), where, f"```toml\n{policy.EXAMPLE}\n```")


def pull_request(state: Delivery) -> str:
    """Write a pull request's text, without the line that names its issue and requester."""
    plan = f" The plan is in {state.plan_path}." if state.approved_plan else ""
    lead = f"A verified delivery.{plan} Its status is kept in #{state.place.number}."
    return paragraphs(lead, "The builder says:" if state.account else "", state.account)
