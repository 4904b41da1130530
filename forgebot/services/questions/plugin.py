"""Questions in a thread: an agent's `ask`, a person's reply, and the run that goes on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from msgspec import Struct
from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from forgebot.errors import Refusal
from forgebot.forges.model import Place
from forgebot.gateway import GatewayPlugin
from forgebot.http.bodies import MIB, read_json
from forgebot.http.operator_request import OperatorRequest
from forgebot.intake.positions import PostWatcher
from forgebot.model.facts import PluginStatus
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.proxy.auth import calling_agent, unstopped_session
from forgebot.reports import Page, Report
from forgebot.reports.sight import Sight
from forgebot.runs import inbox
from forgebot.services.questions import (
    api,
    cards,
    pages,
    reports,
    service,
    thread_answers,
    wording,
)
from forgebot.services.questions.askers import AGENT, QuestionListener
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.tables import RunRow, ThreadRow
from forgebot.web.extension import PageExtension, Tab

_HOW_TO_ASK = (
    'If you need a decision, run `forgebot-agent ask "QUESTION" --option A --option B` and end '
    "your turn. The answer is your next message."
)


class _Asked(Struct):
    """The body of an agent's request to ask a question."""

    text: str
    options: list[str] = []


class Questions(GatewayPlugin, QuestionListener, PostWatcher, PageExtension):
    """The plugin that takes agents' questions, and reads a thread's replies as answers."""

    templates = __package__
    tab = Tab(10, "Inbox", "/inbox")
    panels: ClassVar = {"notices": "questions_notice.html", "run": "run_questions.html"}

    protected_comments = ("question",)

    def report(self, db: Session) -> Report:
        return {"open_questions": reports.count_open(db)}

    def report_within(self, db: Session, sight: Sight) -> Report:
        return {"open_questions": reports.count_open(db, sight)}

    def run_report(self, db: Session, request: OperatorRequest, thread_id: str) -> Report:
        return {"questions": cards.open_cards(db, request, Page(), thread_id)["questions"]}

    def gauges(self, db: Session) -> Iterable[tuple[str, str, float]]:
        yield "open_questions", "Questions that wait for a person", reports.count_open(db)

    def routes(self) -> Sequence[BaseRoute]:
        return [*api.routes(), *pages.routes()]

    def internal_routes(self) -> Sequence[BaseRoute]:
        return [Route("/agent/ask", self._ask, methods=["POST"])]

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        if options.access == "none":
            return
        yield _HOW_TO_ASK
        if first := self.gateway.policy(db, thread.forge, thread.repo_id).ask_first:
            yield f"Always ask, and wait for the answer, before any of these: {'; '.join(first)}."
        # A new conversation would put the same question in other words. What a run with other
        # rights wrote is left out, since a stranger may have dictated it.
        for question in service.open_in(db, thread.id):
            run = db.get(RunRow, question.run_id or "") if question.asker == AGENT.name else None
            if run and inbox.resume_point_of(run).options.access == options.access:
                yield f"This question is still open, so do not ask it again: {question.title}"

    def thread_status(self, db: Session, thread: ThreadRow) -> PluginStatus | None:
        if not (questions := service.open_in(db, thread.id)):
            return None
        more = f" (and {len(questions) - 1} more)" if len(questions) > 1 else ""
        return PluginStatus(words=f"Question {questions[0].id}{more}: {questions[0].title}")

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> str | None:
        if inbox.will_reset(thread, message):
            # An answer would bring back the conversation that is to be forgotten.
            for question in service.open_in(tx, thread.id):
                if question.asker == AGENT.name:
                    reason = "The thread was reset."
                    service.close(self.gateway, tx, question.id, reason, message.author.login)
        # Never from a terminal, which an agent's own processes might reach.
        if message.origin != "person" or message.directive or message.agent:
            return None
        policy = self.gateway.policy(tx, thread.forge, thread.repo_id)
        if policy.replies == "mentions" and not message.addressed:
            return None
        return thread_answers.ThreadReply(self.gateway, tx, thread, message).apply()

    def watched_posts(self, db: Session, thread_id: str) -> Mapping[str, Place]:
        return thread_answers.watched_posts(db, thread_id)

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        questions = service.open_in(tx, thread.id)
        for question in questions:
            if question.state == "open":  # Its asker may close one along with another.
                service.close(self.gateway, tx, question.id, "The thread was stopped.", person)
        return bool(questions)

    def answered(self, tx: Transaction, question: QuestionRow) -> None:
        if question.asker == AGENT.name and question.state == "answered" and question.run_id:
            key, text = f"answer/{question.id}", wording.for_the_agent(question)
            inbox.follow_up(tx, question.run_id, key, question.ended_by or "", text)

    async def _ask(self, request: Request) -> Response:
        caller = await calling_agent(request)
        given = await read_json(request, _Asked, MIB)
        if caller.grant.access == "none":
            raise Refusal("This run cannot ask. Say what is open in your final message.")

        def store(tx: Transaction) -> tuple[QuestionRow, bool]:
            run = tx.get_one(RunRow, unstopped_session(tx, caller.session.id).run_id)
            return service.ask(
                self.gateway,
                tx,
                AGENT,
                given.text,
                given.options,
                thread_id=run.thread_id,
                run_id=run.id,
                place=caller.grant.place,
                channels=inbox.resume_point_of(run).options.channels,
            )

        question, is_new = await self.gateway.db.write(store)
        lead = "is asked" if is_new else "is still open, so it was not asked again"
        advice = "End your turn now. The answer will be your next message."
        return PlainTextResponse(f"Question {question.id} {lead}. {advice}\n")
