"""Words a question for its thread, and its answer for the agent."""

from collections.abc import Sequence

from forgebot.forges.model import Place
from forgebot.model.wording import code, paragraphs
from forgebot.services.questions.matching import Doubt
from forgebot.services.questions.tables import QuestionRow

LONGEST_SHOWN_ANSWER = 2000
MOST_ENDED_LISTED = 5
_DOUBTS = {
    "ended": "Nothing was answered, since this seems meant for a question that has ended.",
    "several": "Nothing was answered, since this could mean more than one question.",
    "early": "Nothing was answered, since this may be older than question {id}.",
    "elsewhere": "Nothing was answered, since question {id} was not asked here{but}.",
    "review": "Nothing was answered, since a review or an inline comment must name its question.",
    "stray": "Nothing was answered, since what this quotes or names is no question of this thread.",
    "empty": "This names a question, but gives no answer.",
}


def comment(
    question: QuestionRow, options: Sequence[str], handle: str | None, in_words: bool = False
) -> str:
    """Write a question's comment, with how to answer it or how it ended.

    Give `handle` where only replies that mention the bot count, and `in_words` where an option's
    number does not.
    """
    listed = "\n".join(f"{number}. {code(option)}" for number, option in enumerate(options, 1))
    what = "an option or its number" if options else "your answer"
    if in_words:
        listed, what = "", " or ".join(map(code, options))
    elif options and question.takes_any_text:
        what += ", or your own words"
    parts = [f"❓ {question.title}", question.detail, listed, _foot(question, what, handle)]
    return "\n\n".join(filter(None, [*parts, f"<sub>Question {question.id}</sub>"]))


def excerpt(text: str, longest: int) -> str:
    """Return a person's text whole, or its beginning with a notice of how much is left out."""
    if len(text) <= longest:
        return text
    return f"{text[:longest]}… (cut from {len(text):,} characters)"


def _foot(question: QuestionRow, what: str, handle: str | None) -> str:
    if question.state == "open":
        return f"Reply with `@{handle}` and {what}." if handle else f"Reply with {what}."
    answer, remark = (
        text and code(excerpt(text, LONGEST_SHOWN_ANSWER))
        for text in (question.answer, question.remark)
    )
    ending = f"**{question.state.capitalize()}** by {code(question.ended_by or '')}"
    is_cut = max(len(question.answer), len(question.remark)) > LONGEST_SHOWN_ANSWER
    whole = f"All of it counts, and `forgebot inbox {question.id}` shows it." if is_cut else ""
    return paragraphs(f"{ending}: {answer}" if answer else f"{ending}.", remark, whole)


def doubt(
    found: Doubt, questions: Sequence[QuestionRow], handle: str | None, asked_in: Place | None
) -> str:
    """Tell a person why their reply answered nothing, and how to say which question they meant.

    `asked_in` is where the first open question was posted.
    """
    if found.reason == "other":
        subject = (found.questions[0].subject or "")[:10]
        return f"Nothing was approved: {subject} awaits a decision, and not {found.other[:10]}."
    waiting = [each for each in questions if each.state == "open"]
    but = ""
    if asked_in and asked_in.exists:
        kind = "issue" if asked_in.kind == "issue" else "pull request"
        but = f", but in {kind} {asked_in.number}"
    lead = _DOUBTS[found.reason].format(id=waiting[0].id if waiting else "", but=but)
    lines = [_standing(each) for each in questions if each.state != "open"][-MOST_ENDED_LISTED:]
    lines += map(_standing, waiting)
    advice = []
    if waiting:
        example = f"@{handle} {waiting[0].id}" if handle else waiting[0].id
        advice.append(
            f"Which question did you mean? Reply with its id alone, such as `{example}`, and what "
            "you wrote becomes its answer. Or write another answer after the id."
            if found.held
            else f"Write your answer after the id, as in `{example} ANSWER`."
        )
    if found.is_message:
        advice.append("Meanwhile it counts as an ordinary message.")
    elif not waiting:
        advice.append("To ask for something else, mention me in a new comment.")
    return paragraphs(lead, "\n".join(lines), " ".join(advice))


def _standing(question: QuestionRow) -> str:
    name = f"- Question {question.id}, {code(question.title)},"
    if question.state == "open":
        return f"{name} is open."
    said = f": {code(excerpt(question.answer, 200))}" if question.answer else "."
    return f"{name} was already {question.state} by {code(question.ended_by or '')}{said}"


def no_answer(waiting: Sequence[QuestionRow]) -> str:
    """Write the line that tells an agent not to take a message for the answer that it awaits."""
    names = ", ".join(question.id for question in waiting)
    return f"(A note from forgebot: this is no answer to a question. Still open: {names}.)"


def for_the_agent(question: QuestionRow) -> str:
    parts = [f"You asked: {question.title}", f"The answer: {question.answer}", question.remark]
    return "\n\n".join(filter(None, parts))
