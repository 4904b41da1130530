"""Adds, lists and revokes grants, and tells live runs of each change."""

import time
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session, col, func, select

from forgebot.errors import Refusal
from forgebot.features.network.tables import HostGrantRow
from forgebot.gateway import Gateway
from forgebot.model.effects import Instruct
from forgebot.runs import inbox
from forgebot.runs.effect_writer import EffectWriter
from forgebot.runs.thread_output import add_history
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow, ThreadRow
from forgebot_agents import wire
from forgebot_agents.network.destinations import Destination

MOST_IN_FORCE = 200
"""For one thread, and again for its repository."""


def why_off(gateway: Gateway, db: Session, thread: ThreadRow) -> str | None:
    """Say why this thread takes no grants, or return None if it does."""
    policy = gateway.policy(db, thread.forge, thread.repo_id)
    if policy.sandbox != "sealed":
        return "Runs here are not sealed, so forgebot blocks no host."
    if not policy.network_requests:
        return "Only the operator can open hosts here, with `network` in forgebot's config."
    return None


def of_thread(db: Session, thread: ThreadRow) -> Sequence[HostGrantRow]:
    """List a thread's own grants and its repository's, oldest first."""
    applies = col(HostGrantRow.thread_id).is_(None) | (col(HostGrantRow.thread_id) == thread.id)
    query = select(HostGrantRow).filter_by(forge=thread.forge, repo_id=thread.repo_id)
    return db.exec(query.where(applies).order_by(col(HostGrantRow.at))).all()


def in_force(gateway: Gateway, db: Session, thread: ThreadRow) -> tuple[str, ...]:
    """List the granted hosts that the thread's runs may reach."""
    if why_off(gateway, db, thread):
        return ()
    return tuple(dict.fromkeys(grant.host for grant in of_thread(db, thread)))


def add(
    gateway: Gateway,
    tx: Transaction,
    thread: ThreadRow,
    hosts: Sequence[Destination],
    person: str,
    *,
    always: bool,
) -> None:
    """Open hosts for a thread, or `always` for its repository. Raises Refusal past the limit."""
    thread_id = None if always else thread.id
    scope: dict[str, Any] = {
        "forge": thread.forge,
        "repo_id": thread.repo_id,
        "thread_id": thread_id,
    }
    count = tx.exec(select(func.count()).select_from(HostGrantRow).filter_by(**scope)).one()
    if count + len(hosts) > MOST_IN_FORCE:
        raise Refusal(f"At most {MOST_IN_FORCE} hosts can be allowed. `/revoke` some first.")
    for host in map(str, hosts):
        if tx.exec(select(HostGrantRow).filter_by(host=host, **scope)).first():
            continue
        grant = HostGrantRow(id=inbox.new_id(8), host=host, person=person, at=time.time(), **scope)
        tx.add(grant)
        _note(tx, thread, f"{person} allowed {host} for {reach_of(grant)}")
        _tell_runs(gateway, tx, grant)


def revoke(
    gateway: Gateway, tx: Transaction, grant: HostGrantRow, person: str, thread: ThreadRow | None
) -> None:
    """Close a granted host again. `thread` is where that goes on record."""
    tx.delete(grant)
    if thread:
        _note(tx, thread, f"{person} revoked {grant.host} for {reach_of(grant)}")
    _tell_runs(gateway, tx, grant)


def reach_of(grant: HostGrantRow) -> str:
    return "this thread" if grant.thread_id else "this repository"


def _note(tx: Transaction, thread: ThreadRow, text: str) -> None:
    add_history(tx, thread, "network", text, run_id=thread.run)


def _tell_runs(gateway: Gateway, tx: Transaction, grant: HostGrantRow) -> None:
    """Send the new list to every live session that the grant concerns."""
    live = select(SessionRow.id, ThreadRow).where(
        SessionRow.thread_id == ThreadRow.id,
        col(SessionRow.slot).is_not(None),
        SessionRow.tokens_valid,
        ThreadRow.forge == grant.forge,
        ThreadRow.repo_id == grant.repo_id,
    )
    for session, thread in tx.exec(live).all():
        if grant.thread_id in (None, thread.id):
            command = wire.Allow(hosts=in_force(gateway, tx, thread))
            EffectWriter(tx, thread, time.time()).apply(Instruct(session, command))
            inbox.mark_due(tx, thread.id)
