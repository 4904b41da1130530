"""The admin's actions, which the API and the page share."""

import structlog
from sqlmodel import col, delete

from forgebot.errors import Conflict, NotFound
from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, threads
from forgebot.runs.hosts import capacity
from forgebot.store import flags
from forgebot.store.database import Transaction
from forgebot.store.host_tables import host_row
from forgebot.store.tables import CooldownRow, RunRow, ThreadRow

log = structlog.get_logger()

DIRECTIVES = ("stop", "retry", "shell")


async def direct(
    request: OperatorRequest,
    directive: str,
    name: str,
    only_run: str = "",
    *,
    if_open: bool = False,
) -> Report:
    """Stop, retry or open a shell on a thread, and return the thread as it was before.

    With `only_run`, this is refused once the thread has moved on to a later run. With
    `if_open`, it is also refused once that run has ended.
    """
    actor = await request.actor(name)
    person = actor.name

    def change(tx: Transaction) -> Report:
        thread = tx.get_one(ThreadRow, actor.thread_id)
        if only_run and only_run != thread.run:
            raise Conflict(f"{thread.ref} has moved on to run {thread.run}.")
        if if_open and (run := tx.get_one(RunRow, only_run)).ended_at:
            raise Conflict(f"Nothing was changed, since this run had already ended: {run.result}.")
        if directive == "retry" and (reason := threads.why_no_retry(thread)):
            raise Conflict(reason)
        before = threads.whole(tx, request.gateway, thread)
        actor.send(tx, directive=directive)
        return before

    thread = await request.write(change)
    log.info("operator", action=directive, person=person, thread=thread["ref"], run=thread["run"])
    return thread


async def set_paused(request: OperatorRequest, paused: bool) -> None:
    person = request.person()

    def change(tx: Transaction) -> None:
        flags.set_paused(tx, paused)
        capacity.wake_all_queued(tx)

    await request.write(change)
    log.info("operator", action="pause" if paused else "resume", person=person)


async def set_draining(request: OperatorRequest, draining: bool) -> str:
    """Start or stop moving threads away from the request's host, and return its name."""
    host, person = request.text("host").lower(), request.person()
    if host not in request.gateway.hosts:
        raise NotFound(f"No host is called {host}.")

    def change(tx: Transaction) -> None:
        tx.add(row := host_row(tx, host))
        row.draining = draining
        capacity.wake_all_queued(tx)
        capacity.wake_all_queued(tx, "waiting")

    await request.write(change)
    log.info("operator", action="drain" if draining else "resume", person=person, host=host)
    return host


async def clear_cooldown(request: OperatorRequest) -> bool:
    """End an agent's cooldown on every host, or on the one that the request names.

    Returns False if there was none.
    """
    gateway, person = request.gateway, request.person()
    agent, host = request.text("agent").lower(), request.text("host").lower()
    _check_known(gateway, agent, host)

    def change(tx: Transaction) -> bool:
        hosts = col(CooldownRow.host).in_([host] if host else list(gateway.hosts))
        cleared = tx.exec(delete(CooldownRow).where(hosts, col(CooldownRow.agent) == agent))
        capacity.wake_all_queued(tx, "waiting")
        return cleared.rowcount > 0

    had_one = await request.write(change)
    log.info("operator", action="clear cooldown", person=person, agent=agent, host=host or None)
    return had_one


def _check_known(gateway: Gateway, agent: str, host: str) -> None:
    if agent not in gateway.profiles:
        raise NotFound(f"No agent is called {agent}.")
    if host and host not in gateway.hosts:
        raise NotFound(f"No host is called {host}.")
