"""Shows a question as a card on a page, and takes the answer from that card's form."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from forgebot.errors import Conflict
from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Page, Report
from forgebot.services.questions import choices, reports, service
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction


@dataclass(frozen=True)
class Stakes:
    """What a page must make clear before a person answers or closes a question."""

    subject: str = ""
    """The title of what is being decided, shown as a link to `url`."""
    url: str = ""
    page: str = ""
    """A path on the status page that `subject` links to instead, for those who are signed in."""
    heading: str = ""
    """What the card is called, in place of the question's own title."""
    panel: str = ""
    facts: Report = field(default_factory=dict)
    """A template of the asker's that the card includes, and the masked values that it shows."""
    is_markdown: bool = False
    """Whether the question's text is rendered. Other text is shown exactly as it was written."""
    shows_detail: bool = True
    """False where the panel says all that the question's own text does."""
    confirmations: Mapping[str, str] = field(default_factory=dict)
    """By option, what the person is asked before that option counts."""
    needs_remark: Collection[str] = ()
    """The options that mean nothing without a remark."""
    close_label: str = "Close unanswered"
    close_confirmation: str = "Close this question? Whoever asked gets no answer."


class StakesSource:
    """The hook for a plugin whose questions have consequences that a page must spell out."""

    def stakes(self, db: Session, question: QuestionRow) -> Stakes | None:
        """Describe what hangs on a question, or return None if it is not this plugin's."""
        return None


def card(db: Session, gateway: Gateway, question: QuestionRow) -> Report:
    """Describe a question with all that its card shows."""
    more = {"stakes": _stakes(db, gateway, question), "longest": choices.LONGEST_TEXT}
    return reports.one(db, gateway, question) | more


def kept_ids(request: OperatorRequest) -> list[str]:
    """List the questions that the page already shows, and that must stay though they have ended."""
    return [name for name in request.text("keep").split(",") if name]


def open_cards(
    db: Session, request: OperatorRequest, page: Page, thread_id: str | None = None
) -> Report:
    """List one page of open questions together with the kept ones, oldest first."""
    query = select(QuestionRow).order_by(col(QuestionRow.asked_at), col(QuestionRow.id))
    query = query.where(reports.seen(request.sight))
    if thread_id:
        query = query.where(QuestionRow.thread_id == thread_id)
    rows, next_page = page.of(db, query.where(QuestionRow.state == "open"))
    shown = db.exec(
        query.where(col(QuestionRow.id).in_([*kept_ids(request), *(r.id for r in rows)]))
    )
    return {"questions": [card(db, request.gateway, row) for row in shown], "next_page": next_page}


def answer(request: OperatorRequest, tx: Transaction, name: str, text: str, person: str) -> None:
    """Answer a question with the form's choice and `text`, once the person has confirmed it."""
    question, choice = _still_open(tx, request.gateway, name), request.form.get("choice", "")
    if not (choice or text.strip()) and question.takes_any_text:
        raise Conflict("Nothing was sent, since the box is empty. Write your answer first.")
    # By the option that the choice comes to, since a number or another spelling also names it.
    option = choices.settle(choice, text, service.options_of(question), question.takes_any_text)
    stakes = _stakes(tx, request.gateway, question)
    if option.answer in stakes.needs_remark and not option.remark:
        raise Conflict(f"Nothing was sent. {option.answer} needs a remark that says what to do.")
    if confirmation := stakes.confirmations.get(option.answer):
        request.confirm(confirmation)
    service.choose(request.gateway, tx, name, choice, text, person)


def close(request: OperatorRequest, tx: Transaction, name: str, reason: str, person: str) -> None:
    """Close a question unanswered, once the person has confirmed what that does."""
    question = _still_open(tx, request.gateway, name)
    request.confirm(_stakes(tx, request.gateway, question).close_confirmation)
    service.close(request.gateway, tx, name, reason, person)


def _still_open(db: Session, gateway: Gateway, name: str) -> QuestionRow:
    """Find an open question, or raise `Conflict` with the answer that won."""
    question = service.find(db, name)
    if question.state == "open":
        return question
    said = gateway.mask("\n".join(filter(None, [question.answer, question.remark])))
    ended = f"“{question.title}” was already {question.state} by {question.ended_by}"
    raise Conflict(f"Nothing was changed. {ended}{f': {said}' if said else '.'}")


def _stakes(db: Session, gateway: Gateway, question: QuestionRow) -> Stakes:
    found = (plugin.stakes(db, question) for plugin in gateway.plugins_of(StakesSource))
    return next(filter(None, found), Stakes())
