"""Opens, answers and closes questions, for whoever asks and from wherever the answer comes."""

import hashlib
import time
from collections.abc import Sequence

import msgspec
from sqlmodel import Session, func, select

from forgebot.access.gate import known_bot
from forgebot.errors import Conflict, NotFound, Refusal
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs import inbox
from forgebot.runs.thread_output import add_history, post_comment
from forgebot.services.questions import choices, wording
from forgebot.services.questions.askers import Asker, QuestionListener
from forgebot.services.questions.matching import post_key
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import ThreadRow

MOST_OPEN_IN_A_THREAD = 20
MOST_OPEN_ELSEWHERE = 1000


def ask(
    gateway: Gateway,
    tx: Transaction,
    asker: Asker,
    text: str,
    options: Sequence[str] = (),
    *,
    thread_id: str | None = None,
    run_id: str | None = None,
    place: Place | None = None,
    takes_any_text: bool = True,
    channels: Sequence[str] | None = None,
) -> tuple[QuestionRow, bool]:
    """Open a question, and return it with whether it is new.

    An equal question that is still open is returned instead. With a `place`, it is posted there.
    """
    title, detail = choices.split(gateway.mask(text))
    options = choices.tidy_options([gateway.mask(option) for option in options])
    said = [title, detail] if asker.compares_details else title.casefold()
    same = [asker.name, thread_id, said, sorted(map(str.casefold, options))]
    key = hashlib.sha256(msgspec.json.encode(same)).hexdigest()
    if question := tx.exec(select(QuestionRow).where(QuestionRow.open_key == key)).first():
        return question, False
    most = MOST_OPEN_IN_A_THREAD if thread_id else MOST_OPEN_ELSEWHERE
    others = QuestionRow.state == "open", QuestionRow.thread_id == thread_id
    if not asker.is_binding and tx.exec(select(func.count()).where(*others)).one() >= most:
        raise Refusal(f"There are already {most} open questions here.")
    question = QuestionRow(
        id=inbox.new_id(8),
        asker=asker.name,
        is_binding=asker.is_binding,
        pauses_agent=asker.pauses_agent,
        thread_id=thread_id,
        run_id=run_id,
        place=msgspec.json.encode(place) if place else None,
        open_key=key,
        title=title,
        detail=detail,
        options=msgspec.json.encode(options),
        takes_any_text=takes_any_text or not options,
        channels=None if channels is None else msgspec.json.encode(channels),
        asked_at=time.time(),
    )
    tx.add(question)
    _show(gateway, tx, question, f"Asked: {title}")
    for listener in gateway.plugins_of(QuestionListener):
        listener.asked(tx, question)
    return question, True


def choose(
    gateway: Gateway, tx: Transaction, name: str, choice: str, text: str, person: str
) -> QuestionRow:
    """Answer a question, or raise `Conflict` if it has ended or the answer does not fit.

    `text` is a remark on the choice, or with no choice the answer itself.
    """
    question = _still_open(tx, name)
    chosen = choices.settle(choice, text, options_of(question), question.takes_any_text)
    question.state = "answered"
    question.answer, question.remark = gateway.mask(chosen.answer), gateway.mask(chosen.remark)
    _end(gateway, tx, question, person)
    return question


def close(gateway: Gateway, tx: Transaction, name: str, reason: str, person: str) -> QuestionRow:
    """End a question with no answer, or raise `Conflict` if it has ended."""
    question = _still_open(tx, name)
    if len(reason) > choices.LONGEST_TEXT:
        raise Conflict(f"A reason takes up to {choices.LONGEST_TEXT:,} characters.")
    question.state, question.answer = "closed", gateway.mask(reason)
    _end(gateway, tx, question, person)
    return question


def find(db: Session, name: str, sight: Sight = EVERYTHING) -> QuestionRow:
    if question := db.get(QuestionRow, name.strip().lower()):
        thread = db.get(ThreadRow, question.thread_id) if question.thread_id else None
        if sight.covers(thread) if thread else sight.is_everything:
            return question
    raise NotFound(f"No question has the id {name}.")


def open_in(db: Session, thread_id: str) -> Sequence[QuestionRow]:
    """List a thread's open questions, oldest first."""
    rows = rows_with(db, QuestionRow, thread_id=thread_id, state="open")
    return sorted(rows, key=lambda row: row.asked_at)


def options_of(question: QuestionRow) -> list[str]:
    return msgspec.json.decode(question.options, type=list[str])


def place_of(question: QuestionRow) -> Place | None:
    return msgspec.json.decode(question.place, type=Place) if question.place else None


def required_mention(gateway: Gateway, db: Session, thread: ThreadRow) -> str | None:
    """Return the bot's handle, if only replies that mention it count in this thread."""
    bot = known_bot(db, thread.forge)
    must_mention = gateway.policy(db, thread.forge, thread.repo_id).replies == "mentions"
    return bot.handle if bot and must_mention else None


def _still_open(db: Session, name: str) -> QuestionRow:
    question = find(db, name)
    if question.state != "open":
        raise Conflict(
            f"Question {question.id} was already {question.state} by {question.ended_by}."
        )
    return question


def _end(gateway: Gateway, tx: Transaction, question: QuestionRow, person: str) -> None:
    question.open_key, question.ended_by, question.ended_at = None, person, time.time()
    question.held_replies = None
    what = f"{question.state.capitalize()} by {person}: {question.title}"
    _show(gateway, tx, question, f"{what}\n{question.answer}\n{question.remark}".strip())
    for listener in gateway.plugins_of(QuestionListener):
        listener.answered(tx, question)


def _show(gateway: Gateway, tx: Transaction, question: QuestionRow, history: str) -> None:
    """Bring the question's comment, the thread's history and the page up to date."""
    tx.announce("questions")
    if question.thread_id is None:
        return
    thread = tx.get_one(ThreadRow, question.thread_id)
    add_history(tx, thread, "question", history, run_id=question.run_id)
    if place := place_of(question):
        handle = required_mention(gateway, tx, thread)
        text = wording.comment(question, options_of(question), handle, question.is_binding)
        post_comment(tx, thread, post_key(question.id), place, text, run_id=question.run_id)
    inbox.mark_due(tx, thread.id)
