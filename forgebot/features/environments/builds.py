"""Keeps each host's build of a repository current while the host is idle, and drops unused ones.

A run that finds no build makes one itself, so everything here only saves waiting and disk.
"""

import time
from collections.abc import Callable
from typing import Any

import msgspec
import structlog
from msgspec.structs import replace
from sqlmodel import Session, col, delete, select

from aaau.client import BridgeError, BridgeUnreachable
from forgebot.access import present
from forgebot.config import agents, repo_file
from forgebot.config.settings import Policy
from forgebot.errors import ForgebotError
from forgebot.features.environments.tables import EnvironmentRow
from forgebot.forges.model import Place, Repo
from forgebot.gateway import Gateway
from forgebot.model.checkout import Source, cache_name, plan
from forgebot.model.run_options import RunOptions
from forgebot.runs import build_rights, inbox
from forgebot.runs.hosts import capacity, chores
from forgebot.spans import DAY
from forgebot.store import flags
from forgebot.store.database import Transaction
from forgebot.store.host_tables import HostRow
from forgebot.store.tables import SessionRow
from forgebot_agents import wire

log = structlog.get_logger()

JOB = "environment"
LOOK_SECONDS, BUSY_SECONDS, BUILDING_SECONDS = 60, 5, 1


def table_in(document: dict[str, Any], run_minutes: float) -> wire.Environment | None:
    """Check a file's table, and fit its time into a run's. Raises BadRepoFile.

    A run may wait for a build and then for its own `setup`, and its agent must still get to work.
    """
    table = repo_file.environment(document)
    return table and replace(table, timeout_seconds=min(table.timeout_seconds, run_minutes * 20))


async def table_at(
    gateway: Gateway, forge: str, repo: Repo, commit: str, policy: Policy
) -> wire.Environment | None:
    """Read the table from the forge. Raises BadRepoFile or ForgeError."""
    content = await gateway.forges[forge].file(repo.id, repo_file.FILE, commit)
    return table_in(repo_file.parse(content or b"")[0], policy.timeout_minutes)


async def on_host(
    gateway: Gateway, forge: str, repo_id: str, host: str, *, drop: bool = False
) -> dict[str, Any]:
    """Ask a host for its `builds`, and whether it `is_busy` with one. Raises ChoreFailed."""
    settings, cache = gateway.hosts[host].settings, cache_name(forge, repo_id)
    return await chores.run(settings, "builds", dict[str, Any], cache=cache, drop=drop)


def want(row: EnvironmentRow, *, is_forced: bool) -> str:
    """Have the job start a build, unless one is under way, and return the build's session."""
    if row.session is None:
        row.session, row.is_launched = f"build-{inbox.new_id(12)}", False
        row.is_forced, row.error = is_forced, ""
    row.due_at = 0
    return row.session


def forget(tx: Transaction, name: str) -> None:
    """Delete the row of builds that were dropped, unless another has been asked for since."""
    if (row := tx.get(EnvironmentRow, name)) and not row.session:
        tx.delete(row)


def _token_holder(session: str) -> str:
    """Name the `SessionRow` behind a build's token.

    It holds no slot, and a session of the bridge that had its name would be killed for that.
    """
    return f"{session}-rights"


