"""The plugin that hears assignments and reasons for a review, checks who caused them and stores
them.
"""

import time
from collections.abc import Collection, Sequence
from functools import partial

import msgspec
import structlog
from msgspec.structs import replace
from sqlmodel import Session, col, select

from forgebot.access.gate import thread_ref
from forgebot.config.settings import Policy
from forgebot.engine.jobs import JobKind, table_job
from forgebot.features.triggers import starting
from forgebot.forges.model import Account, Event, Repo, RepoEvent, Wording
from forgebot.gateway import GatewayPlugin
from forgebot.intake import triggers
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import AliasRow, FlagRow, IgnoredRow, MessageRow, ThreadRow
from forgebot.store.trigger_tables import TriggerRow

log = structlog.get_logger()

JOB = "trigger"
WAITS = {"assigned": 3, "review_requested": 0, "opened": 3, "ready": 3, "pushed": 20}
"""Seconds before an event is acted on, in which a mention, a request or a push may replace it."""
SAME_POLL_SECONDS = 5
# A forge's clock is known to the second, and its stamps are cut to one.
CLOCK_DOUBT_SECONDS = 2
_ASSIGNMENTS = ("assigned", "unassigned")
_REVIEW_ON = {
    "requested": ("review_requested",),
    "opened": ("opened", "ready"),
    "pushed": ("pushed",),
}


def wanted_types(policy: Policy) -> list[str]:
    """List the types of event that a repository's settings act on."""
    acts = _ASSIGNMENTS if policy.on_assignment else ()
    reviews = [act for word in policy.review_on for act in _REVIEW_ON[word]]
    return [*(f"issue.{act}" for act in acts), *(f"pull_request.{a}" for a in (*acts, *reviews))]


class Triggers(GatewayPlugin):
    """Turns an assignment into a task, and a reason for a review into `/review`."""

    def jobs(self) -> Sequence[JobKind]:
        start = None if self.gateway.dry_run else partial(starting.start, self.gateway)
        return [table_job(JOB, start, TriggerRow.key, TriggerRow.due_at)]

    async def event_types(self, forge: str, repo: Repo) -> Collection[str]:
        gateway = self.gateway
        return wanted_types(await gateway.db.read(lambda db: gateway.policy(db, forge, repo.id)))

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        gateway = self.gateway
        if not (isinstance(event, RepoEvent) and (actor := event.actor)):
            return
        gate, act = gateway.gates[forge], event.type.partition(".")[2]
        is_for_someone = act in (*_ASSIGNMENTS, "review_requested")
        if is_for_someone and event.assignee.lower() != (await gate.bot()).account.login.lower():
            return
        if event.type not in await self.event_types(forge, event.repo):
            return
        if await gateway.db.read(lambda db: _is_past(db, forge, event, polled)):
            return
        is_a_request = act in ("assigned", "review_requested")
        if refusal := await gate.user_refusal(actor):
            if is_a_request:
                await gateway.db.write(lambda tx: _ignore(tx, forge, event, actor, refusal))
            return
        by_stranger = not await gate.trusts(event.subject.author)
        if by_stranger and not is_for_someone:
            return
        if is_a_request and any([await each.claims(forge, event) for each in gateway.plugins]):
            return
        if gateway.dry_run:
            log.info("would run", thread=_ref(forge, event), author=actor.login)
            return
        kept = replace(event, text="")
        if act == "assigned" and event.wording is None:
            kept = replace(kept, wording=await self._wording(forge, event, by_stranger))
        await gateway.db.write(lambda tx: _store(tx, forge, kept, actor, by_stranger, polled))

    async def _wording(self, forge: str, event: RepoEvent, by_stranger: bool) -> Wording | None:
        """Read an assigned issue. Return None if a stranger may have edited it since."""
        adapter = self.gateway.forges[forge]
        # In this order, an edit between the two reads counts as one.
        topic = await adapter.topic(event.subject.place)
        if by_stranger and await adapter.watcher.may_be_edited(event.subject.place, event.at):
            return None
        return Wording(topic.subject.title, topic.body.text)

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        aliases = tx.exec(select(AliasRow).where(AliasRow.thread_id == thread.id)).all()
        rows = (r for a in aliases for r in triggers.rows_at(tx, thread.forge, inbox.place_of(a)))
        # The stop is among the new messages. What came after it stays, such as a new assignment.
        new = select(MessageRow.at).filter_by(thread_id=thread.id, state="new")
        stopped_at = max(tx.exec(new), default=0)
        waiting = [row for row in rows if row.due_at is not None and row.at < stopped_at]
        for row in waiting:
            row.due_at = None
        return bool(waiting)


