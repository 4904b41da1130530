"""Decides which question a reply in a thread answers, if any. No I/O.

A reply answers a question only if its author can have seen that one, and can have meant no other.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from forgebot.model.inputs import Position
from forgebot.services.questions import choices
from forgebot.services.questions.choices import Choice
from forgebot.services.questions.replies import Reply

STALE_PAGE_SECONDS = 600
"""How long people may go on answering a question that someone else has answered or replaced.

A forge's page does not show the answer, or the next question, until it is loaded again.
"""
# With no digit it may be a word, such as "facade".
_DIGEST = re.compile(r"\b(?=[a-f]*[0-9]|[a-f]{8})[0-9a-f]{6,64}\b")


def post_key(question_id: str) -> str:
    """Return the key of a question's comment."""
    return f"question:{question_id}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Question:
    """One of the thread's questions, open or ended, as it bears on one reply."""

    id: str
    title: str
    detail: str = ""
    options: Sequence[str] = ()
    takes_any_text: bool = True
    is_binding: bool = False
    is_read_only: bool = False
    """The run that asked could not carry out a request that came as its answer."""
    subject: str | None = None
    """The commit or digest that it is about."""
    is_here: bool = True
    """It belongs to the issue or pull request that the reply was written on."""
    state: str = "open"
    asked_at: float = 0
    ended_at: float = 0
    """These two are on our clock, and are never compared with a time of the forge."""
    ended_by: str | None = None
    replied_at: float | None = None
    held: Choice | None = None
    """What this reply's author said earlier, when they were asked which question they meant."""

    @property
    def is_open(self) -> bool:
        return self.state == "open"


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """Who wrote a reply, how, and where among the thread's comments."""

    author: str
    position: Position
    addressed: bool = False
    is_comment: bool = True
    """False for a review or an inline comment, which people write without the thread in view."""
    command_options: Sequence[str] = ()
    """For a command such as `/approve`: the options that it stands for."""


@dataclass(frozen=True)
class Answer:
    """The reply answers this question."""

    question: Question
    choice: Choice


@dataclass(frozen=True)
class Doubt:
    """The reply looks like an answer, but answers nothing. Its author is told why."""

    reason: Literal["ended", "several", "early", "elsewhere", "review", "stray", "empty", "other"]
    questions: Sequence[Question]
    """The ones that it may have meant."""
    held: Mapping[str, Choice] = field(default_factory=dict)
    """What it would say to each of the open ones, by id."""
    is_message: bool = False
    """It may be a request or a steer instead, so it goes on as an ordinary message."""
    other: str = ""
    """The commit or digest that it names, in place of the question's."""


def decide(
    reply: Reply, how: Circumstances, questions: Sequence[Question]
) -> Answer | Doubt | None:
    """Match a reply to the thread's questions. None means that it is an ordinary message."""
    pointed = {reply.named} if reply.named else reply.quoted
    pool = [each for each in questions if not pointed or each.id in pointed]
    fits = {each: choice for each in pool if (choice := _fit(each, reply, how))}
    if pointed and not any(each.is_open for each in pool):
        return Doubt("ended", pool, is_message=bool(reply.words) and not fits)
    for question, choice in fits.items():
        if other := _other_subject(question, choice):
            return Doubt("other", [question], other=other)
    if reply.named:
        [question] = pool
        if given := fits.get(question):
            return Answer(question, given)
        if reply.words or reply.quoted or how.command_options:
            return None
        return Answer(question, question.held) if question.held else Doubt("empty", pool)
    return _unnamed(reply, how, questions, fits)


