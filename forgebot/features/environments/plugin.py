"""Checks the `[environment]` that a runner has found, and tells the thread what went wrong."""

import hashlib
import time
from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam
from sqlmodel import Session, col, select, update
from starlette.routing import BaseRoute

from forgebot.config import repo_file
from forgebot.engine.jobs import JobKind, table_job
from forgebot.features.environments import api, builds, tables
from forgebot.features.environments.tables import EnvironmentRow
from forgebot.forges.model import Event, StateChanged
from forgebot.gateway import GatewayPlugin
from forgebot.model.effects import Instruct
from forgebot.model.wording import block, paragraphs
from forgebot.runs import inbox
from forgebot.runs.effect_writer import EffectWriter
from forgebot.runs.thread_output import add_history, post_comment
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import HistoryRow, PostRow, RunRow, SessionRow, ThreadRow
from forgebot_agents import wire

TROUBLE = "environment"
"""The kind of history entry whose first line is shown in the run's status comment."""
MOST_SHOWN = 5
_MISTAKE = (
    f"`{repo_file.FILE}` on the default branch has a mistake. "
    "The run goes on, without the environment."
)
_TROUBLES = (
    select(HistoryRow.text)
    .filter_by(run_id=bindparam("run_id"), kind=TROUBLE)
    .order_by(col(HistoryRow.id))
    .limit(MOST_SHOWN)
)


class Environments(GatewayPlugin):
    """The plugin behind `[environment]` and `forgebot environment`."""

    def jobs(self) -> Sequence[JobKind]:
        look = None if self.gateway.dry_run else builds.Keeper(self.gateway).look
        return [table_job(builds.JOB, look, EnvironmentRow.id, EnvironmentRow.due_at)]

    def routes(self) -> Sequence[BaseRoute]:
        return api.routes()

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        """Look at the default branch at once after what may have been a merge."""
        place = event.subject.place
        if not isinstance(event, StateChanged) or place.kind != "pull" or event.subject.is_open:
            return
        kept = select(EnvironmentRow.id).filter_by(forge=forge, repo_id=place.repo_id)
        if names := await self.gateway.db.read(lambda db: db.exec(kept).all()):
            due = update(EnvironmentRow).where(col(EnvironmentRow.id).in_(names)).values(due_at=0)
            await self.gateway.db.write(lambda tx: tx.exec(due))
            for name in names:
                self.gateway.engine.wake(f"{builds.JOB}:{name}")

    def environment_reported(
        self, tx: Transaction, session: SessionRow, news: wire.Described | wire.Equipped
    ) -> None:
        thread = tx.get_one(ThreadRow, session.thread_id)
        if isinstance(news, wire.Described):
            verdict = self._judge(tx, thread, session, news.content)
            EffectWriter(tx, thread, time.time()).apply(Instruct(session.id, verdict))
        elif news.detail:
            add_history(tx, thread, TROUBLE, self.gateway.mask(news.detail), run_id=session.run_id)
            inbox.mark_due(tx, thread.id)

    def status_lines(self, db: Session, thread: ThreadRow, run_id: str) -> Iterable[str]:
        texts = db.exec(_TROUBLES, params={"run_id": run_id})
        return dict.fromkeys("⚠️ " + text.partition("\n")[0] for text in texts)

    def _judge(
        self, tx: Transaction, thread: ThreadRow, session: SessionRow, content: bytes
    ) -> wire.Equip:
        try:
            document, _ = repo_file.parse(content)
        except repo_file.BadRepoFile as error:
            return wire.Equip(
                mistake=self.gateway.mask(str(error))
            )  # The prompt's reader posts it.
        run = inbox.resume_point_of(tx.get_one(RunRow, session.run_id))
        policy = self.gateway.policy(tx, thread.forge, thread.repo_id)
        try:
            table = builds.table_in(document, run.options.timeout_minutes or policy.timeout_minutes)
        except repo_file.BadRepoFile as error:
            mistake = self.gateway.mask(str(error))
            key = f"repo-file:{thread.id}:{hashlib.sha256(mistake.encode()).hexdigest()[:16]}"
            if row_with(tx, PostRow, key=key) is None:
                text = paragraphs(_MISTAKE, block(mistake))
                add_history(tx, thread, "session", text, run_id=session.run_id)
                if run.place.exists:
                    post_comment(tx, thread, key, run.place, text, run_id=session.run_id)
            return wire.Equip(mistake=mistake)
        if table and table.setup and policy.sandbox == "sealed":
            tables.note_use(tx, thread.forge, thread.repo_id, session.host, time.time())
        return wire.Equip(table=table)
