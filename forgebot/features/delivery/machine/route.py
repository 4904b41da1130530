"""Chooses the next stage: the first thing that the current commit still lacks."""

from msgspec.structs import replace

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import plans, prompts, wording
from forgebot.features.delivery.inputs import Inspection
from forgebot.features.delivery.machine import fixing, merging, results
from forgebot.features.delivery.machine.step import REVIEW_CHECK, VERIFY_CHECK, Step
from forgebot.features.delivery.state import Verification
from forgebot.model.run_options import RunOptions
from forgebot.model.wording import paragraphs
from forgebot.services.findings.prompts import REVIEWING

_READING = RunOptions(access="none", fresh=True)
# The runner has merged already, before `setup`. This repeats it to show how that went, and does it
# for a runner of an earlier release. The C locale keeps git's words recognisable.
_MERGE = (
    *("env", "LC_ALL=C", "GIT_CONFIG_GLOBAL=/dev/null", "git", "-c", "core.hooksPath=/dev/null"),
    *("merge", "--autostash", "--no-edit"),
)
LONGEST_TITLE = 200


def inspected(step: Step, seen: Inspection) -> None:
    """Choose the next stage after a fresh look at the forge."""
    state = step.state
    if merging.is_over(step, seen.head_state):
        return
    if step.facts.is_busy or step.facts.has_unread:
        state.remark = merging.BUSY
        return
    _adopt(step, seen)
    if merging.forbids_method(step):
        return
    # Each says whether it has found something to do.
    if any(gate(step, seen) for gate in (_trust, _probe, _plan, _build, _verify, _review)):
        return
    if state.review_only:
        unbuilt = "built, " if state.task and not state.is_built else ""
        words = f"Nothing is {unbuilt}fixed or merged, since `deliver-review` was asked for."
        step.end("reviewed", words, wording.record(state, step.facts, lists_findings=False))
    elif state.blockers(state.review):
        fixing.begin(step, seen)
    elif state.approved_by:
        step.enter("checks")
    else:
        step.ask("decision", wording.decision_question(state, step.facts))


def _adopt(step: Step, seen: Inspection) -> None:
    """Copy what the look has found into the delivery's state."""
    state, head_state = step.state, seen.head_state
    if state.policy is None:
        state.needs_plan = bool(state.task) and seen.policy.plan
    merging.follow(step, head_state)
    if seen.base and seen.base.was_rewritten:
        merging.void(step, "The base branch was rewritten")
        if wording.BRINGS_BACK not in state.voided:
            state.voided = paragraphs(state.voided, wording.BRINGS_BACK)
        state.reviews = [replace(each, is_outdated=True) for each in state.reviews]
    state.base_commit = seen.base.commit if seen.base else None
    state.merge_rules = seen.merge_rules
    if seen.policy != state.policy:
        merging.void(step, "The policy has changed")
    state.policy, state.tree, state.pull_url = seen.policy, seen.tree, head_state.url
    state.review_only |= merging.REVIEW_ONLY_LABEL in head_state.labels


def _trust(step: Step, seen: Inspection) -> bool:
    """Ask a person before a fork's new commit is run."""
    state = step.state
    if not state.is_foreign or state.commit == state.trusted_commit:
        return False
    step.ask("adoption", wording.adoption_question(state, step.facts.handle))
    return True


def _probe(step: Step, seen: Inspection) -> bool:
    """Probe the environment before any tokens are spent. Each verification probes again."""
    state = step.state
    if state.is_probed or not (state.task and seen.policy.requires):
        return False
    probes = tuple(each.probe for each in seen.policy.requires)
    step.run("probing", "Probe the environment.", RunOptions(commands=probes))
    return True


def _plan(step: Step, seen: Inspection) -> bool:
    state = step.state
    if not state.needs_plan or state.review_only:
        return False
    if state.plan is None or state.revision:
        step.run("planning", prompts.plan(state), _READING, state.agent)
    elif state.plan_is_owed or seen.plan is None:
        step.act = fx.FilePlan(state.plan)
    elif plans.digest(seen.plan.text) == state.approved_plan:
        state.plan = seen.plan.text
        return False
    elif seen.plan.flaw:
        step.fault(f"{state.plan_path} cannot be put to a person.", seen.plan.flaw)
    else:
        state.plan = seen.plan.text
        step.ask("plan_approval", wording.plan_question(state, step.facts.handle))
    return True


def _build(step: Step, seen: Inspection) -> bool:
    state = step.state
    if state.task and not (state.is_built or state.review_only):
        state.unbuilt_commit = state.unbuilt_commit or state.commit
        step.run("building", prompts.build(state), RunOptions(), state.agent)
    elif state.is_built and state.commit in (None, state.unbuilt_commit):
        step.halt(results.NOTHING_BUILT)
    elif state.pull:
        return False
    else:
        step.act = fx.OpenPull(state.title[:LONGEST_TITLE], wording.pull_request(state))
    return True


def _verify(step: Step, seen: Inspection) -> bool:
    state, rules = step.state, seen.policy
    assert state.commit
    if seen.changes is None:
        state.remark = "The forge is still working out the diff."
        return True
    paths = [path for path in seen.changes.paths if path != state.plan_path]
    if not paths:
        step.halt(results.NOTHING_CHANGED)
        return True
    if state.verification is None:
        if forbidden := tuple(dict.fromkeys([*rules.guarded(paths), *rules.outside(paths)])):
            results.verified(step, Verification(commit=state.commit, forbidden=forbidden))
        elif seen.earlier_pass:
            results.verified(step, replace(seen.earlier_pass, base=state.base_commit))
        else:
            commands = (*(each.probe for each in rules.requires), *rules.verify)
            options = RunOptions(commands=commands)
            if seen.base and not seen.base.is_contained:
                merge = (*_MERGE, seen.base.commit)
                options = RunOptions(commands=(merge, *commands), merge_with=seen.base.commit)
            step.run("verifying", f"Verify {state.commit}.", options)
            if state.stage == "verifying":
                step.set_status(VERIFY_CHECK, "pending", "Not verified yet")
            return True
    assert state.verification
    if state.verification.passed or state.review_only:
        return False
    fixing.begin(step, seen)
    return True


def _review(step: Step, seen: Inspection) -> bool:
    state, rules = step.state, seen.policy
    if state.review:
        return False
    if spent := fixing.reviews_spent(state):
        step.halt(spent)
        return True
    others = (agent for agent in step.facts.sequence if agent not in state.builders)
    reviewer = rules.reviewer or next(others, None)
    if seen.briefing is None:
        return True  # The next look brings it.
    state.review_scope = seen.briefing.selection.scope
    step.run("reviewing", prompts.review(state, seen.briefing), REVIEWING, reviewer)
    if state.stage == "reviewing":
        step.set_status(REVIEW_CHECK, "pending", "Not reviewed yet")
    return True