def _unnamed(
    reply: Reply, how: Circumstances, questions: Sequence[Question], fits: Mapping[Question, Choice]
) -> Answer | Doubt | None:
    """Match a reply that gives no id, by what stood in front of its author."""
    subject = next((q.subject for q, choice in fits.items() if _names_subject(q, choice)), None)
    seen = [
        question
        for question in fits
        if _was_in_view(question, how, subject)
        and (question.is_open or _may_seem_open(question, how, questions, fits))
    ]
    meant = list(seen)
    if any(fits[each].answer in each.options for each in seen):
        # One question's option is not meant as free text for another that has options of its own.
        meant = [each for each in seen if not each.options or fits[each].answer in each.options]
    cited = reply.mentioned | reply.quoted
    meant += [q for q in questions if q.id in cited and not q.is_open and q not in meant]
    waiting = [each for each in fits if each.is_open]
    if len(meant) == 1 and meant[0].is_open and not reply.points_elsewhere:
        return Answer(meant[0], fits[meant[0]])

    is_option = any(fits[each].answer in each.options for each in (*seen, *waiting))
    if not (is_option or cited):
        waiting = [each for each in waiting if each.is_here]
        if not waiting:
            return None
    if not (meant or waiting):
        return None
    held = {each.id: fits[each] for each in waiting}
    is_message = not is_option and (how.addressed or reply.points_elsewhere or not seen)
    listed = [*meant, *(each for each in waiting if each not in meant)]
    if any(each.is_open for each in meant):
        return Doubt("several" if len(meant) > 1 else "stray", listed, held, is_message)
    if meant:
        return Doubt("ended", listed, held, is_message)
    if not any(each.is_here for each in waiting):
        return Doubt("elsewhere", listed, held)
    is_late_enough = all(post_key(each.id) in how.position.after for each in waiting)
    return Doubt("review" if is_late_enough else "early", listed, held, is_message)


def _fit(question: Question, reply: Reply, how: Circumstances) -> Choice | None:
    """Return the answer that the reply would be, if it were meant for this question."""
    words = reply.words
    if how.command_options:
        option = next((each for each in question.options if each in how.command_options), None)
        return Choice(option, words) if option and not question.takes_any_text else None
    if choice := choices.match(words, question.options):
        # A bare number may be meant for any list in the thread.
        is_spelt = choice.answer.casefold() in words.removesuffix(choice.remark).casefold()
        return choice if is_spelt or not question.is_binding else None
    is_request = how.addressed and question.is_read_only and not reply.points_at_a_question
    return Choice(words) if words and question.takes_any_text and not is_request else None


def _other_subject(question: Question, choice: Choice) -> str | None:
    """Find a commit or digest in a go-ahead that is not the one which the question is about."""
    if not question.subject or choice.answer != question.options[0]:
        return None
    named = _DIGEST.findall(choice.remark.lower())
    return next((each for each in named if not question.subject.startswith(each)), None)


def _names_subject(question: Question, choice: Choice) -> bool:
    named = _DIGEST.findall(choice.remark.lower())
    return any(question.subject and question.subject.startswith(each) for each in named)


def _was_in_view(question: Question, how: Circumstances, subject: str | None) -> bool:
    """Tell whether the question's comment stood where and when the reply was written.

    Naming a commit makes up for the place but not the time: people know it before any question.
    """
    if post_key(question.id) not in how.position.after:
        return False
    if subject:
        is_about_it = question.subject == subject or subject[:10] in question.title
        return question.is_binding and is_about_it
    return question.is_here and (how.is_comment or not question.is_binding)


def _may_seem_open(
    ended: Question, how: Circumstances, questions: Sequence[Question], fitting: Iterable[Question]
) -> bool:
    """Tell whether the reply's author may not have known that a question had ended."""
    position = how.position
    # An end on the page has no time on the forge, so count from its comment how long it was open.
    end = ended.replied_at or position.after[post_key(ended.id)] + ended.ended_at - ended.asked_at
    # A thread's posts go out in order, so these were posted after its comment showed the end.
    later = {post_key(each.id) for each in questions if each.asked_at >= ended.ended_at}
    # Whoever comments is shown the thread as it is by then.
    if later.intersection(position.previous_after) or (position.previous_at or 0) >= end:
        return False
    if ended.state == "answered" and ended.ended_by != how.author:
        return position.written_at < end + STALE_PAGE_SECONDS
    if ended.is_binding and ended.ended_by != how.author:
        # As after a new commit: the same word would now approve something else.
        first_of_kind: dict[tuple[str, ...], float] = {}
        for question in fitting:
            key = post_key(question.id)
            if question.is_binding and key in later and key in position.after:
                first_of_kind.setdefault(tuple(question.options), position.after[key])
        if first_of_kind:
            return position.written_at < max(first_of_kind.values()) + STALE_PAGE_SECONDS
    # Forges give whole seconds.
    return later.isdisjoint(position.after) and position.written_at < end + 1
