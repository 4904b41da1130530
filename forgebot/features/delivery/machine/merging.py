"""Takes a delivery from approval to a live merge, and reacts to changes from outside."""

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import required_checks, wording
from forgebot.features.delivery.inputs import Deployment, HeadState, Readiness
from forgebot.features.delivery.machine import people
from forgebot.features.delivery.machine.step import Step
from forgebot.features.delivery.state import OWN_CHECKS, Delivery
from forgebot.model.wording import block, code, duration, moment, paragraphs

LABEL, REVIEW_ONLY_LABEL = "deliver", "deliver-review"
BUSY = "It goes on when the thread's other work has ended."
MERGE_TRIES = 5
"""How often to try, since a forge refuses while it works out whether it can merge."""
MOST_BASE_MOVES = 3
"""How often an approved commit is verified again before a person is asked to let it lag."""


def follow(step: Step, head_state: HeadState) -> bool:
    """Record the pull request's head, and return whether it has changed.

    The same commit against another base counts as a change. A change voids the approval.
    """
    state = step.state
    bases = {head and head.base_branch for head in (state.head, head_state.head)}
    has_moved = head_state.commit != state.commit or len(bases) > 1
    if has_moved:
        void(step, "The pull request has changed")
    if has_moved or head_state.checks is not None:
        state.checks = head_state.checks
    if len(bases) > 1:
        state.base_commit = None
    state.commit, state.head = head_state.commit, head_state.head
    state.pull_title = head_state.title
    return has_moved


def void(step: Step, cause: str) -> None:
    """Drop the verification and approval of the current commit, and keep the reason."""
    state = step.state
    if state.approved_by:
        state.voided = f"{cause}, so the approval of {wording.short(state.commit)} is void."
    state.verification = state.cleared_by = state.approved_by = None
    state.answers.pop("decision", None)
    state.answers.pop("busy_base", None)
    state.merge_tries = 0


def is_over(step: Step, head_state: HeadState) -> bool:
    """Handle a pull request that was merged or closed, and return whether it was."""
    state = step.state
    if head_state.is_open and not head_state.merged_as:
        return False
    if not (head_state.merged_as and state.policy):
        step.end("closed", "The pull request is not open.")
        return True
    if state.stage == "checks":
        step.complete()
    state.merged_as = head_state.merged_as
    follow(step, head_state)
    if state.rules.readback:
        step.enter("readback")
    else:
        words = f"{_merged(state)} It is not confirmed live, since the policy has no `readback`."
        step.end("merged", words)
        step.emit(fx.Notify("end", "Merged, not confirmed live", words))
    return True


def _merged(state: Delivery) -> str:
    how = "" if state.approved_by else ", by someone else and with no approval here"
    return f"It was merged as {wording.short(state.merged_as)}{how}."


def is_overtaken(step: Step, head_state: HeadState) -> bool:
    """React to a merge, close, push or label from outside, and return whether there was one."""
    state = step.state
    # Else an agent that always pushes and then times out would go round for ever, at no budget.
    was_watching, state.is_watching = state.is_watching, True
    if state.merged_as or is_over(step, head_state):
        return True
    if state.stage == "adoption":
        return False  # Else a stranger's every push would ask and notify anew.
    if follow(step, head_state) and was_watching:
        step.inspect(f"The branch has changed, and is now at {wording.short(head_state.commit)}.")
    elif REVIEW_ONLY_LABEL in head_state.labels and not state.review_only:
        people.review_only(step)
    else:
        return False
    return True


def ready(step: Step, seen: Readiness) -> None:
    """Merge the approved commit, unless a change, a check or other work stands in the way."""
    state = step.state
    if is_overtaken(step, seen.head_state):
        return
    assert state.commit
    assert state.approved_by
    state.merge_rules, state.checks = seen.merge_rules, tuple(seen.checks)
    state.checks_due_at = state.checks_due_at or step.now + required_checks.PATIENCE_SECONDS
    has_base_moved = state.verification is None or state.verification.base != seen.base_commit
    theirs = [check for check in seen.checks if check.name not in OWN_CHECKS]
    if seen.policy != state.policy:
        void(step, "The policy has changed")
        step.inspect()
    elif seen.was_base_rewritten:
        step.inspect()  # Leave to lag covers only a base that moves on.
    elif red := [code(check.name[:200]) for check in theirs if check.state == "failure"]:
        advice = "Run them again, or have them fixed. The approval holds only for this commit."
        step.fault("Nothing was merged: checks have failed.", f"{wording.listed(red)}\n\n{advice}")
    elif missing := required_checks.missing(state.required_checks, seen.checks):
        _await_reports(step, missing, [check.name for check in theirs])
    elif pending := [check.name[:100] for check in theirs if check.state == "pending"]:
        state.remark = f"It waits for the checks {', '.join(pending[:5])}."
    elif forbids_method(step):
        pass
    elif state.merge_tries >= MERGE_TRIES:
        step.fault("The forge did not merge it.", wording.refused_merge(state))
    elif step.facts.is_busy or step.facts.has_unread:
        state.remark = BUSY
    elif has_base_moved and state.base_moves < MOST_BASE_MOVES:
        # This comes after the checks, so that the base has the least time to move again.
        state.base_moves, state.verification = state.base_moves + 1, None
        step.inspect("The base has moved, so it is verified again. The approval holds.")
    elif has_base_moved and not state.may_lag:
        step.ask("busy_base", wording.busy_base_question(state, step.facts.handle))
    else:
        state.merge_tries += 1
        step.act = fx.Merge(state.commit, state.merge_method, seen.merge_rules.deletes_branch)


def _await_reports(step: Step, missing: list[str], reported: list[str]) -> None:
    """Wait for required checks that have not been reported, or tell a person that none came."""
    state, names = step.state, [required_checks.spelt(name) for name in missing]
    assert state.checks_due_at
    if step.now < state.checks_due_at:
        limit = moment(state.checks_due_at)
        state.remark = f"It waits until {limit} for a first report of {', '.join(names[:5])}."
        return
    summary = "Nothing was merged: required checks were never reported."
    step.fault(summary, wording.unreported_checks(state, names, reported))


def forbids_method(step: Step) -> bool:
    """Tell a person if the repository forbids the policy's `merge`, and return whether it does."""
    state = step.state
    assert state.merge_rules
    wanted, allowed = state.rules.merge, state.merge_rules.allowed
    if wanted is None or wanted in allowed or state.review_only:
        return False
    summary = f'The policy says `merge = "{wanted}"`, which this repository does not allow.'
    others = " or ".join(map(code, allowed)) or "none that the policy can name"
    step.fault(summary, f"It allows {others}. Change or remove that line, or the forge's setting.")
    return True


def read_back(step: Step, seen: Deployment) -> None:
    """End the delivery once its merge is live, or ask a person when that takes too long."""
    state, readback = step.state, step.state.rules.readback
    assert readback
    waited = step.now - state.since
    if seen.is_live:
        step.complete()
        words = f"{_merged(state)} {code(readback.url)} confirms it. {seen.words}"
        step.end("live", words)
        step.emit(fx.Notify("end", "Delivered and live", words))
    elif waited >= readback.minutes * 60:
        title = (
            f"{wording.short(state.merged_as)} is not live after {duration(waited)}. Look again?"
        )
        how = f"`@{step.facts.handle} /retry` goes on looking at {code(readback.url)}."
        step.ask("unconfirmed", paragraphs(title, block(seen.words), how), seen.words)
    else:
        state.remark = seen.words
