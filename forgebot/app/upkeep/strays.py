"""Finds the workspaces that closing a thread never frees: a deleted issue's, and nobody's."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import msgspec
import structlog
from sqlmodel import Session, select

from forgebot.access import present
from forgebot.errors import ForgeError
from forgebot.gateway import Gateway
from forgebot.runs import inbox
from forgebot.runs.hosts import chores
from forgebot.store.tables import AliasRow, ThreadRow

log = structlog.get_logger()

ASK_SECONDS = 20


class Folder(msgspec.Struct):
    """A workspace as its host lists it."""

    name: str
    path: str
    cache: str
    used_at: float
    size: int


@dataclass
class Strays:
    """The threads whose open issues were all deleted, and the folders that have no thread."""

    deleted: list[ThreadRow] = field(default_factory=list)
    unowned: list[Folder] = field(default_factory=list)


async def find(gateway: Gateway, host: str, before: float, known: Collection[str]) -> Strays:
    """List a host's strays that were last used by `before`, leaving out the `known` names."""
    found, unasked = Strays(), set[tuple[str, str]]()
    try:
        folders = await chores.run(gateway.settings.hosts[host], "list", list[Folder])
    except chores.CannotExecute as error:  # As on a host of an older release.
        log.warning("workspaces not listed", host=host, error=str(error))
        return found
    # `doctor` holds no lock on its scratch workspace, and removes it itself.
    for folder in (f for f in folders if f.name not in known and not f.name.startswith("probe-")):
        thread, aliases = await gateway.db.read(partial(_thread_of, name=folder.name))
        if thread is None:
            found.unowned += [folder] if folder.used_at <= before else []
            continue
        times = [thread.updated_at, *(alias.closed_at or 0 for alias in aliases)]
        repo = thread.forge, thread.repo_id
        if not thread.forge or thread.status != "idle" or max(times) > before or repo in unasked:
            continue
        try:
            if await _are_gone(gateway, thread, [a for a in aliases if a.closed_at is None]):
                found.deleted.append(thread)
        except (ForgeError, TimeoutError):
            unasked.add(repo)  # In doubt it stays, and the next round asks again.
    return found


def _thread_of(db: Session, name: str) -> tuple[ThreadRow | None, list[AliasRow]]:
    aliases = db.exec(select(AliasRow).where(AliasRow.thread_id == name))
    return db.get(ThreadRow, name), list(aliases)


async def _are_gone(gateway: Gateway, thread: ThreadRow, aliases: list[AliasRow]) -> bool:
    if not (forge := gateway.forges.get(thread.forge)):
        return False
    async with asyncio.timeout(ASK_SECONDS):
        for alias in aliases:
            if await present.topic_if_any(forge, inbox.place_of(alias)):
                return False
        # A repository that is only hidden from the bot gives the same answers, but raises here.
        await forge.repo(thread.repo_id, fresh=True)
    return True
