"""Writes down the bot's pull requests, their states, and the work behind each."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlmodel import Session, col, select

from forgebot.features.outcomes import attribution, sums
from forgebot.features.outcomes.tables import PullRow
from forgebot.gateway import Gateway
from forgebot.reports import usage
from forgebot.reports.words import UNKNOWN
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import AliasRow, AttemptRow, RunRow

JOB = "outcomes"
TICK = 1
"""Forges cut their times to whole seconds."""


def find(db: Session, alias: AliasRow) -> PullRow | None:
    return db.get(PullRow, (alias.forge, alias.repo_id, alias.number))


def enrol(gateway: Gateway, tx: Transaction, thread_id: str, *, recount: bool = False) -> None:
    """Add the thread's new pull requests. With `recount`, its runs are shared out anew anyway."""
    aliases = rows_with(tx, AliasRow, thread_id=thread_id, kind="pull", opened_by_bot=True)
    known = {row.number for row in rows_with(tx, PullRow, thread_id=thread_id)} if aliases else ()
    new, now = [alias for alias in aliases if alias.number not in known], time.time()
    if not (new or (aliases and recount)):
        return
    with changing(gateway, tx, thread_id):
        for alias in new:
            where = alias.model_dump(include={"forge", "repo_id", "number", "thread_id"})
            tx.add(row := PullRow(**where, noticed_at=now, opened_at=now))
            if alias.closed_at:
                look_soon(tx, row)


def look_soon(tx: Transaction, row: PullRow) -> None:
    """Have the forge asked about a pull request whose state may have changed."""
    row.hints, row.tries, row.due_at = row.hints + 1, 0, time.time()
    tx.wake(f"{JOB}:{row.forge}")


@contextmanager
def changing(gateway: Gateway, tx: Transaction, thread_id: str) -> Iterator[None]:
    """Wrap every change to a thread's pull requests, so that their shares and the sums follow."""
    pulls = rows_with(tx, PullRow, thread_id=thread_id)
    before = sums.of(pulls)
    yield
    pulls = rows_with(tx, PullRow, thread_id=thread_id)
    _share_out(gateway, tx, thread_id, [pull for pull in pulls if pull.opened_at is not None])
    sums.replace(tx, before, sums.of(pulls))


def _share_out(gateway: Gateway, db: Session, thread_id: str, pulls: Sequence[PullRow]) -> None:
    query = select(RunRow, AttemptRow).join(AttemptRow, col(AttemptRow.run_id) == RunRow.id)
    query = query.where(RunRow.thread_id == thread_id).order_by(col(AttemptRow.number))
    runs, attempts = {}, defaultdict(list)
    for run, attempt in db.exec(query):
        runs[run.id] = run
        attempts[run.id].append(attempt)
    found = attribution.shares(
        [attribution.Pull(pull.number, _opened_by(pull), _ended_by(pull)) for pull in pulls],
        [_work(run, attempts[run.id][0]) for run in runs.values()],
    )
    for pull in pulls:
        share = found[pull.number]
        spent = [(usage.of_attempts(attempts[name]), part) for name, part in share.parts.items()]
        costs = [each["cost_usd"] * part for each, part in spent if each["cost_usd"] is not None]
        pull.rounds, pull.cost_usd = share.rounds, sum(costs) if costs else None
        pull.is_cost_partial = any(each["attempts_without_cost"] for each, _ in spent)
        pull.is_cost_estimated = any(each["estimated_usd"] for each, _ in spent)
        if not pull.agent and share.opener:
            _credit(gateway, pull, runs[share.opener], attempts[share.opener])
        elif not pull.agent:
            pull.agent = pull.model = pull.person = UNKNOWN


def _opened_by(pull: PullRow) -> float:
    """Return a moment just after the opening, by the gateway's clock if that is known."""
    return pull.noticed_at or (pull.opened_at or 0) + TICK


def _ended_by(pull: PullRow) -> float | None:
    return pull.ended_at and pull.ended_at + TICK


def _work(run: RunRow, first: AttemptRow) -> attribution.Work:
    if not run.sequel:
        return attribution.Work(run.id, first.started_at)
    point = inbox.resume_point_of(run)
    asked_on = point.place.number if point.place.kind == "pull" else None
    return attribution.Work(run.id, first.started_at, not point.options.isolated, asked_on)


def _credit(gateway: Gateway, pull: PullRow, run: RunRow, attempts: Sequence[AttemptRow]) -> None:
    """Name the person who asked for a pull request, and the agent and model that opened it."""
    begun = [each for each in attempts if each.started_at <= _opened_by(pull)] or attempts[:1]
    pull.agent, pull.person = begun[-1].agent, f"{run.forge}:{run.requester}"
    is_its_own = run.sequel and run.agent == pull.agent
    picked = inbox.resume_point_of(run).tuning.model if is_its_own else None
    # Today's config says nothing about the model that an earlier release ran.
    profile = gateway.profiles.get(pull.agent) if pull.noticed_at else None
    configured = (profile.model or f"{pull.agent}'s default") if profile else UNKNOWN
    pull.model = picked or configured
