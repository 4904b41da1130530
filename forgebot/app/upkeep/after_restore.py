"""Deals with what happened between a backup and its restore, which the database has forgotten.

`restore` only leaves a mark, since a backup may be in an older format. The rest is done when a
gateway next starts.
"""

import math
import time
from functools import partial

import msgspec
import structlog
from sqlmodel import Session, col, select, update

from forgebot.engine.jobs import JobKind
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Cursor, Written
from forgebot.gateway import Gateway
from forgebot.model import status
from forgebot.runs import inbox
from forgebot.runs.posting import MARKER_START, is_status, marker
from forgebot.store import flags
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import FlagRow, ForgeRow, PostRow, ThreadRow

log = structlog.get_logger()

CLOCK_SLACK_SECONDS = 3600
RETRY_SECONDS = 10
_UNSETTLED = "restore_unsettled"
_SEARCH = "restored/"
"""Begins the flag of a search that is owed: `FORGE`, or `FORGE/REPO_ID`. Its value is a time."""


def mark(tx: Session) -> None:
    """Note in a database that it is being restored."""
    flags.set_restored_at(tx, time.time())
    tx.merge(FlagRow(name=_UNSETTLED, value="yes"))


def settle(tx: Transaction) -> None:
    """Make a restored database safe to go on with. Does nothing to any other."""
    if (unsettled := tx.get(FlagRow, _UNSETTLED)) is None:
        return
    tx.delete(unsettled)
    now, last_change = time.time(), 0.0
    for thread in tx.exec(select(ThreadRow)):
        last_change = max(last_change, thread.updated_at)
        # Runs, sessions and workspaces are numbered, and none of them comes once a second.
        skipped = math.ceil(abs(now - thread.updated_at)) + 1
        state = inbox.state_of(thread)
        state.least_number = max(state.least_number, state.runs, state.generation) + skipped
        if state.run:
            state.run.sessions += skipped
        thread.state = msgspec.json.encode(state)
    tx.exec(update(PostRow).where(col(PostRow.remote_id).is_(None)).values(maybe_sent=True))
    for forge in tx.exec(select(ForgeRow)).all():
        since = max(forge.first_start, last_change) - CLOCK_SLACK_SECONDS
        flags.first_value(tx, f"{_SEARCH}{forge.name}", str(since))


def job_kind(gateway: Gateway) -> JobKind:
    """Describe the job that closes the status comments of forgotten runs."""

    def due(db: Session, _: float) -> list[tuple[str, float]]:
        owed = db.exec(select(FlagRow.name).where(col(FlagRow.name).startswith(_SEARCH)))
        names = (name.removeprefix(_SEARCH) for name in owed)
        return [(name, 0) for name in names if name.partition("/")[0] in gateway.forges]

    return JobKind("restored", partial(_search, gateway), due=due)


async def _search(gateway: Gateway, name: str) -> float | None:
    """Search one repository, or plan a search of each that a forge has."""
    (forge, _, repo_id), flag = name.partition("/"), f"{_SEARCH}{name}"
    owed = await gateway.db.read(lambda db: db.get(FlagRow, flag))
    if owed is None or forge not in gateway.forges:
        return None
    repo_ids = []
    try:
        if repo_id:
            with gateway.stalls.of(forge, repo_id):
                await _close_forgotten(gateway, forge, repo_id, float(owed.value))
        else:
            listed, gate = await gateway.forges[forge].repos(), gateway.gates[forge]
            repo_ids = [repo.id for repo in listed if not await gate.repo_refusal(repo)]
    except ForgeError as error:
        log.warning("forgotten runs not searched", place=name, error=gateway.mask(str(error)))
        if isinstance(error, ForgeUnavailable):
            return time.time() + RETRY_SECONDS

    def finish(tx: Transaction) -> None:
        if row := tx.get(FlagRow, flag):
            tx.delete(row)
        for each in repo_ids:
            flags.first_value(tx, f"{flag}/{each}", owed.value)
            tx.wake(f"restored:{forge}/{each}")

    await gateway.db.write(finish)
    return None


async def _close_forgotten(gateway: Gateway, name: str, repo_id: str, since: float) -> None:
    forge, bot = gateway.forges[name], await gateway.gates[name].bot()
    events, _ = await forge.poll(await forge.repo(repo_id), Cursor(floor=since, since=since))
    for event in events:
        if not (isinstance(event, Written) and event.remark.author.id == bot.account.id):
            continue
        text, place = event.remark.text, event.subject.place
        if not is_status(text) or not status.is_unfinished(text):
            continue
        key = text.rstrip().rpartition(MARKER_START)[2].removesuffix(" -->")
        if await gateway.db.read(partial(row_with, table=PostRow, key=key)):
            continue
        try:
            if post_id := await forge.find_post(place, marker(key), bot.account):
                await forge.edit(place, post_id, f"{status.FORGOTTEN}\n\n{marker(key)}")
        except ForgeUnavailable:
            raise
        except ForgeError as error:  # One locked thread must not end the search.
            log.warning("forgotten run not closed", post=key, error=gateway.mask(str(error)))
