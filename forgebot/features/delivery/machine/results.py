"""Applies the results of a delivery's runs. Only a verdict on the code costs budget."""

import shlex
from collections import Counter
from collections.abc import Sequence

from forgebot.access import basis
from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import plans, wording
from forgebot.features.delivery.inputs import RunChanged, RunEnded
from forgebot.features.delivery.machine.step import VERIFY_CHECK, Step
from forgebot.features.delivery.state import (
    RUN_STAGES,
    DiffSize,
    Evidence,
    FileSize,
    PostReview,
    Review,
    Verification,
)
from forgebot.model.effects import Settle
from forgebot.model.wording import block, code
from forgebot.services.findings import ledger
from forgebot.services.findings.diffs import FileDiff
from forgebot.services.findings.reviewer import Examined

NOTHING_BUILT = "The agent pushed nothing."
NOTHING_CHANGED = "The pull request changes nothing."
LONGEST_ACCOUNT = 20_000
MOST_PLAN_RETURNS = 2
RUN_STATUSES_KEPT = 12
FILES_LISTED = 8
_NOT_THE_CODE = {
    75: "reported a fault of its environment",
    126: "could not be started",
    127: "was not found, or needs a program that was not",
    # As by the kernel, when memory runs out.
    **dict.fromkeys((137, 143, -9, -15), "was killed"),
}


def run_changed(step: Step, change: RunChanged) -> None:
    """Keep a run's status for the delivery's own, even once the delivery has ended."""
    state = step.state
    if change.run_id not in state.runs:
        state.runs.append(change.run_id)
    statuses = state.run_statuses | {change.run_id: change.status}
    state.run_statuses = dict(list(statuses.items())[-RUN_STATUSES_KEPT:])


def ended(step: Step, end: RunEnded) -> None:
    """Hand a run's result to the stage that waits for it."""
    state, result = step.state, end.result
    if result.run_id and result.run_id not in state.runs:
        state.runs.append(result.run_id)
    is_sequel = state.last_words is not None and not result.options.isolated
    if not ((end.is_awaited or is_sequel) and state.stage in RUN_STAGES):
        return
    if result.state == "cancelled" and result.text.startswith(basis.SINCE) and end.is_awaited:
        step.inspect(result.text)  # That look finds out whether the request or an answer lapsed.
        return
    state.bases = basis.whatever_the_words(state.bases)
    state.answers = {stage: each for stage, each in state.answers.items() if stage == "decision"}
    if result.options.isolated and state.head and result.commit not in (None, state.commit):
        step.fault(f"The run had checked out {wording.short(result.commit)}, a different commit.")
    elif result.options.commands:
        _executed(step, result)
    elif result.state != "done":
        _failed(step, result)
    elif state.stage == "planning":
        state.plan_draft = result.text
    elif state.stage == "reviewing":
        state.review_draft = end.agent or "", result.text
    else:
        _worked(step, result.text, end.agent)


def _failed(step: Step, result: Settle) -> None:
    summary, _, detail = (result.text or "It was cancelled.").partition("\n")
    # The thread has the failure of a run that is not quiet already.
    shown = block(detail) if detail.strip() and result.options.quiet else ""
    step.fault(f"The {step.state.stage} step did not finish. {summary}", shown)


def _executed(step: Step, result: Settle) -> None:
    """Judge the probes and verification commands, telling the environment's faults apart."""
    state, probes = step.state, step.state.rules.requires
    ran = [
        Evidence(command, each.status, each.seconds, each.detail)
        for command, each in zip(result.options.commands, result.executed, strict=False)
    ]
    if result.options.merge_with and ran:
        merge, *ran = ran
        if merge.status:
            _not_merged(step, merge, result.run_id)
            return
    for probe, each in zip(probes, ran, strict=False):
        if each.status or probe.expect not in each.output:
            name = code((probe.name or shlex.join(probe.probe))[:200])
            why = f"exited with {each.status}" if each.status else "lacks the expected output"
            step.fault(f"The probe {name} {why}.", block(each.output) if each.output else "")
            return
    if ran and (why := _NOT_THE_CODE.get(ran[-1].status, "")):
        summary = f"{code(shlex.join(ran[-1].command)[:200])} {why} (exit {ran[-1].status})."
        step.fault(summary, block(ran[-1].output) if ran[-1].output else "")
    elif result.state != "done" and not (ran and ran[-1].status):
        _failed(step, result)
    else:
        step.complete()
        state.is_probed = True
        if state.stage == "verifying":
            assert state.commit
            evidence = tuple(ran[len(probes) :])
            made = Verification(
                commit=state.commit, run_id=result.run_id, evidence=evidence, base=state.base_commit
            )
            step.emit(fx.KeepEvidence(state.tree, made))
            verified(step, made)
        step.inspect()


