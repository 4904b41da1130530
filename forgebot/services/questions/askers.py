"""What a feature tells this service in order to ask questions, and to learn of their answers."""

from dataclasses import dataclass

from sqlmodel import Session

from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction


@dataclass(frozen=True)
class Asker:
    """Who asks a question, and how that question is to be treated."""

    name: str
    """Stored with the question. Reports show it up to its first colon; the rest is the asker's."""
    is_binding: bool = False
    """The gateway itself acts on the answer, so replies in the thread are read more strictly."""
    pauses_agent: bool = False
    """An agent waits for the answer, and has not finished its work until then."""
    compares_details: bool = False
    """Two questions with the same title and options are different if their details differ."""


# An agent that asks again rarely repeats its explanation to the letter. A script's details name
# what is at stake, and one answer must not release two of those.
AGENT = Asker("agent", pauses_agent=True)
SCRIPT = Asker("script", compares_details=True)


class QuestionListener:
    """Hooks for plugins that follow questions. Each runs in the transaction of its cause."""

    def asked(self, tx: Transaction, question: QuestionRow) -> None:
        """React to a new question, whoever has asked it."""

    def answered(self, tx: Transaction, question: QuestionRow) -> None:
        """React to the end of a question, which was either answered or closed with no answer."""

    def subject_of(self, db: Session, question: QuestionRow) -> str | None:
        """Return the commit or digest that an open question of this plugin's is about.

        A reply may name it to answer from elsewhere in the thread, and one that names another
        never chooses the first option.
        """
        return None
