"""Connects deliveries to a thread's messages, runs and questions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from sqlmodel import Session
from starlette.routing import BaseRoute

from forgebot.engine.jobs import JobKind, table_job
from forgebot.features.delivery import (
    commands,
    labels,
    plans,
    progress,
    records,
    reports,
    stakes,
    status_comment,
    transitions,
    worker,
)
from forgebot.features.delivery.inputs import Answered, Dismissed, RunChanged, RunEnded, Stopped
from forgebot.features.delivery.state import OWN_CHECKS, OWNER, RunStatus
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.features.delivery.verdicts import Verdict
from forgebot.forges.model import Event, Place, Repo, RepoEvent, StateChanged
from forgebot.gateway import GatewayPlugin
from forgebot.http.operator_request import OperatorRequest
from forgebot.model import effects as fx
from forgebot.model.command_table import ThreadCommand
from forgebot.model.facts import PluginStatus
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.plugin import CommandHandler
from forgebot.reports import Report
from forgebot.reports.sight import Sight
from forgebot.runs import inbox
from forgebot.runs.thread_output import add_history
from forgebot.services.findings.records import DismissalListener
from forgebot.services.questions.askers import QuestionListener
from forgebot.services.questions.cards import Stakes, StakesSource
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow, RunRow, ThreadRow
from forgebot.web.extension import PageExtension


class Deliveries(GatewayPlugin, QuestionListener, DismissalListener, PageExtension, StakesSource):
    """The plugin that feeds commands, run results and answers to a thread's delivery."""

    templates = __package__
    panels: ClassVar = {"overview": "deliveries.html", "run": "run_delivery.html"}
    protected_comments = (OWNER.removesuffix(":"),)
    own_checks = OWN_CHECKS

    def jobs(self) -> Sequence[JobKind]:
        advance = None if self.gateway.dry_run else partial(worker.advance, self.gateway)
        table = VerifiedDeliveryRow
        return [table_job(transitions.ENGINE_KIND, advance, table.id, table.due_at)]

    def commands(self) -> Sequence[ThreadCommand[CommandHandler]]:
        return [ThreadCommand(word, text, self._obey) for word, text in commands.HELP.items()]

    def _obey(self, tx: Transaction, thread: ThreadRow, message: Message) -> str | None:
        reply = commands.CommandHandler(self.gateway, tx, thread, message).reply()
        if reply and message.origin == "operator":
            # Whoever pressed the button reads the page, and not the thread.
            add_history(tx, thread, "delivery", reply, run_id=thread.run)
        return reply

    def routes(self) -> Sequence[BaseRoute]:
        return reports.routes()

    def report(self, db: Session) -> Report:
        return {"deliveries": reports.under_way(db, self.gateway)}

    def report_within(self, db: Session, sight: Sight) -> Report:
        return {"deliveries": reports.under_way(db, self.gateway, sight)}

    def run_report(self, db: Session, request: OperatorRequest, thread_id: str) -> Report:
        row = records.latest_in(db, [thread_id]).get(thread_id)
        return {"delivery": row and reports.brief(db, self.gateway, row)}

    def thread_results(self, db: Session, thread_ids: Sequence[str]) -> Mapping[str, str]:
        results = {}
        for thread_id, row in records.latest_in(db, thread_ids).items():
            thread = db.get_one(ThreadRow, thread_id)
            state, run = records.state_of(row), db.get(RunRow, thread.run or "")
            if state.outcome and not (run and run.opened_at > state.since):
                results[thread.id] = state.outcome
        return results

    async def event_types(self, forge: str, repo: Repo) -> Collection[str]:
        return (labels.LABELLED,) if labels.count(self.gateway, forge, repo) else ()

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        def find(db: Session) -> VerifiedDeliveryRow | None:
            alias = inbox.alias_of(db, forge, event.subject.place)
            return records.open_in(db, alias.thread_id) if alias else None

        if isinstance(event, RepoEvent):
            await labels.notice(self.gateway, forge, event)
        elif isinstance(event, StateChanged) and (row := await self.gateway.db.read(find)):
            self.gateway.engine.wake(f"{transitions.ENGINE_KIND}:{row.id}")

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> str | None:
        if message.directive == "retry":
            return self._obey(tx, thread, message)
        is_reply = message.origin == "person" and not (message.directive or message.agent)
        return Verdict(self.gateway, tx, thread, message).by_reply() if is_reply else None

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        if row := records.open_in(tx, thread.id):
            transitions.apply(self.gateway, tx, row, Stopped(person))
        return row is not None

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]) -> None:
        for effect in effects:
            if isinstance(effect, fx.RecordRun) and effect.status:
                self._show_run(tx, effect)
        settled = [effect for effect in effects if isinstance(effect, fx.Settle)]
        has_ended = any(isinstance(effect, fx.RecordRun) and effect.ended for effect in effects)
        if not (settled or has_ended) or not (row := records.open_in(tx, thread.id)):
            return
        for result in settled:
            if result.options.owner == OWNER + row.id:
                run = tx.get(RunRow, result.run_id or "")
                awaited = records.job_key(records.state_of(row))
                is_awaited = tx.get_one(MessageRow, result.message_id).key == awaited
                masked = replace(result, text=self.gateway.mask(result.text))
                end = RunEnded(masked, run.agent if run else None, is_awaited)
                transitions.apply(self.gateway, tx, row, end)
        # Whatever ran may have pushed, or may have held the delivery up.
        transitions.wake(tx, row)

    def _show_run(self, tx: Transaction, record: fx.RecordRun) -> None:
        """Put a run's status into that of its delivery, which may have ended before the run."""
        run, owner = record.run, record.run.options.owner
        row = tx.get(VerifiedDeliveryRow, owner.removeprefix(OWNER))
        status = RunStatus(run.options.label, self.gateway.mask(record.status))
        if row and records.state_of(row).run_statuses.get(run.id) != status:
            transitions.apply(self.gateway, tx, row, RunChanged(run.id, status))

    def dismissed(
        self, tx: Transaction, thread: ThreadRow, pull: Place, ids: Sequence[str], person: str
    ) -> None:
        row = records.open_in(tx, thread.id)
        if row and records.state_of(row).pull == pull:
            transitions.apply(self.gateway, tx, row, Dismissed(person, ids))

    def asked(self, tx: Transaction, question: QuestionRow) -> None:
        """Wake the delivery, so that it pauses while an agent waits for an answer, or goes on."""
        if question.pauses_agent and (row := records.open_in(tx, question.thread_id or "")):
            transitions.wake(tx, row)

    def answered(self, tx: Transaction, question: QuestionRow) -> None:
        row = records.open_in(tx, question.thread_id or "")
        if row is None or row.question_id != question.id:
            self.asked(tx, question)
            return
        row.question_id, person = None, question.ended_by or ""
        if question.state == "answered":
            answer = Answered(person, question.answer, question.remark, inbox.cause(tx))
            transitions.apply(self.gateway, tx, row, answer)
        else:
            transitions.apply(self.gateway, tx, row, Stopped(person))

    def subject_of(self, db: Session, question: QuestionRow) -> str | None:
        row = records.open_in(db, question.thread_id or "")
        if row is None or row.question_id != question.id:
            return None
        state = records.state_of(row)
        if state.stage == "plan_approval":
            return plans.digest(state.plan or "")
        return None if state.stage in ("fault", "unconfirmed") else state.commit

    def stakes(self, db: Session, question: QuestionRow) -> Stakes | None:
        is_ours = question.asker.startswith(OWNER)
        row = db.get(VerifiedDeliveryRow, question.asker.removeprefix(OWNER)) if is_ours else None
        if row is None:
            return None
        state, is_current = records.state_of(row), row.question_id == question.id
        return stakes.of(state, self.gateway.mask, records.cost(db, state), is_current=is_current)

    def thread_status(self, db: Session, thread: ThreadRow) -> PluginStatus | None:
        if not (row := records.open_in(db, thread.id)):
            return None
        state = records.state_of(row)
        facts = records.facts(self.gateway, db, thread, state)
        words = f"Delivery: {progress.doing(state)}." + " It may be stalled." * state.is_stalled
        details = status_comment.text(state, facts, facts.now)
        return PluginStatus(words=words, details=details, minds_pulls=True)

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        if options.owner or options.isolated or not (row := records.open_in(db, thread.id)):
            return
        state = records.state_of(row)
        yield "A verified delivery is under way here, and checks whatever you push."
        if state.stage == "plan_approval":
            yield (
                f"Its plan, {state.plan_path}, is not approved yet, so build nothing. To change "
                "the plan, edit that file and push. Only `/approve` from a person accepts it."
            )
