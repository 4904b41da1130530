"""Words a question for its thread, and its answer for the agent."""

from collections.abc import Sequence

from forgebot.model.wording import code
from forgebot.services.questions.tables import QuestionRow

LONGEST_SHOWN_ANSWER = 200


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


def _foot(question: QuestionRow, what: str, handle: str | None) -> str:
    if question.state != "open":
        said = f": {code(question.answer[:LONGEST_SHOWN_ANSWER])}" if question.answer else "."
        return f"**{question.state.capitalize()}** by {code(question.ended_by or '')}{said}"
    return f"Reply with `@{handle}` and {what}." if handle else f"Reply with {what}."


def for_the_agent(question: QuestionRow) -> str:
    parts = [f"You asked: {question.title}", f"The answer: {question.answer}", question.remark]
    return "\n\n".join(filter(None, parts))
