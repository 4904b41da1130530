"""Offers a repository's runs the hosts that the build of its environment has reached."""

from collections.abc import Sequence
from contextlib import suppress

from sqlmodel import col, select

from forgebot.errors import Refusal
from forgebot.features.network import grants, requests, traffic
from forgebot.gateway import Gateway
from forgebot.model.wording import code, paragraphs
from forgebot.runs import inbox
from forgebot.runs.thread_output import post_comment
from forgebot.services.questions import service
from forgebot.services.questions.askers import Asker
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.tables import RunRow, ThreadRow
from forgebot_agents.network import destinations

ALLOW, REFUSE = OPTIONS = ("Yes", "No")
MOST_AT_ONCE = 30
_ASKER = "environment:"
_MEANING = (
    f"`{ALLOW}` opens them for the whole repository, so that an agent or a branch can install "
    "other packages. A run can send whatever it can read to a host that is open. "
    "No run waits for this."
)


def offer(gateway: Gateway, tx: Transaction, run: RunRow, reached: Sequence[str]) -> None:
    """Ask about the hosts that are closed, unless a thread of the repository has been asked."""
    thread, point = tx.get_one(ThreadRow, run.thread_id), inbox.resume_point_of(run)
    if grants.why_off(gateway, tx, thread) or not point.place.exists:
        return
    prefix = f"{_ASKER}{thread.forge}/{thread.repo_id} "
    earlier = select(QuestionRow.asker).where(
        col(QuestionRow.asker).startswith(prefix, autoescape=True), QuestionRow.state != "closed"
    )
    settled = [host for asker in tx.exec(earlier) for host in asker.split()[1:]]
    settled += gateway.policy(tx, thread.forge, thread.repo_id).network
    settled += [grant.host for grant in grants.of_thread(tx, thread) if not grant.thread_id]
    entries, hosts = list(map(destinations.parse, settled)), []
    for name in reached:
        with suppress(Refusal):
            if not traffic.is_open(host := requests.public_host(name), entries):
                hosts.append(str(host))
    if hosts := sorted(set(hosts))[:MOST_AT_ONCE]:
        title = "May runs here reach the hosts that the environment's `setup` has used?"
        service.ask(
            gateway,
            tx,
            Asker(prefix + " ".join(hosts), is_binding=True),
            paragraphs(title, ", ".join(map(code, hosts)), _MEANING),
            OPTIONS,
            thread_id=thread.id,
            run_id=run.id,
            place=point.place,
            takes_any_text=False,
            channels=point.options.channels,
        )


def act_on_answer(gateway: Gateway, tx: Transaction, question: QuestionRow) -> None:
    """Open the hosts for the repository if the answer says so. No agent is woken."""
    is_allowed = question.state == "answered" and question.answer == ALLOW
    if not (question.asker.startswith(_ASKER) and is_allowed and question.thread_id):
        return
    thread = tx.get_one(ThreadRow, question.thread_id)
    hosts = [destinations.parse(host) for host in question.asker.split()[1:]]
    try:
        grants.add(gateway, tx, thread, hosts, question.ended_by or "", always=True)
    except Refusal as error:
        if place := service.place_of(question):
            post_comment(tx, thread, f"offer:{question.id}", place, f"None was opened. {error}")
