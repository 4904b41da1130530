"""What the admin can do, from the API and the page alike."""

import re

import structlog
from sqlmodel import col, delete
from starlette.exceptions import HTTPException

from forgebot.errors import Conflict, NotFound
from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, names, threads
from forgebot.runs import inbox
from forgebot.runs.hosts import capacity
from forgebot.store import flags
from forgebot.store.database import Transaction
from forgebot.store.host_tables import host_row
from forgebot.store.tables import CooldownRow

log = structlog.get_logger()

DIRECTIVES = ("stop", "retry", "shell")


async def direct(visit: OperatorRequest, directive: str, name: str, only_run: str = "") -> Report:
    """Returns the thread as it was. With `only_run`, a later run than that one is left alone."""
    person = person_of(visit)

    def change(tx: Transaction) -> Report:
        thread = names.find_thread(tx, visit.gateway, name)
        if only_run and only_run != thread.run:
            raise Conflict(f"{thread.ref} has moved on to run {thread.run}.")
        if directive == "retry" and (reason := threads.why_no_retry(thread)):
            raise Conflict(reason)
        before = threads.whole(tx, visit.gateway, thread)
        inbox.add_local_message(tx, thread.id, person, "operator", directive=directive)
        return before

    thread = await visit.gateway.db.write(change)
    log.info("operator", action=directive, person=person, thread=thread["ref"], run=thread["run"])
    return thread


async def set_paused(visit: OperatorRequest, paused: bool) -> None:
    person = person_of(visit)

    def change(tx: Transaction) -> None:
        flags.set_paused(tx, paused)
        capacity.wake_all_queued(tx)

    await visit.gateway.db.write(change)
    log.info("operator", action="pause" if paused else "resume", person=person)


async def set_draining(visit: OperatorRequest, draining: bool) -> str:
    host, person = visit.text("host").lower(), person_of(visit)
    if host not in visit.gateway.hosts:
        raise NotFound(f"No host is called {host}.")

    def change(tx: Transaction) -> None:
        tx.add(row := host_row(tx, host))
        row.draining = draining
        capacity.wake_all_queued(tx)
        capacity.wake_all_queued(tx, "waiting")

    await visit.gateway.db.write(change)
    log.info("operator", action="drain" if draining else "resume", person=person, host=host)
    return host


async def clear_cooldown(visit: OperatorRequest) -> bool:
    """On every host, unless one is named. False if there was none."""
    gateway, person = visit.gateway, person_of(visit)
    agent, host = visit.text("agent").lower(), visit.text("host").lower()
    _check_known(gateway, agent, host)

    def change(tx: Transaction) -> bool:
        hosts = col(CooldownRow.host).in_([host] if host else list(gateway.hosts))
        cleared = tx.exec(delete(CooldownRow).where(hosts, col(CooldownRow.agent) == agent))
        capacity.wake_all_queued(tx, "waiting")
        return cleared.rowcount > 0

    had_one = await gateway.db.write(change)
    log.info("operator", action="clear cooldown", person=person, agent=agent, host=host or None)
    return had_one


def _check_known(gateway: Gateway, agent: str, host: str) -> None:
    if agent not in gateway.profiles:
        raise NotFound(f"No agent is called {agent}.")
    if host and host not in gateway.hosts:
        raise NotFound(f"No host is called {host}.")


def person_of(visit: OperatorRequest) -> str:
    """It goes into comments, where it must mention nobody and mark up nothing."""
    person = visit.text("person") or "operator"
    if not re.fullmatch(r"[\w.-]{1,64}", person):
        raise HTTPException(400, "person takes up to 64 letters, digits and . _ -")
    return person
