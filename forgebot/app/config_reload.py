"""Reloads rules, sources and allow-lists when the config file is saved."""

import asyncio
import hashlib
import math
import time
from collections.abc import Iterator
from pathlib import Path

import structlog
from pydantic import BaseModel
from sqlmodel import Session, col, update

from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.config.values import Secret
from forgebot.engine.jobs import JobKind
from forgebot.errors import ConfigError
from forgebot.features.rules import jobs
from forgebot.features.rules.tables import JobRow
from forgebot.gateway import Gateway, GatewayPlugin
from forgebot.reports import Report
from forgebot.services.notify import outbox
from forgebot.store.database import Transaction

log = structlog.get_logger()

LOOK_SECONDS = 1
SETTLE_SECONDS = 0.3
"""An editor may write a file in several steps."""
RETRY_SECONDS = 5
"""What a broken config lacks may be another file, such as a new source's token."""
BROKEN = "The config is broken, so the last good one stays"
SECTIONS = ("rules", "sources")
ALLOW_LISTS = ("allowed_users", "allowed_teams", "automated_users", "allowed_repos")


def merged(running: Settings, saved: Settings) -> Settings:
    """Return the running settings with the saved rules, sources and allow-lists.

    A forge whose URL has changed keeps its lists, since names mean other people on another server.
    """
    forges = dict(running.forges)
    for name, table in saved.forges.items():
        if name in forges and forges[name].url == table.url:
            lists = {key: getattr(table, key) for key in ALLOW_LISTS}
            forges[name] = forges[name].model_copy(update=lists)
    sections = {key: getattr(saved, key) for key in SECTIONS}
    return running.model_copy(update={**sections, "forges": forges})


def differences(old: object, new: object, key: str = "") -> Iterator[str]:
    """Yield the dotted keys that differ between two configs, leaving out rules and sources."""
    if isinstance(old, BaseModel | dict) and isinstance(new, BaseModel | dict):
        before, after = dict(old), dict(new)
        for name in before | after:
            if key or name not in SECTIONS:
                yield from differences(before.get(name), after.get(name), f"{key}.{name}")
    elif isinstance(old, Secret) and isinstance(new, Secret):
        if old.value != new.value:
            yield key[1:]
    elif old != new:
        yield key[1:]


class Reloading(GatewayPlugin):
    """Watches the config file, applies what it can, and reports what is broken or needs a restart.

    It stores nothing, since a restart reads the file again.
    """

    def __init__(self, gateway: Gateway, path: Path) -> None:
        super().__init__(gateway)
        self._path = path
        self._seen: object = None
        self._read: object = None
        self._retry_at = math.inf

    def jobs(self) -> list[JobKind]:
        return [JobKind("config", self._look, local=True, at_start=[""])]

    def problems(self, db: Session) -> list[Report]:
        return [problem] if (problem := self.gateway.config_problem) else []

    async def _look(self, _: str) -> float:
        """Reload the config once it has changed and then stayed the same for a moment."""
        stamp = self._stamp()
        if stamp != self._seen:
            self._seen = stamp
            return time.time() + SETTLE_SECONDS
        if stamp != self._read or time.monotonic() >= self._retry_at:
            await self._reload(hashlib.sha256(repr(stamp).encode()).hexdigest()[:16])
            self._read = stamp
        return time.time() + LOOK_SECONDS

    def _stamp(self) -> list[object]:
        """Return the identity, size and times of the config and of the sources' secret files.

        They are looked up by name, which follows a rename over a file and a moved link.
        """
        secrets = (source.secret for source in self.gateway.settings.sources.values())
        stamps: list[object] = []
        for path in (self._path, *(each.file for each in secrets if each and each.file)):
            try:
                found = path.stat()
                stamps.append((found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
            except OSError as error:
                stamps.append(error.errno)
        return stamps

    async def _reload(self, edition: str) -> None:
        gateway = self.gateway
        try:
            saved = await asyncio.to_thread(load, self._path)
        except ConfigError as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            await self._tell(edition, BROKEN, gateway.mask(str(error)))
            return
        settings, self._retry_at = merged(gateway.settings, saved), math.inf
        await self._apply(settings)
        if not gateway.dry_run and (rest := ", ".join(differences(settings, saved))):
            await self._tell(edition, "The config needs a restart", f"These have changed: {rest}")
        else:
            gateway.config_problem = None
        news = "config read" if self._read is None else "config reloaded"
        log.info(news, rules=len(saved.rules), sources=len(saved.sources))

    async def _apply(self, settings: Settings) -> None:
        gateway = self.gateway
        before, gateway.settings = gateway.settings, settings
        gateway.keep_source_tokens()
        for name, table in settings.forges.items():
            if table != before.forges[name]:
                await gateway.gates[name].change_lists(table)
                gateway.engine.wake(f"forge:{name}")
        if before.rules or settings.rules:
            await gateway.db.write(_try_again)

    async def _tell(self, edition: str, title: str, text: str) -> None:
        """Report a problem with this edition of the config to the operator, once."""
        if (told := self.gateway.config_problem) and told["text"] == text:
            return
        gateway, key = self.gateway, f"config/{edition}"
        log.warning(title.lower(), detail=text)
        await gateway.db.write(lambda tx: outbox.send(gateway, tx, key, title, text))
        gateway.config_problem = {"subject": title, "text": text, "at": time.time()}


def _try_again(tx: Transaction) -> None:
    """Make held rule jobs due now, since the new config may have mended what they wait for."""
    tx.exec(update(JobRow).where(col(JobRow.due_at) > 0).values(due_at=0))
    tx.wake("cron:")
    tx.wake(jobs.DISPATCH)
