"""Asks whether a run that has used up its allowance may go on, and passes the answer to it."""

from collections.abc import Sequence

from forgebot.gateway import GatewayPlugin
from forgebot.model import effects as fx
from forgebot.model.inputs import SpendingDecided
from forgebot.runs import inbox
from forgebot.services.questions import service
from forgebot.services.questions.askers import Asker, QuestionListener
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

YES, NO = OPTIONS = ("Yes", "No")
ASKER = Asker("budget", is_binding=True)


class Budgets(GatewayPlugin, QuestionListener):
    """The plugin that keeps a question open for as long as a run waits for more money."""

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]) -> None:
        for effect in effects:
            match effect:
                case fx.AskToSpend(run, text):
                    service.ask(
                        self.gateway,
                        tx,
                        ASKER,
                        text,
                        OPTIONS,
                        thread_id=thread.id,
                        run_id=run.id,
                        place=run.place if run.place.exists else None,
                        takes_any_text=False,
                        channels=run.options.channels,
                    )
                case fx.RecordRun(run, ended) if run.budget.has_asked:
                    if ended or not run.budget.is_asking:
                        self._withdraw(tx, thread, run.id)

    def answered(self, tx: Transaction, question: QuestionRow) -> None:
        if question.asker == ASKER.name and question.thread_id and question.run_id:
            decision = SpendingDecided(
                run_id=question.run_id,
                person=question.ended_by or "",
                allows=question.state == "answered" and question.answer == YES,
                remark=question.remark,
            )
            inbox.append(tx, question.thread_id, decision)

    def _withdraw(self, tx: Transaction, thread: ThreadRow, run_id: str) -> None:
        for question in service.open_in(tx, thread.id):
            if (question.asker, question.run_id) == (ASKER.name, run_id):
                reason = "The run no longer waits for this."
                service.close(self.gateway, tx, question.id, reason, "forgebot")
