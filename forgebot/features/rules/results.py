"""Follows rules' runs: counts them against their limits, and reads commands' events."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace
from sqlmodel import col, delete, select

from forgebot.features.rules import events, jobs, matching, work
from forgebot.features.rules.tables import JobRow, RuleRow
from forgebot.gateway import Gateway
from forgebot.model import effects as fx
from forgebot.model.wording import count
from forgebot.runs import inbox
from forgebot.runs.thread_output import add_history
from forgebot.services.notify import outbox
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

COMPLAINTS_SHOWN = 10


def follow(
    gateway: Gateway, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect], now: float
) -> None:
    """Update the rules' rows from the effects that a thread's state machine has decided on."""
    is_ours = False
    for effect in effects:
        if isinstance(effect, fx.RecordRun) and (name := work.rule_of(effect.run.options)):
            is_ours = True
            if row := tx.get(RuleRow, name):
                row.last_run = effect.run.id
        elif isinstance(effect, fx.Settle) and (name := work.rule_of(effect.options)):
            is_ours = True
            if effect.state == "done" and effect.options.captures:
                _read_output(gateway, tx, thread, name, effect, now)
    if is_ours:
        _count_open_work(tx, thread, now)


def _count_open_work(tx: Transaction, thread: ThreadRow, now: float) -> None:
    """Keep one job for each rule that has open work in the thread, so that limits count it.

    A job counts until its slot is free. An answer or a `/retry` makes it count again.
    """
    state = inbox.state_of(thread)
    open_work = (each.options for each in (state.run, *state.requests) if each)
    working = set(filter(None, map(work.rule_of, open_work)))
    held = tx.exec(select(JobRow).where(JobRow.thread_id == thread.id)).all()
    for job in held:
        if job.rule not in working:
            tx.delete(job)
            tx.wake(jobs.DISPATCH)
    repo = thread.ref.rpartition("#")[0].lower()
    for name in working - {job.rule for job in held}:
        job = JobRow(rule=name, state="running", event=None, at=now, repo=repo, topic=thread.id)
        job.thread_id = thread.id
        tx.add(job)


def drop_queued(tx: Transaction, thread: ThreadRow) -> bool:
    """Delete the jobs that wait for their turn on this thread, and tell whether there were any."""
    topics = select(JobRow.topic).where(JobRow.thread_id == thread.id)
    queued = delete(JobRow).where(col(JobRow.state) == "waiting", col(JobRow.topic).in_(topics))
    return tx.exec(queued).rowcount > 0


def _read_output(
    gateway: Gateway, tx: Transaction, thread: ThreadRow, name: str, end: fx.Settle, now: float
) -> None:
    """Store the events that a rule's command printed, and report those that start nothing."""
    settings, row = gateway.settings, tx.get(RuleRow, name)
    rule, depth = settings.rule(name), end.options.depth + 1
    emits = rule.emits if rule else None
    # Only a watch repeats itself. A command that answers events may well say the same twice.
    before = set(row.printed.split() if row and rule and rule.when.cron else ())
    by_stranger = end.options.access == "reply"
    output = events.from_output(end.text, emits or name, before, end.message_id)
    if row:
        row.printed = " ".join(output.digests)
    complaints, new = output.complaints, 0
    for event in (replace(each, depth=depth, printed=not emits) for each in output.events):
        takers, note = matching.takers(settings, event), ""
        if by_stranger and not all(taker.anyone for taker in takers):
            takers, note = [t for t in takers if t.anyone], "no allowed user caused it"
        if takers and depth > matching.DEEPEST_CHAIN:
            takers, note = [], f"the chain of events is past its depth limit of {depth - 1}"
        try:
            is_new = jobs.accept(
                settings, tx, event, takers, now, note=note, by_stranger=by_stranger
            )
        except jobs.Backlog as error:
            is_new, note = True, str(error)
        new += is_new
        complaints += [f"{event.type}: {note}"] if note and is_new else []
    said = "\n".join(list(dict.fromkeys(complaints))[:COMPLAINTS_SHOWN])
    history = f"It printed {count(new, 'new event')}.\n{said}".strip()
    add_history(tx, thread, "failure" if said else "attempt", history, run_id=end.run_id)
    if said:
        key = f"rule/{name}/{hashlib.sha256(said.encode()).hexdigest()[:16]}/{now // DAY:.0f}"
        title = f"Rule {name} printed events that start nothing"
        outbox.send(gateway, tx, key, title, said, end.options.channels)
