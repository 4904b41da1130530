"""Takes `/approve`, `/reject` and `/retry` to the question that they are meant for.

The questions service decides which that is, as it does for a plain reply.
"""

from forgebot.features.delivery import records, transitions, wording
from forgebot.features.delivery.inputs import Rejected
from forgebot.features.delivery.machine.step import OPTIONS, REJECT
from forgebot.features.delivery.state import RUN_STAGES
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.services.questions import choices, service
from forgebot.services.questions.thread_answers import ThreadReply
from forgebot.services.questions.wording import excerpt
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

NONE_UNDER_WAY = "No delivery is under way here."
RETRIED_STAGES = ("fault", "halted", "unconfirmed")
_NOTHING_TO_APPROVE = ("fault", "unconfirmed")
_COMMAND_OPTIONS = {
    "approve": [each[0] for stage, each in OPTIONS.items() if stage not in _NOTHING_TO_APPROVE],
    "retry": [each[0] for stage, each in OPTIONS.items() if stage in RETRIED_STAGES],
    "reject": [each[-1] for each in OPTIONS.values()],
}


class Verdict:
    """Applies a person's yes or no to a thread's delivery. Methods return the bot's reply."""

    def __init__(
        self, gateway: Gateway, tx: Transaction, thread: ThreadRow, message: Message
    ) -> None:
        self._gateway, self._tx, self._thread, self._message = gateway, tx, thread, message
        self._row = records.open_in(tx, thread.id)

    def by_command(self, word: str, remark: str) -> str:
        row, message = self._row, self._message
        reply = ThreadReply(self._gateway, self._tx, self._thread, message, remark)
        points_at_one = reply.reading.points_at_a_question
        # A bare `/reject`, like `/stop` and the operator's Retry, is about the whole delivery.
        is_for_a_question = message.origin == "person" and (word != "reject" or points_at_one)
        if is_for_a_question and (said := reply.apply(_COMMAND_OPTIONS[word])) is not None:
            return said
        if row is None:
            return NONE_UNDER_WAY
        state = records.state_of(row)
        if word == "reject" and not is_for_a_question:
            return self._reject(row, remark)
        if not row.question_id:
            return f"Nothing awaits a decision. {wording.stands(state)}"
        if word == "approve" and state.stage in _NOTHING_TO_APPROVE:
            return f"There is nothing to approve. {wording.stands(state)} `/retry` tries again."
        if is_for_a_question:
            return f"Nothing was done, since `/{word}` is no answer to that question."
        return self._answer(row.question_id, 0, remark)

    def by_reply(self) -> str | None:
        """Take a plain `Reject` between the approval and the merge, when no question is open."""
        tx, row, thread, message = self._tx, self._row, self._thread, self._message
        if row is None or records.state_of(row).stage != "checks":
            return None
        if service.required_mention(self._gateway, tx, thread) and not message.addressed:
            return None
        reading = ThreadReply(self._gateway, tx, thread, message).reading
        choice = choices.match(reading.words, [REJECT])
        if not choice or reading.points_at_a_question:
            return None
        is_spelt = REJECT.casefold() in reading.words.removesuffix(choice.remark).casefold()
        others = (service.options_of(each) for each in service.open_in(tx, thread.id))
        if not is_spelt or any(choices.match(reading.words, options) for options in others):
            return None
        return self._reject(row, choice.remark)

    def _reject(self, row: VerifiedDeliveryRow, remark: str) -> str:
        if row.question_id:
            return self._answer(row.question_id, -1, remark)
        person, stage = self._message.author.login, records.state_of(row).stage
        transitions.apply(self._gateway, self._tx, row, Rejected(person, remark))
        if stage in RUN_STAGES:
            inbox.add_local_message(self._tx, row.thread_id, person, "operator", directive="stop")
        return ""

    def _answer(self, question_id: str, index: int, remark: str) -> str:
        option = service.options_of(service.find(self._tx, question_id))[index]
        # Too long a reason must not keep a delivery from being rejected.
        remark = excerpt(remark, choices.LONGEST_TEXT - 100)
        person, position = self._message.author.login, self._message.position
        question = service.choose(self._gateway, self._tx, question_id, option, remark, person)
        question.replied_at = position.written_at if position else None
        return ""
