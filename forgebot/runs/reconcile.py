"""Folds a thread's inbox through the state machine, commits the result, and carries it out."""

from dataclasses import asdict, replace
from functools import partial

import msgspec
import structlog
from sqlmodel import col, update

from forgebot import clock
from forgebot.gateway import Gateway
from forgebot.model import effects as fx
from forgebot.model import status
from forgebot.model.inputs import Input, LaunchFailed, Rechecked
from forgebot.model.machine import Decision, decide
from forgebot.runs import dispatch, inbox, launch, recheck, slow_forge
from forgebot.runs.effect_writer import EffectWriter
from forgebot.runs.gather_facts import gather_facts
from forgebot.runs.hosts import capacity, sessions
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.tables import ThreadRow

log = structlog.get_logger()


async def reconcile(gateway: Gateway, thread_id: str) -> float | None:
    """Make one decision for a thread, then make the check, launch or kill that is owed."""
    with gateway.db.listen(inbox.stops_of(thread_id)) as stopped:
        thread, decision = await gateway.db.write(lambda tx: _advance(gateway, tx, thread_id))
        with gateway.stalls.of(thread.forge, thread.repo_id) as errand:
            asking = slow_forge.Asking(gateway, errand, stopped)
            return await _carry_out(gateway, thread, decision, asking)


async def _carry_out(
    gateway: Gateway, thread: ThreadRow, decision: Decision, asking: slow_forge.Asking
) -> float | None:
    run = decision.state.run
    structlog.contextvars.bind_contextvars(thread=thread.ref)
    for effect in decision.effects:
        if isinstance(effect, fx.Note):
            # Only the first line: the rest, like an answer, is users' text.
            words = "" if effect.kind == "answer" else effect.text.partition("\n")[0]
            log.info(effect.kind, run=effect.run_id, detail=gateway.mask(words))
    news: Input | None
    if run is None or (session := run.session) is None:
        return decision.look_again_at
    if decision.to_check:
        check = recheck.check(gateway, thread, run, session, decision.to_check)
        news = await asking.run(
            run, check, lambda why: Rechecked(session=session, trouble=why, stalled=True)
        )
    elif not run.launched:
        start = launch.start(gateway, thread, decision.state, run, session)
        failed = partial(LaunchFailed, session=session, lasting=False, stalled=True)
        news = await asking.run(run, start, lambda why: failed(reason=why))
    elif run.revoked:
        news = await sessions.kill(gateway, session)
    else:
        return decision.look_again_at
    if news is None:
        return 0  # A stop has come.
    await gateway.db.write(lambda tx: inbox.append(tx, thread.id, news))
    return None


def _advance(gateway: Gateway, tx: Transaction, thread_id: str) -> tuple[ThreadRow, Decision]:
    """Decide on a thread's inbox, and write the new state and its effects in one transaction."""
    now, epoch = clock.reading()
    tx.keep_rows()
    thread = tx.get_one(ThreadRow, thread_id)
    inputs, stopped = dispatch.empty_inbox(gateway, tx, thread)
    state = inbox.state_of(thread)
    facts = gather_facts(gateway, tx, thread, state, inputs, now)
    facts = replace(facts, epoch=epoch, stopped=stopped)
    decision = decide(state, inputs, facts)

    writer = EffectWriter(tx, thread, now)
    for effect in decision.effects:
        writer.apply(effect)
    changes = asdict(status.summary(decision.state, facts, thread.agent))
    if any(getattr(thread, key) != value for key, value in changes.items()):
        words = " ".join(filter(None, [changes["status"], changes["reason"]]))
        writer.apply(fx.Note(changes["run"], "state", words))
        changes["updated_at"] = now
    if facts.policy.ci_fix_rounds and decision.state.ended_at != state.ended_at:
        changes["checks_due_at"] = now
        tx.wake(f"checks:{thread_id}")
    queue_host = capacity.queue_host(facts.lines) if decision.wants_slot else None
    left = capacity.lines_of(thread.queue_host) - capacity.lines_of(queue_host)
    moved = writer.freed_hosts | left
    unchanged = col(ThreadRow.version) == thread.version
    own = update(ThreadRow).where(col(ThreadRow.id) == thread_id, unchanged)
    commit = own.values(
        **changes,
        state=msgspec.json.encode(decision.state),
        version=thread.version + 1,
        due_at=decision.look_again_at,
        queue_host=queue_host,
        queued_at=(thread.queued_at or now) if queue_host else None,
    )
    if not tx.exec(commit).rowcount:
        raise StoreUnavailable(f"thread {thread_id} changed while it was being decided")
    for name, host in gateway.hosts.items():
        if name in moved:
            capacity.call_next(tx, name, host.settings.capacity)
    run = decision.state.run
    has_others = set(gateway.hosts) != {facts.host}
    if writer.freed_hosts and run and not run.session and has_others:
        # The facts were those of the session's host, which may no longer be the place for it.
        inbox.mark_due(tx, thread_id)
    for plugin in gateway.plugins if decision.effects else ():
        plugin.decided(tx, thread, decision.effects)
    return thread, decision