def _ref(forge: str, event: RepoEvent) -> str:
    return thread_ref(forge, event.repo.name, event.subject.place.number)


def _is_past(db: Session, forge: str, event: RepoEvent, polled: bool) -> bool:
    """Tell whether an event was seen before, or a poll found it from before the upgrade."""
    key, floor = f"{forge}/{event.key}", db.get(FlagRow, triggers.floor_flag(forge))
    is_old = polled and floor and event.at < float(floor.value) - CLOCK_DOUBT_SECONDS
    return bool(is_old or db.get(TriggerRow, key) or db.get(IgnoredRow, key))


def _ignore(tx: Transaction, forge: str, event: RepoEvent, actor: Account, reason: str) -> None:
    """Record why a stranger's request started nothing, for the operator."""
    ref = _ref(forge, event)
    log.info("request ignored", thread=ref, author=actor.login, type=event.type, reason=reason)
    ignored = IgnoredRow(
        key=f"{forge}/{event.key}",
        at=time.time(),
        is_mention=True,
        forge=forge,
        repo_id=event.repo.id,
        ref=ref,
        url=event.subject.url,
        author=actor.login,
        reason=reason,
    )
    tx.merge(ignored)


def _store(
    tx: Transaction, forge: str, event: RepoEvent, actor: Account, by_stranger: bool, polled: bool
) -> None:
    key, place, now = f"{forge}/{event.key}", event.subject.place, time.time()
    if tx.get(TriggerRow, key):
        return
    act, earlier = event.type.partition(".")[2], triggers.rows_at(tx, forge, place)
    # Webhooks may come out of order, and a poll may find one that was lost.
    rivals = [row for row in earlier if row.act in (_ASSIGNMENTS if act in _ASSIGNMENTS else [act])]
    is_latest = all(row.happened_at <= event.at for row in rivals)
    for row in rivals if is_latest else ():
        row.due_at = None
    row = TriggerRow(
        key=key,
        forge=forge,
        repo_id=place.repo_id,
        kind=place.kind,
        number=place.number,
        act=act,
        happened_at=event.at,
        at=now,
        by_stranger=by_stranger,
        event=msgspec.json.encode(event),
    )
    tx.add(row)
    if is_latest and act == "unassigned":
        _stop_work(tx, row, event, actor, {each.message_id for each in rivals}, polled)
    elif is_latest:
        row.due_at = now + WAITS[act]
        tx.wake(f"{JOB}:{key}")


def _stop_work(
    tx: Transaction,
    row: TriggerRow,
    event: RepoEvent,
    actor: Account,
    assigned: Collection[str | None],
    polled: bool,
) -> None:
    """Stop the thread as `/stop` does."""
    if (alias := inbox.alias_of(tx, row.forge, event.subject.place)) is None:
        return
    is_open = col(MessageRow.state).in_(["new", "open"])
    work = tx.exec(select(MessageRow).where(MessageRow.thread_id == alias.thread_id, is_open))
    # A poll reports comments first, so one that has just come may be the later of the two.
    just_come = [m.id not in assigned and m.at > row.at - SAME_POLL_SECONDS for m in work]
    if polled and just_come and all(just_come):
        return
    place, url = event.subject.place, event.subject.url
    stop = Message(
        id=inbox.new_id(), author=actor, place=place, url=url, directive="stop", is_event=True
    )
    inbox.add_message(tx, alias.thread_id, row.key, stop, "/stop")
