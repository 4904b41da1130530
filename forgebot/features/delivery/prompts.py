"""Writes the prompt for each step of a delivery: plan, build, fix and review."""

import shlex

from forgebot.features.delivery import plans
from forgebot.features.delivery.policy import FILE
from forgebot.features.delivery.state import Delivery
from forgebot.model.prompts import as_data
from forgebot.model.wording import paragraphs
from forgebot.services.findings import prompts as reviewing
from forgebot.services.findings.model import Finding

PATHS_SHOWN = 200

_PLAN = f"""\
This is the planning step of a verified delivery. Read the code, and change nothing. Your final \
message is the plan itself, which a person must approve. Write it in Markdown, in at most \
{plans.LONGEST // 2:,} characters, under exactly these headings:

## Intent
What is wanted and why, and what is out of scope.
## Plan
The steps, the files, and the tests that will prove it.
## Stop-loss
The point at which the work should stop and a person be asked."""


def plan(state: Delivery) -> str:
    parts = [_PLAN, _role(state.rules.roles.planner), _task(state), _limits(state)]
    if state.revision and state.plan:
        parts += [f"Your earlier plan:\n\n{state.plan}", f"Revise it: {state.revision}"]
    if state.plan_flaw:
        parts += [
            f"Your last answer is not in that form. {state.plan_flaw} Answer again, with the whole "
            "plan as your final message. This is what you wrote:",
            as_data("answer", state.flawed_plan),
        ]
    return paragraphs(*parts)


def build(state: Delivery) -> str:
    lead = (
        "This is the building step of a verified delivery. Do the task, commit and push. Open no "
        "pull request: the gateway does, then runs the checks itself and has your work reviewed. "
        "Your final message says what you changed."
    )
    role = _role(state.rules.roles.builder)
    return paragraphs(lead, role, _task(state), _approved_plan(state), _limits(state))


def fix(state: Delivery) -> str:
    verification = state.verification
    assert verification
    assert state.head
    base = f"origin/{state.head.base_branch}"
    parts = [f"This is a fixing step of a verified delivery, at commit {state.commit}."]
    if verification.forbidden:
        paths = "\n".join(verification.forbidden[:PATHS_SHOWN])
        parts += ["It changes paths that it may not. Undo those changes:", as_data("paths", paths)]
    elif verification.conflict:
        what = (
            f"It conflicts with {base}. Fetch that branch and merge it into yours, keeping what "
            "both sides meant. Do not rebase. Git said:"
        )
        parts += [what, as_data("output", verification.conflict)]
    elif not verification.passed:
        failed = verification.evidence[-1]
        what = f"`{shlex.join(failed.command)}` exited with {failed.status} on a clean checkout."
        what += f" That was merged with {base}: if your branch lacks it, merge it first."
        parts += [f"{what} The end of its output:", as_data("output", failed.output)]
    else:
        listed = "\n\n".join(map(_whole, state.blockers(state.review)))
        parts += ["A reviewer found these faults:", as_data("findings", listed)]
    closing = (
        "Fix the cause without weakening a test, commit and push. If you hold a complaint to be "
        "wrong, say why in your final message, and a person will settle it."
    )
    parts += [closing, _role(state.rules.roles.fixer)]
    return paragraphs(*parts, _task(state), _approved_plan(state), _limits(state))


def review(state: Delivery, briefing: reviewing.Briefing) -> str:
    lead = "This is the review step of a verified delivery."
    prompt = reviewing.review(briefing, lead, _task(state), _approved_plan(state))
    commit, answer, flaw = state.flawed_review or ("", "", "")
    return reviewing.again(prompt, answer, flaw) if commit == state.commit else prompt


def _role(instructions: str) -> str:
    return instructions and f"The repository's instructions for this step:\n\n{instructions}"


def _task(state: Delivery) -> str:
    if not state.task:
        return "The pull request says what it is for."
    return f"The task, with the thread as its context:\n\n{state.task}"


def _approved_plan(state: Delivery) -> str:
    if not (state.plan and state.approved_plan):
        return ""
    return (
        f"A person approved the plan below. It is in {state.plan_path}, and any change to that "
        f"file needs a new approval.\n\n{state.plan}"
    )


def _limits(state: Delivery) -> str:
    rules = state.rules
    commands = ", ".join(f"`{shlex.join(command)}`" for command in rules.verify)
    guarded = " or ".join(filter(None, [FILE, rules.review_points]))
    allowed = f" Change only {', '.join(rules.allowed_paths)}." if rules.allowed_paths else ""
    limits = f"These must pass: {commands}.{allowed} Never change {guarded}."
    if state.place.kind == "issue" and not state.closes:
        limits += f" The issue stays open, so no commit message may say `Fixes #{state.number}`."
    return limits


def _whole(finding: Finding) -> str:
    heading = f"{finding.id} ({finding.severity}) {finding.where}: {finding.title}"
    suggested = f"\nSuggested for those lines:\n{finding.suggestion}" * bool(finding.suggestion)
    return f"{heading}\n{finding.text}{suggested}"
