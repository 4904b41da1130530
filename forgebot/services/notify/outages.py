"""Notifies people of an agent that cannot work: once, then daily, however many threads meet it."""

import time
from collections.abc import Sequence

from sqlmodel import select

from forgebot.gateway import Gateway
from forgebot.model import effects as fx
from forgebot.model.state import Run
from forgebot.runs import inbox
from forgebot.services.notify import outbox, wording
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.tables import CooldownRow, FlagRow, RunRow, ThreadRow

LASTING = {"login": "login", "usage_limit": "limit", "quota": "limit"}
"""The failures that are reported at once. The others pass within minutes, so they are reported only
when no agent is left.
"""


def follow(
    gateway: Gateway, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]
) -> None:
    """Look through a thread's latest effects for an agent's outage or recovery."""
    state = inbox.state_of(thread)
    for effect in effects:
        match effect:
            case fx.SetCooldown(host, agent, cooldown) if cooldown and state.run:
                _tell(gateway, tx, thread, state.run, host, [agent])
            case fx.RecordRun(run, host=host) if run.phase == "waiting" and run.skipped:
                _tell(gateway, tx, thread, run, host, list(run.skipped))
            case fx.Settle(state="done", run_id=str(run_id)) if state.host:
                _recovered(tx, state.host, run_id)


def _tell(
    gateway: Gateway, tx: Transaction, thread: ThreadRow, run: Run, host: str, met: Sequence[str]
) -> None:
    """Notify the run's channels of the agents in `met` that are cooling down."""
    if run.options.notify == "never":
        return
    cooling = select(CooldownRow).where(CooldownRow.host == host, CooldownRow.until > time.time())
    resting = {row.agent: row for row in tx.exec(cooling) if row.agent in run.sequence}
    others = [a for a in run.sequence if a not in resting and a not in run.unlaunchable]
    named_host = host if len(gateway.hosts) > 1 else None

    def send(key: str, words: tuple[str, str]) -> None:
        # Threads differ in their channels, and each channel is to hear of it once.
        chosen = run.options.channels
        for name in gateway.settings.channels if chosen is None else chosen:
            outbox.send(gateway, tx, f"{key}/{name}", *words, [name])

    rows = [resting[agent] for agent in met if agent in resting]
    for row in rows:
        if kind := LASTING.get(row.ending):
            words = wording.outage(row, named_host, thread, others)
            send(f"{kind}/{_outage(tx, row)}", words)
    passing = [row for _, row in sorted(resting.items()) if row.ending not in LASTING]
    if run.phase == "waiting" and passing and not others:
        words = wording.no_agent(list(resting.values()), named_host, thread)
        send(f"no-agent/{'/'.join(_outage(tx, row) for row in passing)}", words)


def _outage(tx: Transaction, cooldown: CooldownRow) -> str:
    """Return a key for this outage and its current day.

    An outage outlasts its cooldowns, which a retry renews or clears.
    """
    name, now = _flag(cooldown.host, cooldown.agent), time.time()
    if (since := tx.get(FlagRow, name)) is None:
        tx.add(since := FlagRow(name=name, value=repr(now)))
    return f"{cooldown.host}/{cooldown.agent}/{since.value}/{(now - float(since.value)) // DAY:.0f}"


def _recovered(tx: Transaction, host: str, run_id: str) -> None:
    """Forget an agent's outage, once one of its runs has succeeded."""
    run = tx.get(RunRow, run_id)
    agent = (run and run.agent) or ""
    # A run that was under way when another met the limit proves nothing, and leaves the cooldown.
    if (since := tx.get(FlagRow, _flag(host, agent))) and not tx.get(CooldownRow, (host, agent)):
        tx.delete(since)


def _flag(host: str, agent: str) -> str:
    return f"outage:{host}/{agent}"
