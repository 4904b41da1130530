"""Reads the threads of watched pull requests, and writes down what was decided about them."""

import time
from collections.abc import Collection
from typing import Any

from sqlmodel import Session, col, func, select, update

from forgebot.access.basis import Basis
from forgebot.access.gate import known_bot
from forgebot.features.conflicts import decide
from forgebot.features.conflicts.state import Watch
from forgebot.features.conflicts.tables import WatchRow
from forgebot.forges.model import Account
from forgebot.gateway import Gateway
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.runs.hosts import host_facts
from forgebot.runs.thread_output import add_history, post_comment
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with, rows_with
from forgebot.store.tables import AliasRow, InboxRow, MessageRow, PostRow, ThreadRow

JOB = "conflicts"
_AUTHOR = Account("conflict", "the conflict check")


def enrol(tx: Session, **where: Any) -> set[str]:
    """Watch the bot's open pull requests whose aliases match, and return their repositories."""
    own = select(AliasRow).filter_by(kind="pull", opened_by_bot=True, closed_at=None, **where)
    repos = set()
    for alias in tx.exec(own).all():
        repos.add(repo := f"{alias.forge}/{alias.repo_id}")
        if tx.get(WatchRow, (repo, alias.number)) is None:
            due_at = time.time() + decide.SOON_SECONDS
            tx.add(
                WatchRow(repo=repo, number=alias.number, thread_id=alias.thread_id, due_at=due_at)
            )
    return repos


def look_soon(tx: Transaction, repo: str) -> None:
    """Bring a repository's next look forward, if it has a watched pull request."""
    soon = time.time() + decide.SOON_SECONDS
    own = update(WatchRow).where(col(WatchRow.repo) == repo, col(WatchRow.due_at) > soon)
    tx.exec(own.values(due_at=soon))
    tx.wake(f"{JOB}:{repo}", soon)


def forget_closed(tx: Session, repo: str, spared: Collection[int]) -> None:
    """Stop watching the closed pull requests of stopped threads, which may never come to rest."""
    for row in rows_with(tx, WatchRow, repo=repo):
        alias = row.number not in spared and inbox.alias_of(tx, repo.partition("/")[0], row.place)
        if alias and alias.closed_at and inbox.state_of(tx.get_one(ThreadRow, row.thread_id)).muted:
            tx.delete(row)


def is_at_rest(gateway: Gateway, db: Session, thread: ThreadRow) -> bool:
    """Tell whether a thread is neither busy, nor stopped, nor in a delivery."""
    state = inbox.state_of(thread)
    if state.run or state.requests or state.muted or row_with(db, InboxRow, thread_id=thread.id):
        return False
    statuses = (plugin.thread_status(db, thread) for plugin in gateway.plugins)
    return not any(status and status.minds_pulls for status in statuses)


def situation(gateway: Gateway, db: Session, row: WatchRow) -> decide.Situation | None:
    """Gather the facts for a decision, or return None if the thread must be left alone."""
    thread = db.get_one(ThreadRow, row.thread_id)
    if not is_at_rest(gateway, db, thread):
        return None
    state, policy = inbox.state_of(thread), gateway.policy(db, thread.forge, thread.repo_id)
    bot, last = known_bot(db, thread.forge), db.get(MessageRow, row.round_id or "")
    is_its_turn = False
    if policy.conflict_rounds and not _open_rounds(db, WatchRow.repo == row.repo):
        site = host_facts.find(gateway, db, thread, state, (), policy, time.time())
        # Other repositories' rounds that are about to take a slot.
        coming = _open_rounds(db, col(ThreadRow.status).in_(("idle", "queued")))
        capacity, free = site.host.settings.capacity, site.host.free - coming
        is_its_turn = not site.host.hold and decide.has_spare_slot(capacity, free, site.ahead)
    return decide.Situation(
        handle=bot.handle if bot else "bot",
        new_id=inbox.new_id(),
        rounds_allowed=policy.conflict_rounds,
        is_its_turn=is_its_turn,
        may_run_unattended=state.unattended < policy.max_unattended_runs,
        was_cancelled=last is not None and last.state == "cancelled",
    )


def _open_rounds(db: Session, condition: Any) -> int:
    rounds = (
        select(func.count())
        .select_from(WatchRow)
        .join(MessageRow, col(MessageRow.id) == WatchRow.round_id)
        .join(ThreadRow, col(ThreadRow.id) == WatchRow.thread_id)
    )
    return db.exec(rounds.where(col(MessageRow.state).in_(("new", "open")), condition)).one()


def carry_out(tx: Transaction, row: WatchRow, watch: Watch, action: decide.Action) -> None:
    thread, place = tx.get_one(ThreadRow, row.thread_id), row.place
    if isinstance(action, decide.Resolve):
        message = Message(
            id=action.round.message_id,
            author=_AUTHOR,
            origin="conflict",
            place=place,
            url=watch.url,
            bases=(Basis(place=place, commit=action.round.head_tip),),
        )
        inbox.add_message(tx, thread.id, f"conflict/{message.id}", message, action.text)
        return
    add_history(tx, thread, "conflict", action.text)
    # Retention forgets old comments, and an edit of one of those would be posted anew.
    earlier = row_with(tx, PostRow, key=action.key)
    if earlier or isinstance(action, decide.Post):
        post_comment(tx, thread, action.key, place, action.text)
