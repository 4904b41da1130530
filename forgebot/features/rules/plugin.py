"""The plugin that connects rules to the gateway's jobs, forge events and threads."""

import asyncio
import time
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from sqlmodel import Session, select
from starlette.routing import BaseRoute

from forgebot.config.rule_checks import FORGE_TYPES
from forgebot.engine.jobs import JobKind, end_waits
from forgebot.features.rules import (
    dispatch,
    events,
    jobs,
    matching,
    refusals,
    reports,
    results,
    starting,
    timetable,
)
from forgebot.features.rules.routes import routes
from forgebot.features.rules.tables import JobRow, RuleRow
from forgebot.forges.model import Event, Repo, RepoEvent
from forgebot.gateway import GatewayPlugin
from forgebot.model.effects import Effect
from forgebot.reports import Report
from forgebot.reports.sight import Sight
from forgebot.store.database import Transaction
from forgebot.store.tables import ForgeRow, RepoRow, ThreadRow
from forgebot.web.extension import PageExtension, Tab

# A forge's clock is known to the second, and its stamps are cut to one.
CLOCK_DOUBT_SECONDS = 2


class Rules(GatewayPlugin, PageExtension):
    """Starts the work of `[[rules]]` on forge events, outside events and cron times."""

    templates = __package__
    tab = Tab(40, "Rules", "/rules")

    def jobs(self) -> Sequence[JobKind]:
        is_dry = self.gateway.dry_run
        hand_out = None if is_dry else self._dispatch
        start = None if is_dry else partial(starting.start, self.gateway)
        return [
            # By each gateway's own rules, just read. An event's key makes it count once.
            JobKind("cron", self._tick, due=self._due_times, local=True, at_start=[""]),
            JobKind("rules", hand_out, due=self._waiting, reset=end_waits(JobRow.due_at)),
            JobKind("rule_job", start, due=self._starting),
        ]

    async def _tick(self, _: str) -> float | None:
        def tick(tx: Transaction) -> float | None:
            tx.wake(jobs.DISPATCH)
            return timetable.tick(self.gateway.settings, tx, time.time())

        return await self.gateway.db.write(tick)

    async def _dispatch(self, _: str) -> float | None:
        gateway = self.gateway
        return await gateway.db.write(
            lambda tx: dispatch.dispatch(gateway.settings, tx, time.time())
        )

    def _due_times(self, db: Session, until: float) -> Iterable[tuple[str, float]]:
        for row in timetable.rows(db).values() if self.gateway.settings.rules else ():
            times = (row.cron_at, row.paused_until) if row.since else ()
            yield from (("", at) for at in times if at and at <= until)

    def _waiting(self, db: Session, until: float) -> Iterable[tuple[str, float]]:
        first = select(JobRow.id).where(JobRow.state == "waiting").limit(1)
        return [("", 0)] if self.gateway.settings.rules and db.exec(first).first() else []

    def _starting(self, db: Session, until: float) -> Iterable[tuple[str, float]]:
        found = select(JobRow.id).where(JobRow.state == "starting")
        return [(str(job), 0) for job in db.exec(found)] if self.gateway.settings.rules else []

    def shows_tab(self, db: Session) -> bool:
        return bool(self.gateway.settings.rules)

    def shows_tab_within(self, db: Session, sight: Sight) -> bool:
        return bool(reports.seen(db, self.gateway.settings, sight))

    def routes(self) -> Sequence[BaseRoute]:
        return routes()

    def problems(self, db: Session) -> Iterable[Report]:
        settings = self.gateway.settings
        return [*reports.problems(db, settings), *refusals.problems(db, settings, time.time())]

    async def event_types(self, forge: str, repo: Repo) -> Collection[str]:
        settings = self.gateway.settings
        if not any(rule.when.source == forge for rule in settings.rules):
            return ()
        names = await self.gateway.db.read(lambda db: _names(db, forge, repo))
        rules = matching.watching(settings, forge, names)
        return [
            kind for kind in FORGE_TYPES if any(matching.takes_from_forge(r, kind) for r in rules)
        ]

    async def claims(self, forge: str, event: RepoEvent) -> bool:
        names = await self.gateway.db.read(lambda db: _names(db, forge, event.repo))
        return bool(matching.takers(self.gateway.settings, events.from_forge(forge, event), names))

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        gateway = self.gateway
        if not (
            isinstance(event, RepoEvent) and event.type in await self.event_types(forge, event.repo)
        ):
            return
        # Whoever could push to the default branch caused its checks.
        refusal = event.actor and await gateway.gates[forge].user_refusal(event.actor)
        settings, told = gateway.settings, events.from_forge(forge, event)
        names = await gateway.db.read(lambda db: _names(db, forge, event.repo))
        takers = matching.takers(settings, told, names)
        if any(rule.anyone or not refusal for rule in takers):
            told = await asyncio.to_thread(events.with_data, told, event)

        def store(tx: Transaction) -> None:
            rules = [r for r in takers if not (polled and _predates(tx, forge, event, r.name))]
            allowed = [rule for rule in rules if rule.anyone or not refusal]
            note = f"{event.actor.login}: {refusal}" if event.actor and allowed != rules else ""
            if rules:
                now, strange = time.time(), bool(refusal)
                jobs.accept(settings, tx, told, allowed, now, note=note, by_stranger=strange)

        await gateway.db.write(store)

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        return bool(self.gateway.settings.rules) and results.drop_queued(tx, thread)

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        results.follow(self.gateway, tx, thread, effects, time.time())


def _names(db: Session, forge: str, repo: Repo) -> list[str]:
    """List a repository's current name, and the one under which it was allowed."""
    row = db.get(RepoRow, (forge, repo.id))
    return [repo.name, row.allowed_as] if row else [repo.name]


def _predates(db: Session, forge: str, event: RepoEvent, rule: str) -> bool:
    """Tell whether a polled event is older than the rule.

    Polls overlap, and look a day back for checks. A new rule must not act on that past.
    """
    row, polls = db.get(RuleRow, rule), db.get_one(ForgeRow, forge)
    ahead = (polls.poll_floor or 0) - (polls.polled_at or 0)
    since = row.since if row and row.since else time.time()
    return event.at < since + ahead - CLOCK_DOUBT_SECONDS
