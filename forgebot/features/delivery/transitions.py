"""Puts one input through a delivery's state machine, and writes down what follows."""

import time
from itertools import chain
from typing import assert_never

import msgspec

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import records
from forgebot.features.delivery.inputs import Input, Tick
from forgebot.features.delivery.machine import Decision, decide
from forgebot.features.delivery.state import OWNER, Delivery
from forgebot.features.delivery.tables import EvidenceRow, StageTimeRow, VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.model.effects import Note, Say
from forgebot.runs import inbox, review_requests
from forgebot.runs.thread_output import add_history, post_comment
from forgebot.services.findings import records as findings
from forgebot.services.notify import outbox
from forgebot.services.questions import service
from forgebot.services.questions.askers import Asker
from forgebot.services.questions.choices import LONGEST_TEXT
from forgebot.services.questions.wording import excerpt
from forgebot.store.database import Transaction
from forgebot.store.tables import RepoRow, ThreadRow

ENGINE_KIND = "deliver"
BY = "the delivery"


def begin(gateway: Gateway, tx: Transaction, thread: ThreadRow, state: Delivery) -> None:
    """Store a new delivery, and have its worker take the first look."""
    row = VerifiedDeliveryRow(
        id=state.id,
        thread_id=thread.id,
        open_in=thread.id,
        began_at=state.began_at,
        state=msgspec.json.encode(state),
    )
    tx.add(row)
    apply(gateway, tx, row, Tick())
    wake(tx, row)


def wake(tx: Transaction, row: VerifiedDeliveryRow) -> None:
    """Have the delivery's worker look again, once the transaction commits."""
    row.due_at = 0
    tx.wake(f"{ENGINE_KIND}:{row.id}")


def apply(gateway: Gateway, tx: Transaction, row: VerifiedDeliveryRow, given: Input) -> Decision:
    """Decide on one input, and store the new state together with its effects."""
    thread, before = tx.get_one(ThreadRow, row.thread_id), records.state_of(row)
    known = findings.load(tx, thread.id, before.pull) if before.pull else {}
    before.findings |= known
    decision = decide(before, given, records.facts(gateway, tx, thread, before))
    state = decision.state
    row.state, row.due_at = msgspec.json.encode(state), decision.look_at
    if state.pull and state.findings != known:
        findings.save(tx, thread.id, state.pull, state.findings)
    row.open_in = None if state.outcome else thread.id
    for effect in decision.effects:
        _write_effect(gateway, tx, thread, row, state, effect)
    if decision.look_at is not None:
        tx.wake(f"{ENGINE_KIND}:{row.id}", decision.look_at)
    if _shown(state) != _shown(before):
        inbox.mark_due(tx, thread.id)
    return decision


def _shown(state: Delivery) -> tuple[object, ...]:
    """Return the parts of the state whose change the thread's status and the page must follow."""
    return state.turn, state.is_stalled, state.paused_at


def _write_effect(
    gateway: Gateway,
    tx: Transaction,
    thread: ThreadRow,
    row: VerifiedDeliveryRow,
    state: Delivery,
    effect: fx.Effect,
) -> None:
    match effect:
        case Say():
            post_comment(tx, thread, effect.key, effect.place, effect.text, delay=effect.delay)
        case Note():
            add_history(tx, thread, effect.kind, effect.text)
        case fx.Submit(text, options, place, agent, head):
            key, who = records.job_key(state), state.asker
            inbox.submit(
                tx,
                thread.id,
                key,
                who,
                text,
                options,
                place=place,
                agent=agent,
                head=head,
                origin="step",
                bases=tuple(chain(state.rests_on, *state.answers.values())),
            )
        case fx.Ask(text, options, place):
            question, _ = service.ask(
                gateway,
                tx,
                Asker(OWNER + state.id, is_binding=True),
                excerpt(gateway.mask(text), LONGEST_TEXT - 100),
                options,
                thread_id=thread.id,
                place=place,
                takes_any_text=False,
            )
            row.question_id = question.id
        case fx.Withdraw():
            # Forgotten first, so that its closing is not taken for a person's.
            name, row.question_id = row.question_id, None
            if name:
                # The question shows the reason as code, in which other code cannot nest.
                service.close(gateway, tx, name, effect.reason.replace("`", ""), BY)
        case fx.Notify():
            text = "\n\n".join([effect.text, f"{thread.title}\n{state.pull_url or thread.url}"])
            title = f"{effect.title}: {thread.ref}"
            outbox.send(gateway, tx, f"delivery/{state.id}/{effect.key}", title, text)
        case fx.KeepEvidence(tree, made):
            evidence = EvidenceRow(
                loop_id=state.id,
                key=records.evidence_key(thread, tree, state.rules),
                passed=made.passed,
                at=time.time(),
                verification=msgspec.json.encode(made),
            )
            tx.add(evidence)
        case fx.KeepTime(stage, seconds):
            forge, repo_id = thread.forge, thread.repo_id
            tx.add(StageTimeRow(forge=forge, repo_id=repo_id, stage=stage, seconds=seconds))
        case fx.JoinThread():
            name = tx.get_one(RepoRow, (thread.forge, thread.repo_id)).name
            inbox.join_thread(tx, thread.id, thread.forge, name, effect.pull, opened_by_bot=True)
            review_requests.queue(tx, thread.id, effect.pull.number, state.asker)
        case _:
            assert_never(effect)
