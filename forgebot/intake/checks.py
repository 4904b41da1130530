"""Turns a failed check on the bot's own pull request into a message, for `ci_fix_rounds`."""

import time
from collections.abc import Sequence

import structlog
from sqlmodel import Session, col, select, update

from forgebot.access.basis import Basis
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Account, Check, Place, Subject
from forgebot.gateway import Gateway
from forgebot.intake.cleaning import clean
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.spans import DAY
from forgebot.store.tables import AliasRow, ThreadRow

log = structlog.get_logger()

WATCH_SECONDS = DAY
"""How long checks are polled after a thread's last run. Polling works on every forge."""
_CI = Account("check", "the forge's checks")


async def watch(gateway: Gateway, thread_id: str) -> float | None:
    """Look at the checks of a thread's pull requests, and return when to look again."""
    thread, places, rounds = await gateway.db.read(lambda db: _look(gateway, db, thread_id))
    gateway.stalls.from_now_on(thread.forge, thread.repo_id)
    state = inbox.state_of(thread)
    age = time.time() - (state.ended_at or 0)
    # A live run may still push, and its end starts the watch again.
    wanted = rounds and age < WATCH_SECONDS and not state.run and thread.forge in gateway.forges
    still_open = [await _check(gateway, thread, place) for place in places if wanted]
    next_time = time.time() + min(max(age / 4, 2), 600) if any(still_open) else None
    unchanged = col(ThreadRow.checks_due_at) == thread.checks_due_at
    change = update(ThreadRow).where(col(ThreadRow.id) == thread_id, unchanged)
    await gateway.db.write(lambda tx: tx.exec(change.values(checks_due_at=next_time)))
    return next_time


def _look(gateway: Gateway, db: Session, thread_id: str) -> tuple[ThreadRow, list[Place], int]:
    thread = db.get_one(ThreadRow, thread_id)
    own = select(AliasRow).where(AliasRow.thread_id == thread_id, AliasRow.opened_by_bot)
    places = [inbox.place_of(alias) for alias in db.exec(own) if alias.closed_at is None]
    return thread, places, gateway.policy(db, thread.forge, thread.repo_id).ci_fix_rounds


async def _check(gateway: Gateway, thread: ThreadRow, place: Place) -> bool:
    """Report a pull request's failed checks, and return whether it is still worth watching."""
    forge = gateway.forges[thread.forge]
    try:
        pull = await forge.subject(place)
        if not (pull.is_open and pull.head):
            return False
        checks = await forge.checks(place.repo_id, pull.head.commit)
    except ForgeError as error:
        log.warning("checks unreadable", thread=thread.ref, error=gateway.mask(str(error)))
        return isinstance(error, ForgeUnavailable)
    own = {name for plugin in gateway.plugins for name in plugin.own_checks}
    if failed := [c for c in checks if c.state == "failure" and c.name not in own]:
        key = f"{thread.forge}/check/{place.repo_id}/{place.number}/{pull.head.commit}"
        bases = (Basis(place=place, commit=pull.head.commit),)
        message = Message(
            id=inbox.new_id(), author=_CI, origin="check", place=place, url=pull.url, bases=bases
        )
        text = _request(pull, failed)
        await gateway.db.write(lambda tx: inbox.add_message(tx, thread.id, key, message, text))
    return True


def _request(pull: Subject, failed: Sequence[Check]) -> str:
    names = ", ".join(" ".join(clean(check.name).split())[:100] for check in failed[:20])
    return (
        f"These checks failed on your pull request {pull.url}: {names}. "
        "Read them with `forgebot-agent checks --logs`, fix the cause, and push."
    )