def _not_merged(step: Step, merge: Evidence, run_id: str | None) -> None:
    """Fail a commit that conflicts with its base. Any other trouble with the merge is a fault."""
    state = step.state
    assert state.commit
    if merge.status != 1 or "Automatic merge failed" not in merge.output:
        step.fault("Git could not merge the base branch into the commit.", block(merge.output))
        return
    step.complete()
    base, said = state.base_commit, merge.output
    verified(step, Verification(commit=state.commit, run_id=run_id, base=base, conflict=said))
    step.inspect()


def verified(step: Step, verification: Verification) -> None:
    """Record a verification, and report it as a commit status."""
    state = step.state
    state.verification = verification
    summary = "; ".join(wording.ran(each).replace("`", "") for each in verification.evidence)
    if verification.passed:
        reused = "Reused. " if verification.commit != state.commit else ""
        step.set_status(VERIFY_CHECK, "success", reused + summary, verification.run_id)
        return
    state.budget.failures += 1
    why = "conflicts with its base" if verification.conflict else "changes paths that it may not"
    summary = summary.rpartition("; ")[2] or f"It {why}"
    step.set_status(VERIFY_CHECK, "failure", summary, verification.run_id)


def planned(step: Step, plan: plans.CheckedPlan) -> None:
    """Accept the agent's checked plan. A flawed one goes back to it, and in the end to a person."""
    state, draft = step.state, step.state.plan_draft or ""
    state.plan_flaw = plan.flaw or ""
    state.flawed_plan = draft[: 2 * plans.LONGEST] if plan.flaw else ""
    if plan.flaw and state.plan_returns >= MOST_PLAN_RETURNS:
        tries, state.plan_returns = state.plan_returns + 1, 0
        step.fault(f"The agent's answer is no plan, after {tries} tries. {plan.flaw}", block(draft))
        return
    step.complete()
    if plan.flaw:
        state.plan_returns += 1
    else:
        state.plan, state.plan_is_owed, state.revision, state.plan_returns = plan.text, True, "", 0
    step.inspect()


def _worked(step: Step, answer: str, agent: str | None) -> None:
    state = step.state
    state.last_words = state.explanation = answer[:LONGEST_ACCOUNT]
    if agent:
        state.builders = [*(each for each in state.builders if each != agent), agent]
    conclude_work(step)


def conclude_work(step: Step) -> None:
    """Finish a building or fixing stage, once the thread has no other work.

    A steer, or the answer to the agent's question, is still part of the stage.
    """
    state = step.state
    if step.facts.is_busy or step.facts.has_unread:
        return
    step.complete()
    if state.stage == "building":
        state.is_built, state.account = True, state.last_words or ""
    else:
        state.fixed_commit, state.cleared_by = state.commit, None
        if state.verification and state.verification.passed:
            for each in state.blockers(state.review):
                each.was_fixed = True
    step.inspect()


def reviewed(step: Step, examined: Examined) -> None:
    """File a review's findings, and have it posted if it has any that are new."""
    state = step.state
    assert state.commit
    assert state.head
    assert state.review_draft
    step.complete()
    report, names = ledger.record(
        state.findings, examined.answer, examined.view, state.review_scope
    )
    review = Review(
        commit=state.commit,
        base=state.head.base_branch,
        agent=state.review_draft[0],
        findings=names,
        unread=len(report.unread),
        diff=_size_of(examined.view.files),
    )
    state.reviews.append(review)
    state.budget.reviews, state.cleared_by = state.budget.reviews + 1, None
    state.flawed_review = None
    if report.new or report.unread:
        state.owed.append(PostReview(state.commit, "", f"review-{len(state.reviews)}", report))
    step.set_review_status()
    step.inspect()


def _size_of(files: Sequence[FileDiff]) -> DiffSize:
    sizes = []
    for file in files:
        signs = Counter(row.sign for hunk in file.hunks for row in hunk.rows)
        sizes.append(FileSize(file.path, signs["+"], signs["-"]))
    sizes.sort(key=lambda size: (-size.added - size.removed, size.path))
    return DiffSize(
        files=len(sizes),
        added=sum(size.added for size in sizes),
        removed=sum(size.removed for size in sizes),
        largest=tuple(sizes[:FILES_LISTED]),
    )


def not_reviewed(step: Step, flaw: str) -> None:
    """Ask a reviewer whose answer cannot be read once more, and then a person."""
    state = step.state
    assert state.commit
    assert state.review_draft
    answer = state.review_draft[1]
    if state.flawed_review and state.flawed_review[0] == state.commit:
        state.flawed_review = None
        step.fault(f"The reviewer's answer cannot be read. {flaw}", block(answer))
    else:
        state.flawed_review = state.commit, answer, flaw
        step.inspect()
