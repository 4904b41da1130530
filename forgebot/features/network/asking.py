"""An agent's request for a host: the question that it becomes, and what the answer does."""

from collections.abc import Sequence

from sqlmodel import Session

from forgebot.errors import Refusal
from forgebot.features.network import grants, traffic
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.model.wording import block, code, paragraphs
from forgebot.runs import inbox
from forgebot.services.questions import service
from forgebot.services.questions.askers import Asker
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.tables import RunRow, ThreadRow
from forgebot_agents.network import destinations
from forgebot_agents.network.destinations import Destination

YES, ALWAYS, NO = OPTIONS = ("Yes", "Always", "No")
MOST_OPEN = 5
_ASKER = "network:"
_RISK = "A run can send whatever it can read to a host that is open."
_MEANING = f"`{YES}` opens it for this thread, and `{ALWAYS}` for the whole repository. {_RISK}"
_MEANING_FOR_A_RULE = f"`{YES}` opens it for every run of this rule. {_RISK}"


def host_of(question: QuestionRow) -> Destination | None:
    """Return the host that a question asks for, if it is such a question."""
    is_ours = question.asker.startswith(_ASKER)
    return destinations.parse(question.asker.removeprefix(_ASKER)) if is_ours else None


def open_requests(db: Session, thread_id: str) -> list[tuple[QuestionRow, Destination]]:
    return [(each, host) for each in service.open_in(db, thread_id) if (host := host_of(each))]


def ask(
    gateway: Gateway, tx: Transaction, run: RunRow, place: Place, host: Destination, reason: str
) -> str:
    """Put an agent's request to the thread, and return what to tell the agent."""
    thread = tx.get_one(ThreadRow, run.thread_id)
    if refusal := grants.why_off(gateway, tx, thread):
        raise Refusal(refusal)
    listed = gateway.policy(tx, thread.forge, thread.repo_id).network
    entries = list(map(destinations.parse, (*listed, *grants.in_force(gateway, tx, thread))))
    if traffic.is_open(host, entries):
        return (
            f"{host} is allowed already. If it is still refused, it has a private address, "
            "which only the operator can open."
        )
    waiting = [each for _, each in open_requests(tx, thread.id)]
    if len(waiting) >= MOST_OPEN and host not in waiting:
        raise Refusal(f"{MOST_OPEN} requests for hosts are still unanswered here.")
    # With no repository, "always" would reach every other rule that has none.
    options, meaning = (OPTIONS, _MEANING) if thread.forge else ((YES, NO), _MEANING_FOR_A_RULE)
    question, is_new = service.ask(
        gateway,
        tx,
        Asker(f"{_ASKER}{host}", is_binding=True, pauses_agent=True),
        paragraphs(
            f"May the agent reach {code(str(host))}?", "Its reason:", block(reason), meaning
        ),
        options,
        thread_id=thread.id,
        run_id=run.id,
        place=place,
        takes_any_text=False,
        channels=inbox.resume_point_of(run).options.channels,
    )
    lead = "is asked" if is_new else "is still open, so it was not asked again"
    advice = "Do what you can without the host, then end your turn. The answer will be a message."
    return f"Question {question.id} {lead}. {advice}"


def act_on_answer(gateway: Gateway, tx: Transaction, question: QuestionRow) -> None:
    """Open the host if the answer says so, and wake the agent either way."""
    host, person = host_of(question), question.ended_by or ""
    if not (host and question.state == "answered" and question.thread_id and question.run_id):
        return
    thread = tx.get_one(ThreadRow, question.thread_id)
    text = f"{person} has not allowed {host}. Go on without it, or say what cannot be done."
    if question.answer != NO:
        try:
            if refusal := grants.why_off(gateway, tx, thread):
                raise Refusal(refusal)
            grants.add(gateway, tx, thread, [host], person, always=question.answer == ALWAYS)
            text = f"{person} has allowed {host}, and it is open now. Go on with your work."
        except Refusal as error:
            text = f"{person} has allowed {host}, but it could not be opened. {error}"
    text = paragraphs(text, question.remark)
    inbox.follow_up(tx, question.run_id, f"answer/{question.id}", person, text)


def settle_with(
    gateway: Gateway,
    tx: Transaction,
    thread: ThreadRow,
    hosts: Sequence[Destination],
    person: str,
    *,
    always: bool,
) -> bool:
    """Answer the open requests for hosts that `/allow` has opened, and tell if there were any."""
    met = [each for each, host in open_requests(tx, thread.id) if traffic.is_open(host, hosts)]
    for question in met:
        service.choose(gateway, tx, question.id, ALWAYS if always else YES, "", person)
    return bool(met)
