"""Writes a run's status comment, the reply to `/status`, and the short form for lists."""

import shlex
from dataclasses import dataclass
from typing import Literal

from forgebot.model import work_wording
from forgebot.model.facts import Facts
from forgebot.model.state import Run, ThreadState
from forgebot.model.wording import code, duration, paragraphs, tuning_words

_RESULTS = {"done": "✅ **Done**", "failed": "❌ **Failed**", "cancelled": "⏹️ **Cancelled**"}
FORGOTTEN = (
    f"{_RESULTS['cancelled']}. The gateway was restored from a backup that is older than this run. "
    "If no new run follows, ask again."
)


@dataclass(frozen=True)
class Summary:
    """A thread's state as lists show it. The fields are copied into the thread's row."""

    status: Literal["running", "queued", "waiting", "idle"]
    reason: str | None
    agent: str | None
    host: str | None
    run: str | None
    session: str | None
    last_result: str | None


def summary(state: ThreadState, facts: Facts, last_agent: str | None) -> Summary:
    run = state.run
    status: Literal["running", "queued", "waiting", "idle"] = "idle"
    reason = None
    if run and run.launched:
        status, reason = "running", f"{run.holder} has the controls." if run.holder else None
        reason = run.silence or reason
    elif run:
        status, reason = "waiting" if run.phase == "waiting" else "queued", run.reason
    elif any(each.waits for each in facts.plugin_statuses):
        status = "waiting"
    reason = " ".join(filter(None, [reason, *(s.words for s in facts.plugin_statuses)])) or None
    return Summary(
        status=status,
        reason=reason,
        agent=(run and run.agent) or last_agent,
        host=state.host,
        run=f"{facts.thread_id}-{state.runs}" if state.runs else None,
        session=state.last_session if status == "running" else None,
        last_result=state.last_outcome.result if state.last_outcome else None,
    )


def current(run: Run, facts: Facts) -> str:
    """Write the status comment of a run that has not ended."""
    return paragraphs(
        _headline(run, facts), _activity(run), _listed(_history(run)), _foot(run, facts)
    )


def final(run: Run, facts: Facts) -> str:
    """Write the status comment of a run that has ended."""
    assert run.outcome
    outcome = run.outcome
    took = duration(facts.now - (run.started_at or run.opened_at))
    took += f", with {code(run.agent)}" if run.agent else ""
    if outcome.caveat:
        headline = f"⚠️ **Done**, but **{outcome.caveat}**. It took {took}."
    elif outcome.result == "done" and work_wording.is_unchecked(run):
        headline = f"⚠️ **Done** after {took}."
    else:
        headline = f"{_RESULTS[outcome.result]} after {took}."
    return paragraphs(
        f"{headline} {outcome.summary}".strip(),
        _listed([*work_wording.results(run), *_history(run)]),
        *work_wording.folded_messages(run.work),
        _foot(run, facts, work_wording.cost((run.usage or {}).values())),
    )


def is_unfinished(text: str) -> bool:
    """Tell whether a status comment shows a run that has not ended."""
    return not text.startswith((*_RESULTS.values(), "⚠️ **Done**"))


def on_request(state: ThreadState, facts: Facts) -> str:
    """Write the reply to `/status`."""
    more = [each.details or code(each.words) for each in facts.plugin_statuses]
    more += facts.plugin_lines
    if not state.run and any(each.waits for each in facts.plugin_statuses):
        return "\n\n".join(["⏸️ **Waiting.**", *more])
    return "\n\n".join([_of_runs(state, facts), *more])


def _of_runs(state: ThreadState, facts: Facts) -> str:
    if state.run:
        count = len(state.requests)
        return paragraphs(
            _headline(state.run, facts), _activity(state.run), f"Open messages: {count}."
        )
    if outcome := state.last_outcome:
        return f"**Idle.** Last result: {outcome.result}. {outcome.words}".strip()
    return "**Idle.** Nothing has run in this thread yet."


def how_to_take_over(run: Run, facts: Facts) -> str:
    """Write the reply to `/shell` while a run has a session."""
    if run.phase == "ending":
        return "The session is just closing. Ask again when its status comment says so."
    if run.phase == "held":
        return _headline(run, facts)
    return f"A run is under way. Join it with {_join(run, facts)} and type `/takeover`."


def _headline(run: Run, facts: Facts) -> str:
    if run.silence:
        return f"⚠️ **Out of reach.** {run.silence}"
    match run.phase:
        case "queued":
            return f"⏳ **Queued.** {run.reason or ''}".strip()
        case "waiting":
            return f"⏸️ **Waiting.** {run.reason} `@{facts.handle} /stop` cancels it."
        case "starting" if run.is_setting_up:
            return "🔧 **Setting up.** The repository's setup command is running."
        case "starting":
            return "📥 **Checking out** the repository."
        case "held":
            return (
                f"🧑‍💻 **{code(run.holder or '')} has the controls.** Join with "
                f"{_join(run, facts)}. Messages wait until the session is handed back."
            )
        case "ending":
            return "🔄 **Closing the session.**"
    worker = "commands" if run.options.commands else f"with {code(run.agent or run.sequence[0])}"
    return f"🔄 **Running** {worker}. Watch it with {_join(run, facts, '-r')}."


def _join(run: Run, facts: Facts, *flags: str) -> str:
    return code(shlex.join(["aaau", "-n", run.session or "", *flags, *facts.join_options]))


def _activity(run: Run) -> str:
    return work_wording.activity(run.progress.shown) if run.attempt else ""


def _history(run: Run) -> list[str]:
    label = "" if run.options.embedded else run.options.label
    lines = [f"For {code(label)}."] if label else []
    for agent, tuning in run.tunings.items():
        has_fallen_back = run.agent and run.agent not in run.tunings
        fallback = f", so not for {code(run.agent or '')}" if has_fallen_back else ""
        lines.append(f"Picked for {code(agent)}{fallback}: {tuning_words(tuning)}.")
    lines += [*run.notices, *run.dropped, *run.plugin_lines]
    if run.phase != "waiting":
        lines += [f"{code(agent)} {reason}." for agent, reason in run.skipped.items()]
    lines += [f"{code(a)} had lost its conversation, and began a new one." for a in run.forgetful]
    for label, names in (("Steered", run.steered_by), ("Taken over", run.held_by)):
        if names:
            lines.append(f"{label} by {', '.join(map(code, names))}.")
    return lines


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _foot(run: Run, facts: Facts, cost: str = "") -> str:
    name = (
        f"[Run {run.id}]({facts.public_url}/runs/{run.id})" if facts.public_url else f"Run {run.id}"
    )
    commit = f", from commit {run.commit[:10]}" if run.commit else ""
    return f"<sub>{name}{commit}{cost and f' · {cost}'}</sub>"
