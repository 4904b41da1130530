"""Applies a reply in a thread to that thread's questions, as `matching` decides."""

import time
from collections.abc import Sequence
from functools import cached_property

import msgspec
from sqlmodel import Session, col, select

from forgebot.access.gate import known_bot
from forgebot.errors import Conflict
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.intake.reading import spellings
from forgebot.model.inputs import Message, Position
from forgebot.runs import inbox
from forgebot.runs.thread_output import post_comment
from forgebot.services.questions import choices, matching, replies, service, wording
from forgebot.services.questions.askers import QuestionListener
from forgebot.services.questions.choices import Choice
from forgebot.services.questions.tables import QuestionRow
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow, RunRow, ThreadRow

MOST_COMPARED = 100
"""How many of a thread's questions a reply is compared with: the open ones, then the latest."""
ENDED_WATCHED_SECONDS = DAY
"""How long after a question has ended a delayed reply to it is still looked out for."""


def watched_posts(db: Session, thread_id: str) -> dict[str, Place]:
    """Name the comments of the questions that a reply which comes now may be meant for."""
    since = time.time() - ENDED_WATCHED_SECONDS
    return {
        matching.post_key(row.id): place
        for row in _questions_of(db, thread_id)
        if (row.ended_at or since) >= since and (place := service.place_of(row)) and place.exists
    }


def _questions_of(db: Session, thread_id: str) -> list[QuestionRow]:
    """List a thread's open questions and its latest ended ones, oldest first."""
    own = select(QuestionRow).where(QuestionRow.thread_id == thread_id)
    latest = own.order_by(col(QuestionRow.ended_at).desc().nulls_first())
    rows = db.exec(latest.limit(MOST_COMPARED))
    return sorted(rows, key=lambda row: row.asked_at)


class ThreadReply:
    """One person's message in a thread, read as an answer.

    For a command, `argument` is the text that follows it.
    """

    def __init__(
        self,
        gateway: Gateway,
        tx: Transaction,
        thread: ThreadRow,
        message: Message,
        argument: str | None = None,
    ) -> None:
        self._gateway, self._tx, self._thread, self._message = gateway, tx, thread, message
        self._argument = argument
        self._place = message.place or inbox.place_of(thread)
        self._rows = {row.id: row for row in _questions_of(tx, thread.id)}
        self._questions = [self._describe(row) for row in self._rows.values()]

    @cached_property
    def reading(self) -> replies.Reply:
        """What the message says, and which questions it points at."""
        bot = known_bot(self._tx, self._thread.forge)
        return replies.read(
            self._stored.text,
            self._questions,
            addressed=self._message.addressed,
            argument=self._argument,
            names=spellings(bot) if bot else (),
        )

    @property
    def _stored(self) -> MessageRow:
        return self._tx.get_one(MessageRow, self._message.id)

    def apply(self, command_options: Sequence[str] = ()) -> str | None:
        """Answer the question that is meant, or say why none is, and return the bot's reply.

        None means that the message goes on as an ordinary one.
        """
        if not self._questions:
            return None
        message = self._message
        how = matching.Circumstances(
            author=message.author.login,
            position=message.position or Position(written_at=0),
            addressed=message.addressed,
            is_comment=message.remark is not None and message.remark[0] == "comment",
            command_options=command_options,
        )
        match matching.decide(self.reading, how, self._questions):
            case matching.Answer(question, choice):
                return self._answer(self._rows[question.id], choice)
            case matching.Doubt() as doubt:
                return self._ask_which(doubt)
        if not command_options:
            self._mark_as_no_answer()
        return None

    def _answer(self, row: QuestionRow, choice: Choice) -> str:
        is_option = choice.answer in service.options_of(row)
        given = (choice.answer, choice.remark) if is_option else ("", choice.answer)
        try:
            service.choose(self._gateway, self._tx, row.id, *given, self._message.author.login)
        except Conflict as error:
            return f"Question {row.id} is still open. {error}"
        row.replied_at = self._message.position.written_at if self._message.position else None
        return ""

    def _ask_which(self, doubt: matching.Doubt) -> str | None:
        tx, message, mask = self._tx, self._message, self._gateway.mask
        for name, choice in doubt.held.items():
            # What is too long is refused when it is given, so one more character is enough.
            parts = (mask(part)[: choices.LONGEST_TEXT + 1] for part in vars(choice).values())
            held = _held_replies(self._rows[name]) | {message.author.id: Choice(*parts)}
            self._rows[name].held_replies = msgspec.json.encode(held)
        rows = [self._rows[question.id] for question in doubt.questions]
        handle = service.required_mention(self._gateway, tx, self._thread)
        asked_in = next((service.place_of(row) for row in rows if row.state == "open"), None)
        text = wording.doubt(doubt, rows, handle, asked_in)
        # It says which id is which question, so its key protects it from runs as a question's does.
        post_comment(tx, self._thread, matching.post_key(f"which-{message.id}"), self._place, text)
        if not doubt.is_message:
            return ""
        self._mark_as_no_answer()
        return None

    def _mark_as_no_answer(self) -> None:
        """Keep an agent that waits for an answer from taking this message for it."""
        waiting = [row for row in self._rows.values() if row.state == "open" and row.pauses_agent]
        if waiting:
            self._stored.text += f"\n\n{wording.no_answer(waiting)}"

    def _describe(self, row: QuestionRow) -> matching.Question:
        tx, place = self._tx, service.place_of(row)
        run = tx.get(RunRow, row.run_id) if row.run_id and self._message.addressed else None
        listeners = self._gateway.plugins_of(QuestionListener) if row.state == "open" else []
        return matching.Question(
            id=row.id,
            title=row.title,
            detail=row.detail,
            options=service.options_of(row),
            takes_any_text=row.takes_any_text,
            is_binding=row.is_binding,
            is_read_only=run is not None and inbox.resume_point_of(run).options.isolated,
            subject=next(filter(None, (each.subject_of(tx, row) for each in listeners)), None),
            is_here=place is not None and place.conversation == self._place.conversation,
            state=row.state,
            asked_at=row.asked_at,
            ended_at=row.ended_at or 0,
            ended_by=row.ended_by,
            replied_at=row.replied_at,
            held=_held_replies(row).get(self._message.author.id),
        )


def _held_replies(row: QuestionRow) -> dict[str, Choice]:
    return msgspec.json.decode(row.held_replies or b"{}", type=dict[str, Choice])
