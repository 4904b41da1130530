"""Connects outcomes to the gateway's threads, forge events, page and metrics."""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from sqlmodel import Session
from starlette.routing import BaseRoute

from forgebot.engine.jobs import JobKind, table_job
from forgebot.features.outcomes import looking, records, reports, routes, sums
from forgebot.features.outcomes.tables import PullRow
from forgebot.forges.model import Event, StateChanged
from forgebot.gateway import GatewayPlugin
from forgebot.model.effects import Effect, RecordRun
from forgebot.reports.sight import EVERYTHING
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import AliasRow, ThreadRow
from forgebot.web.extension import LabelledGauge, PageExtension, Tab

_GAUGES = {
    "opened": ("pulls_opened", "Pull requests opened"),
    "merged": ("pulls_merged", "Pull requests merged"),
    "closed": ("pulls_closed", "Pull requests closed without a merge"),
    "seconds_to_merge": ("merge_seconds", "The mean time from opening to merge"),
    "rounds_per_merge": ("merge_rounds", "The mean rounds of a merge"),
    "cost_per_merge_usd": ("merge_cost_usd", "The mean cost of a merge"),
}


class Outcomes(GatewayPlugin, PageExtension):
    """Follows the bot's pull requests to their end, and reports the sums."""

    templates = __package__
    tab = Tab(25, "Outcomes", "/outcomes")

    def jobs(self) -> Sequence[JobKind]:
        look = None if self.gateway.dry_run else partial(looking.look, self.gateway)
        return [table_job(records.JOB, look, PullRow.forge, PullRow.due_at)]

    def routes(self) -> Sequence[BaseRoute]:
        return routes.routes()

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        if runs := [effect for effect in effects if isinstance(effect, RecordRun)]:
            records.enrol(self.gateway, tx, thread.id, recount=any(run.ended for run in runs))

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        """Have the forge asked if an event disagrees with the stored state.

        The event itself is not believed, since events come late, twice and out of order.
        """
        subject = event.subject

        def changed(db: Session) -> AliasRow | None:
            alias = inbox.alias_of(db, forge, subject.place)
            if not (alias and alias.opened_by_bot):
                return None
            row = records.find(db, alias)
            if row is None or row.state == "open":
                # An answer that is on its way may say "closed", and be out of date by then.
                is_being_read = row is not None and row.due_at is not None
                return alias if is_being_read or not subject.is_open else None
            # Between two polls, a closed one may have been reopened and merged.
            may_differ = subject.is_open or isinstance(event, StateChanged)
            return alias if row.state == "closed" and may_differ else None

        def note(tx: Transaction) -> None:
            if alias := changed(tx):
                records.enrol(self.gateway, tx, alias.thread_id)
                records.look_soon(tx, tx.get_one(PullRow, (forge, alias.repo_id, alias.number)))

        if subject.place.kind != "pull":
            return
        if await self.gateway.db.read(changed):
            await self.gateway.db.write(note)

    def labelled_gauges(self, db: Session) -> Iterable[LabelledGauge]:
        period = reports.Period(db, EVERYTHING, time.time(), reports.DEFAULT_DAYS)
        rows = [(by, row) for by in sums.DIMENSIONS for row in period.rows(by)]
        for field, (name, meaning) in _GAUGES.items():
            samples = [([by, row["key"]], row[field]) for by, row in rows]
            meaning = f"{meaning}, in the last {reports.DEFAULT_DAYS} days"
            yield LabelledGauge(name, meaning, ["by", "key"], samples)
