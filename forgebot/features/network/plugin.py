"""Connects grants, agents' requests and runs' traffic to the gateway."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, ClassVar

from msgspec import Meta, Struct
from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from forgebot.access.gate import known_bot
from forgebot.errors import Refusal
from forgebot.features.network import api, asking, commands, grants, offers, requests, traffic
from forgebot.gateway import GatewayPlugin
from forgebot.http.bodies import MIB, read_json
from forgebot.model.command_table import ThreadCommand
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.plugin import CommandHandler
from forgebot.proxy.auth import calling_agent, unstopped_session
from forgebot.reports import Report
from forgebot.runs import inbox
from forgebot.services.questions import service
from forgebot.services.questions.askers import QuestionListener
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.tables import RunRow, SessionRow, ThreadRow
from forgebot.web.extension import PageExtension
from forgebot_agents import wire

LONGEST_REASON = 1000
_SEALED = "This run is sealed: its proxy answers 403 for any host that is not allowed."
_HOW_TO_ASK = 'If you need one, ask with `forgebot-agent allow HOST "REASON"`.'
_CANNOT_ASK = "If you need one, say so in your answer."


class _Wanted(Struct):
    """The body of an agent's request for a host."""

    host: Annotated[str, Meta(max_length=2000)]
    reason: Annotated[str, Meta(max_length=LONGEST_REASON)]


class Network(GatewayPlugin, QuestionListener, PageExtension):
    """The plugin through which people open hosts for sealed runs, and see what those reached."""

    templates = __package__
    panels: ClassVar = {"run": "run_hosts.html"}

    def routes(self) -> Sequence[BaseRoute]:
        return api.routes()

    def internal_routes(self) -> Sequence[BaseRoute]:
        return [Route("/agent/allow", self._ask, methods=["POST"])]

    def commands(self) -> Sequence[ThreadCommand[CommandHandler]]:
        handlers = {"allow": commands.allow, "revoke": commands.revoke}
        return [
            ThreadCommand(word, commands.HELP[word], partial(handler, self.gateway))
            for word, handler in handlers.items()
        ]

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        policy = self.gateway.policy(db, thread.forge, thread.repo_id)
        if policy.sandbox == "sealed":
            may_ask = policy.network_requests and options.access != "none"
            yield f"{_SEALED} {_HOW_TO_ASK if may_ask else _CANNOT_ASK}"

    def granted_hosts(self, db: Session, thread: ThreadRow) -> Iterable[str]:
        return grants.in_force(self.gateway, db, thread)

    def traffic_reported(self, tx: Transaction, session: SessionRow, news: wire.Traffic) -> None:
        traffic.record(tx, session, news)

    def environment_reported(
        self, tx: Transaction, session: SessionRow, news: wire.Described | wire.Equipped
    ) -> None:
        if isinstance(news, wire.Equipped) and news.hosts:
            offers.offer(self.gateway, tx, tx.get_one(RunRow, session.run_id), news.hosts)

    def status_lines(self, db: Session, thread: ThreadRow, run_id: str) -> Iterable[str]:
        policy = self.gateway.policy(db, thread.forge, thread.repo_id)
        if policy.sandbox != "sealed" or not (rows := traffic.of_run(db, run_id)):
            return
        if blocked := traffic.still_blocked(rows, grants.in_force(self.gateway, db, thread)):
            bot = known_bot(db, thread.forge) if policy.network_requests else None
            yield traffic.blocked_line(blocked, bot.handle if bot else None)

    def run_details(self, db: Session, run_id: str) -> Report:
        return {"hosts": traffic.report(db, run_id)}

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> None:
        if inbox.will_reset(thread, message):
            # An answer would bring back the conversation that is to be forgotten.
            for question, _ in asking.open_requests(tx, thread.id):
                reason = "The thread was reset."
                service.close(self.gateway, tx, question.id, reason, message.author.login)

    def answered(self, tx: Transaction, question: QuestionRow) -> None:
        asking.act_on_answer(self.gateway, tx, question)
        offers.act_on_answer(self.gateway, tx, question)

    async def _ask(self, request: Request) -> Response:
        caller = await calling_agent(request)
        given = await read_json(request, _Wanted, MIB)
        if caller.grant.access == "none":
            raise Refusal("This run cannot ask. Name the host in your final message.")
        if not given.reason.strip():
            raise Refusal("Say what you need from the host.")
        host = requests.public_host(given.host)

        def store(tx: Transaction) -> str:
            run = tx.get_one(RunRow, unstopped_session(tx, caller.session.id).run_id)
            return asking.ask(self.gateway, tx, run, caller.grant.place, host, given.reason)

        return PlainTextResponse(f"{await self.gateway.db.write(store)}\n")
