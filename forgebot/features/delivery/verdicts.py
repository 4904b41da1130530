"""Takes a person's yes or no from the thread. A yes counts only for what its author saw."""

import re

from forgebot.features.delivery import plans, records, transitions, wording
from forgebot.features.delivery.inputs import Rejected
from forgebot.features.delivery.machine.step import OPTIONS, REJECT
from forgebot.features.delivery.state import ASK_STAGES, RUN_STAGES
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.model.inputs import Message
from forgebot.model.wording import code
from forgebot.runs import inbox
from forgebot.services.questions import choices, replies, service
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow, ThreadRow

# With no digit it may be a word, such as "facade".
_ID = re.compile(r"\b(?=[a-f]*[0-9]|[a-f]{8})[0-9a-f]{6,64}\b")


class Verdict:
    """Applies one message to a delivery's question. Methods return the bot's reply."""

    def __init__(
        self, gateway: Gateway, tx: Transaction, row: VerifiedDeliveryRow, message: Message
    ) -> None:
        self._gateway, self._tx, self._row, self._message = gateway, tx, row, message
        self._state, self._said = records.state_of(row), tx.get_one(MessageRow, message.id)
        stage = next((each for each in ASK_STAGES if each == self._state.stage), None)
        self._options = OPTIONS[stage] if stage else (REJECT,)

    def by_command(self, word: str, remark: str) -> str:
        state = self._state
        if word == "reject":
            return self._choose(self._options[-1], remark)
        if not self._row.question_id:
            return f"Nothing awaits a decision. {wording.stands(state)}"
        if word == "retry":
            return self._answer(self._options[0], remark)
        if state.stage in ("fault", "unconfirmed"):
            return f"There is nothing to approve. {wording.stands(state)} `/retry` tries again."
        return self._choose(self._options[0], remark)

    def by_reply(self) -> str | None:
        """Take a plain reply that spells out an option, or return None if it is no answer.

        A bare number never counts, since it may be meant for any list in the thread.
        """
        tx, row, message = self._tx, self._row, self._message
        thread = tx.get_one(ThreadRow, row.thread_id)
        must_mention = self._gateway.policy(tx, thread.forge, thread.repo_id).replies == "mentions"
        is_open_to_replies = row.question_id or self._state.stage == "checks"
        if not is_open_to_replies or (must_mention and not message.addressed):
            return None
        questions = service.open_in(tx, thread.id)
        ids = [question.id for question in questions]
        text, named = replies.read(self._said.text, ids, addressed=message.addressed)
        choice = choices.match(text, self._options)
        if not choice or named not in (None, row.question_id):
            return None
        others = (service.options_of(each) for each in questions if each.id != row.question_id)
        is_ambiguous = any(choices.match(text, options) for options in others)
        is_spelt = choice.answer.casefold() in text.removesuffix(choice.remark).casefold()
        if not is_spelt or (is_ambiguous and not named):
            return None
        return self._choose(choice.answer, choice.remark)

    def _choose(self, option: str, remark: str) -> str:
        if question_id := self._row.question_id:
            doubt = self._doubt(question_id, remark) if option == self._options[0] else None
            return doubt or self._answer(option, remark)
        person = self._message.author.login
        transitions.apply(self._gateway, self._tx, self._row, Rejected(person, remark))
        if self._state.stage in RUN_STAGES:
            thread_id = self._row.thread_id
            inbox.add_local_message(self._tx, thread_id, person, "operator", directive="stop")
        return ""

    def _answer(self, option: str, remark: str) -> str:
        name, person = self._row.question_id or "", self._message.author.login
        service.choose(
            self._gateway, self._tx, name, option, remark[: choices.LONGEST_TEXT], person
        )
        return ""

    def _doubt(self, question_id: str, remark: str) -> str | None:
        """Say why a yes does not count, if it names another commit or predates the question."""
        state = self._state
        is_plan = state.stage == "plan_approval"
        current = plans.digest(state.plan or "") if is_plan else state.commit or ""
        name, named = wording.short(current), _ID.findall(remark.lower())
        if other := next((each for each in named if not current.startswith(each)), None):
            return f"Nothing was approved: {name} awaits a decision, and not {other[:10]}."
        question = service.find(self._tx, question_id)
        if named or service.came_after(self._tx, question, self._message, self._said.at):
            return None
        again = "/retry" if state.stage in ("fault", "unconfirmed") else f"/approve {name}"
        return (
            f"Nothing was done, since this may be older than question {question_id}. "
            f"Read that, and then write {code(again)} in a new comment."
        )
