"""Chooses the workspaces whose threads are over, and has their hosts remove them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from sqlmodel import Session, and_, col, exists, or_, select

from forgebot.app.upkeep import strays
from forgebot.gateway import Gateway
from forgebot.model.checkout import cache_name
from forgebot.runs import inbox
from forgebot.runs.hosts import chores
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.tables import AliasRow, HistoryRow, SessionRow, ThreadRow

REMOVED = "tidied"
"""The kind of history entry that records a removal, so that it is not tried again."""
_REMOVAL = "The workspace was removed, since the thread is closed and all its work is pushed."
_UNREADABLE = "nothing records its repository, so look into it and delete it by hand"
NO_THREAD = "an unknown thread"
AT_ONCE = 100


class Spot(msgspec.Struct):
    """A workspace as the host's maintenance session is told of it."""

    workspace: str
    cache: str
    sandbox: bool
    generation: int = 0


class _Answer(msgspec.Struct):
    """What the host's maintenance session reports about one workspace."""

    path: str
    size: int
    kept_because: str | None


@dataclass(frozen=True)
class Verdict:
    """Whether one workspace is removed, or why it is kept."""

    thread: str
    host: str
    path: str
    size: int
    """Its size in bytes, which is 0 for one that is already gone."""
    kept_because: str | None


async def tidy(
    gateway: Gateway, host: str, now: float, *, apply: bool, thorough: bool
) -> list[Verdict]:
    """Have a host judge its finished workspaces, and remove them if `apply` is set.

    A `thorough` round also looks for strays. Otherwise no session starts unless a thread is due.
    Raises `ChoreFailed`.
    """
    settings, verdicts = gateway.settings, []
    before = now - settings.upkeep.workspace_days * DAY
    hidden = [str(path) for path in settings.private_paths()]
    due = await gateway.db.read(
        lambda db: [(row.ref, describe(gateway, db, row)) for row in _finished(db, host, before)]
    )
    if thorough:
        found = await strays.find(gateway, host, before, {spot.workspace for _, spot in due})
        due += await gateway.db.read(
            lambda db: [(row.ref, describe(gateway, db, row)) for row in found.deleted]
        )
        # Its repository is not known, so it is read in the sandbox if any repository's would be.
        sandbox = any(
            table.sandbox
            for table in settings.repos.values()
            if "sandbox" in table.model_fields_set
        )
        sandbox = sandbox or bool(settings.runs.sandbox)
        for each in found.unowned:
            if each.cache:
                due.append((NO_THREAD, Spot(each.name, each.cache, sandbox)))
            else:
                verdicts.append(Verdict(NO_THREAD, host, each.path, each.size, _UNREADABLE))
    for start in range(0, len(due), AT_ONCE):
        refs, spots = zip(*due[start : start + AT_ONCE], strict=True)
        request = {"spots": spots, "hidden": hidden, "apply": apply}
        answers = await chores.run(settings.hosts[host], "tidy", list[_Answer], **request)
        gone = [s.workspace for s, a in zip(spots, answers, strict=True) if not a.kept_because]
        if apply and gone:
            await gateway.db.write(partial(_record, host=host, thread_ids=gone, now=now))
        verdicts += [
            Verdict(ref, host, answer.path, answer.size, answer.kept_because)
            for ref, answer in zip(refs, answers, strict=True)
        ]
    return verdicts


def _finished(db: Session, host: str, before: float) -> Sequence[ThreadRow]:
    """List the threads that were closed and idle by `before`, and have a workspace on `host`."""
    closed_at = col(AliasRow.closed_at)
    is_recent = exists().where(
        col(AliasRow.thread_id) == ThreadRow.id, or_(closed_at.is_(None), closed_at > before)
    )
    is_removed = exists().where(
        col(HistoryRow.thread_id) == ThreadRow.id,
        col(HistoryRow.kind) == REMOVED,
        col(HistoryRow.at) >= ThreadRow.updated_at,
        or_(
            col(HistoryRow.text) == _left_behind(host),
            and_(ThreadRow.host == host, HistoryRow.text == _REMOVAL),
        ),
    )
    worked_here = select(SessionRow.thread_id).where(SessionRow.host == host, SessionRow.launched)
    idle = select(ThreadRow).where(
        or_(ThreadRow.host == host, col(ThreadRow.id).in_(worked_here)),
        ThreadRow.status == "idle",
        ThreadRow.updated_at <= before,
        ThreadRow.forge != "",  # No forge has a copy of a rule's own folder.
    )
    return db.exec(idle.where(~is_recent, ~is_removed).order_by(col(ThreadRow.updated_at))).all()


def describe(gateway: Gateway, db: Session, thread: ThreadRow) -> Spot:
    """Describe a thread's workspace, with the same names that its checkout was given."""
    cache = cache_name(thread.forge, thread.repo_id)
    policy = gateway.policy(db, thread.forge, thread.repo_id)
    return Spot(thread.id, cache, bool(policy.sandbox), inbox.state_of(thread).generation)


def _left_behind(host: str) -> str:
    return f"The workspace that was left on {host} was removed, since it held no work."


def _record(tx: Transaction, host: str, thread_ids: list[str], now: float) -> None:
    for thread_id in thread_ids:
        if not (thread := tx.get(ThreadRow, thread_id)):
            continue
        text = _REMOVAL if thread.host == host else _left_behind(host)
        tx.add(HistoryRow(thread_id=thread_id, run_id=None, at=now, kind=REMOVED, text=text))
    tx.announce("moments")
