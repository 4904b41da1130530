"""Reads deliveries, and what their decisions rest on, from the database."""

import hashlib
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from sqlmodel import Session, col, select

from forgebot.access.gate import known_bot
from forgebot.features.delivery.inputs import Facts
from forgebot.features.delivery.policy import Policy
from forgebot.features.delivery.state import OWNER, Delivery, Verification
from forgebot.features.delivery.tables import EvidenceRow, StageTimeRow, VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.reports import usage, words
from forgebot.runs import inbox
from forgebot.services.questions import service
from forgebot.services.questions.tables import FollowUpRow
from forgebot.store.lookups import row_with, rows_with
from forgebot.store.tables import AttemptRow, MessageRow, RunRow, ThreadRow

TIMES_REMEMBERED = 300


def open_in(db: Session, thread_id: str) -> VerifiedDeliveryRow | None:
    """Find the delivery that is under way in a thread."""
    return row_with(db, VerifiedDeliveryRow, open_in=thread_id)


def latest_in(db: Session, thread_ids: Sequence[str]) -> dict[str, VerifiedDeliveryRow]:
    """Find the latest delivery of each of these threads that has had one."""
    own = select(VerifiedDeliveryRow).where(col(VerifiedDeliveryRow.thread_id).in_(thread_ids))
    return {row.thread_id: row for row in sorted(db.exec(own), key=lambda row: row.began_at)}


def state_of(row: VerifiedDeliveryRow) -> Delivery:
    return msgspec.json.decode(row.state, type=Delivery)


def job_key(state: Delivery) -> str:
    """Return the key of the message with which the current stage started its run."""
    return f"delivery/{state.id}/{state.turn}"


def facts(gateway: Gateway, db: Session, thread: ThreadRow, state: Delivery) -> Facts:
    """Gather what the state machine needs to know besides its own state."""
    bot = known_bot(db, thread.forge)
    return Facts(
        now=time.time(),
        handle=bot.handle if bot else "bot",
        sequence=gateway.policy(db, thread.forge, thread.repo_id).sequence,
        is_busy=is_busy(db, thread, state),
        agent_asks=_agent_asks(db, state, thread),
        has_unread=row_with(db, MessageRow, thread_id=thread.id, state="new") is not None,
        usual=usual_times(db, thread),
        cost=cost(db, state),
        public_url=gateway.settings.server.public_url,
    )


def cost(db: Session, state: Delivery) -> str:
    """Say what a delivery's runs have cost so far."""
    attempts = db.exec(select(AttemptRow).where(col(AttemptRow.run_id).in_(state.runs))).all()
    spent = usage.of_attempts(attempts)
    return f"{words.cost(spent)} (tokens: {words.tokens(spent)})"


def is_busy(db: Session, thread: ThreadRow, state: Delivery) -> bool:
    """Tell whether the thread has unfinished work that may still push.

    An agent that has asked a question, or has planned a follow-up, has not finished.
    """
    work = inbox.state_of(thread)
    if work.requests or (work.run and not work.run.outcome) or _agent_asks(db, state, thread):
        return True
    wakers = (db.get_one(RunRow, f.run_id) for f in rows_with(db, FollowUpRow, thread_id=thread.id))
    return any(inbox.resume_point_of(run).options.owner == OWNER + state.id for run in wakers)


def _agent_asks(db: Session, state: Delivery, thread: ThreadRow) -> bool:
    questions = service.open_in(db, thread.id)
    return any(q.pauses_agent and q.asked_at >= state.began_at for q in questions)


def usual_times(db: Session, thread: ThreadRow) -> dict[str, float]:
    """Return the median seconds that each stage has lately taken in this repository."""
    own = StageTimeRow.forge == thread.forge, StageTimeRow.repo_id == thread.repo_id
    latest = select(StageTimeRow.stage, StageTimeRow.seconds).where(*own)
    latest = latest.order_by(col(StageTimeRow.id).desc()).limit(TIMES_REMEMBERED)
    by_stage = defaultdict(list)
    for stage, seconds in db.exec(latest):
        by_stage[stage].append(seconds)
    return {stage: statistics.median(times) for stage, times in by_stage.items()}


def evidence_key(thread: ThreadRow, tree: str, policy: Policy) -> str:
    """Return the digest under which a verification of these files is stored.

    It covers all the commands together, since one may build what the next one tests.
    """
    same = [thread.forge, thread.repo_id, tree, policy.verify]
    return hashlib.sha256(msgspec.json.encode(same)).hexdigest()


def earlier_pass(db: Session, key: str) -> Verification | None:
    """Find a passed verification to reuse. A failure is never reused, since it may be chance."""
    row = row_with(db, EvidenceRow, key=key, passed=True)
    return msgspec.json.decode(row.verification, type=Verification) if row else None