class Keeper:
    """The job that looks after one row at a time."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._db = gateway, gateway.db

    async def look(self, name: str) -> float | None:
        """Take the row's next step, and return when to look again."""
        if not (row := await self._db.read(lambda db: db.get(EnvironmentRow, name))):
            return None
        if row.due_at > time.time():
            return row.due_at
        try:
            pause = await self._step(row)
        except (ForgebotError, BridgeError) as error:
            log.warning("environment not checked", of=name, error=self._gateway.mask(str(error)))
            pause = LOOK_SECONDS

        def rest(tx: Transaction) -> float | None:
            if not (now := tx.get(EnvironmentRow, name)):
                return None
            now.due_at = time.time() + (0 if now.session and now.session != row.session else pause)
            return now.due_at

        return await self._db.write(rest)

    async def _step(self, row: EnvironmentRow) -> float:
        gateway = self._gateway
        is_stale = time.time() - row.used_at > max(gateway.settings.upkeep.workspace_days, 1) * DAY
        if row.host not in gateway.hosts or row.forge not in gateway.forges:
            if is_stale and row.host not in gateway.hosts:
                await self._end(row, "")
                await self._db.write(lambda tx: forget(tx, row.id))
            elif is_stale:
                await self._drop(row)
            return LOOK_SECONDS
        policy = await self._db.read(lambda db: gateway.policy(db, row.forge, row.repo_id))
        if row.session and row.is_launched:
            listed = await gateway.hosts[row.host].bridge.sessions()
            if not any(each.id == row.session and each.running for each in listed):
                await self._end(row, "")
            return BUILDING_SECONDS
        if row.session:
            try:
                await self._launch(row, row.session, policy)
            except BridgeUnreachable as error:
                await self._end(row, str(error), commit="")
                return LOOK_SECONDS
            except (ForgebotError, BridgeError) as error:
                await self._end(row, gateway.mask(str(error)))
            return BUILDING_SECONDS
        if is_stale or policy.sandbox != "sealed":
            await self._drop(row)
        elif not await self._db.read(lambda db: self._is_idle(db, row.host)):
            return BUSY_SECONDS
        else:
            await self._follow_default_branch(row, policy)
        return min(gateway.settings.forges[row.forge].poll_seconds or LOOK_SECONDS, LOOK_SECONDS)

    async def _follow_default_branch(self, row: EnvironmentRow, policy: Policy) -> None:
        forge = self._gateway.forges[row.forge]
        repo = await forge.repo(row.repo_id)
        if (tip := await forge.code.tip(repo.id, repo.default_branch)) in (None, row.commit):
            return
        try:
            table = await table_at(self._gateway, row.forge, repo, tip or "", policy)
        except repo_file.BadRepoFile:
            await self._change(row, lambda now: setattr(now, "commit", tip))  # Runs report it.
            return
        if not (table and table.setup):
            await self._drop(row)
            return

        def begin(tx: Transaction) -> None:
            if (now := tx.get(EnvironmentRow, row.id)) and self._is_idle(tx, row.host):
                want(now, is_forced=False)

        await self._db.write(begin)

    def _is_idle(self, db: Session, name: str) -> bool:
        host, row = self._gateway.hosts[name], db.get(HostRow, name)
        building = select(EnvironmentRow.id).filter_by(host=name)
        return not (
            host.trouble
            or host.shortage
            or (row and row.draining)
            or flags.is_paused(db)
            or capacity.taken_slots(db, name)
            or capacity.waiting(db, name)
            or db.exec(building.where(col(EnvironmentRow.session).is_not(None))).first()
        )

    async def _launch(self, row: EnvironmentRow, session: str, policy: Policy) -> None:
        """Start the builder on the bridge. Repeating that never starts a second one."""
        gateway, host, holder = self._gateway, self._gateway.hosts[row.host], _token_holder(session)
        forge, gate = gateway.forges[row.forge], gateway.gates[row.forge]
        repo = await present.allowed_repo(forge, gate, row.repo_id)
        commit = await forge.code.tip(repo.id, repo.default_branch) or ""
        await self._change(row, lambda now: setattr(now, "commit", commit))
        table = await table_at(gateway, row.forge, repo, commit, policy) if commit else None
        if not (table and table.setup):
            raise repo_file.BadRepoFile(f"{repo_file.FILE} has no `setup` any more.")
        source = Source(
            forge=row.forge,
            forge_url=forge.settings.url,
            bot=await gate.bot(),
            repo=repo,
            number=0,
            place=Place(repo_id=repo.id, kind="issue", number=0),
            location=repo.url,
            options=RunOptions(access="none"),
        )
        grant, checkout = plan(source, policy, session, 0, url := await host.way_back())
        rights = SessionRow(id=holder, run_id="", thread_id="", host=row.host, slot=None)
        rights.grant = msgspec.json.encode(grant)
        await self._db.write(lambda tx: tx.merge(rights))
        profiles = (each for name, each in gateway.profiles.items() if host.settings.has(name))
        launch = wire.Launch(
            session=session,
            thread="",
            location="",
            gateway=url,
            runner_token="",
            agent_token="",
            checkout=checkout,
            agents={},
            secrets=tuple(agents.secret_values(build_rights.proxies_in(policy))),
            visible=tuple(policy.visible),
            hidden=tuple(map(str, gateway.settings.private_paths())),
            disk_gb=policy.disk_gb,
            stall_seconds=policy.stall_minutes * 60,
            build=build_rights.issue(gateway.signing_key, policy, holder, profiles),
        )
        order = wire.BuildOrder(launch=launch, table=table, commit=commit, is_forced=row.is_forced)
        await host.bridge.start(
            [str(chores.python_of(host.settings)), "-I", "-m", "forgebot_agents.environments"],
            id=session,
            name=f"environment:{row.forge}:{repo.name}",
            handover=msgspec.json.encode(order),
            memory_mib=policy.memory_mib,
            processes=policy.processes,
        )
        await self._change(row, lambda now: setattr(now, "is_launched", True))

    async def _end(self, row: EnvironmentRow, error: str, commit: str | None = None) -> None:
        """Close the row's build, and revoke its token. A `commit` replaces the one looked into."""

        def end(tx: Transaction) -> None:
            holder = _token_holder(row.session or "")
            tx.exec(delete(SessionRow).where(col(SessionRow.id) == holder))
            if now := tx.get(EnvironmentRow, row.id):
                now.session, now.is_launched, now.error = None, False, error
                now.commit = now.commit if commit is None else commit

        if error:
            log.warning("environment not built", of=row.id, error=error)
        await self._db.write(end)

    async def _drop(self, row: EnvironmentRow) -> None:
        found = await on_host(self._gateway, row.forge, row.repo_id, row.host, drop=True)
        if not found["is_busy"]:
            log.info("environment removed", of=row.id)
            await self._db.write(lambda tx: forget(tx, row.id))

    async def _change(self, row: EnvironmentRow, change: Callable[[EnvironmentRow], None]) -> None:
        def apply(tx: Transaction) -> None:
            if now := tx.get(EnvironmentRow, row.id):
                change(now)

        await self._db.write(apply)
