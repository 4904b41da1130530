"""Connects reviews to a thread's messages and runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sqlmodel import Session

from forgebot.engine.jobs import JobKind, table_job
from forgebot.features.review import jobs, reviewing, worker
from forgebot.features.review.commands import Commands
from forgebot.features.review.state import OWNER, Job
from forgebot.features.review.tables import ReviewJobRow
from forgebot.gateway import GatewayPlugin
from forgebot.model import effects as fx
from forgebot.model.command_table import ThreadCommand
from forgebot.model.facts import PluginStatus
from forgebot.model.inputs import Message
from forgebot.plugin import CommandHandler
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow


class Reviews(GatewayPlugin):
    """The plugin for `/review`, `/dismiss`, `/apply`, `/remember` and replies under findings."""

    protected_comments = (OWNER.removesuffix(":"),)

    def jobs(self) -> Sequence[JobKind]:
        advance = None if self.gateway.dry_run else partial(worker.advance, self.gateway)
        return [table_job(jobs.ENGINE_KIND, advance, ReviewJobRow.thread_id, ReviewJobRow.due_at)]

    def commands(self) -> Sequence[ThreadCommand[CommandHandler]]:
        def command(handle: Callable[[Commands], str], text: str) -> ThreadCommand[CommandHandler]:
            return ThreadCommand(
                handle.__name__,
                text,
                lambda *given: handle(Commands(self.gateway, *given)),
                takes_options=handle is Commands.review,
                invites_replies=False,
            )

        return [
            command(
                Commands.review, "Reviews a pull request, and changes nothing. A focus may follow"
            ),
            command(Commands.apply, "With findings' ids: commits their suggestions"),
            command(Commands.dismiss, "With an id and a reason: settles a reviewer's finding"),
            command(Commands.remember, "With a decision: proposes it for every later run to know"),
        ]

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> str | None:
        if message.directive == "retry":
            return Commands(self.gateway, tx, thread, message).retry()
        is_plain = message.origin == "person" and not (message.addressed or message.agent)
        if is_plain and message.place and message.place.line:
            return Commands(self.gateway, tx, thread, message).reply()
        return None

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        # A commit that is on its way cannot be called back, so its job says what became of it.
        stopped = [
            job for job in jobs.open_in(tx, thread.id) if job.is_stoppable and not job.commit
        ]
        for job in stopped:
            job.has_failed = job.stage != "running"
            jobs.end(tx, thread, job)
        return bool(stopped)

    def thread_status(self, db: Session, thread: ThreadRow) -> PluginStatus | None:
        held = [job.kind for job in jobs.open_in(db, thread.id) if job.failures]
        return PluginStatus(words=f"/{held[0]} waits for the forge to answer.") if held else None

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]) -> None:
        for effect in effects:
            if isinstance(effect, fx.RecordRun) and effect.status:
                if job := _job_of(tx, effect.run.options.owner):
                    outcome = effect.run.outcome if effect.ended else None
                    job.is_run_done = outcome is not None and outcome.result == "done"
                    job.run_status = self.gateway.mask(effect.status)
                    jobs.save(tx, thread, job)
            elif isinstance(effect, fx.Settle):
                job = _job_of(tx, effect.options.owner)
                if job and job.stage == "running":
                    masked = replace(effect, text=self.gateway.mask(effect.text))
                    reviewing.run_ended(tx, thread, job, masked)


def _job_of(db: Session, owner: str) -> Job | None:
    return jobs.find(db, owner.removeprefix(OWNER)) if owner.startswith(OWNER) else None
