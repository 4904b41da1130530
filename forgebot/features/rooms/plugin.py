"""The plugin that connects rooms to runs, questions, pushes and the forge."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from sqlmodel import Session, select
from starlette.routing import BaseRoute

from forgebot.engine.jobs import JobKind, due_rows
from forgebot.errors import GONE, skip_on_status
from forgebot.features.rooms import (
    api,
    approvals,
    claims,
    guide,
    membership,
    oversight,
    pages,
    pushes,
)
from forgebot.features.rooms.member_routes import MemberRoutes
from forgebot.features.rooms.room import Room, RoomReader, any_exist, of_repo
from forgebot.features.rooms.tables import MemberRow, RoomMessageRow, RoomRow
from forgebot.forges.model import Event, StateChanged
from forgebot.gateway import GatewayPlugin
from forgebot.model import effects as fx
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.proxy.incoming_push import IncomingPush, PushChecker
from forgebot.reports.sight import Sight
from forgebot.runs import inbox
from forgebot.services.questions.askers import QuestionListener
from forgebot.services.questions.cards import Stakes, StakesSource
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with, rows_with
from forgebot.store.tables import ThreadRow
from forgebot.web.extension import PageExtension, Tab


class Rooms(GatewayPlugin, PushChecker, QuestionListener, PageExtension, StakesSource):
    """Makes runs members of their repository's room, and holds their pushes to its claims."""

    templates = __package__
    tab = Tab(50, "Rooms", "/rooms")

    @cached_property
    def _member_routes(self) -> MemberRoutes:
        return MemberRoutes(self.gateway)

    def jobs(self) -> Sequence[JobKind]:
        return [JobKind("room", self._expire_claims, due=due_rows(RoomRow.id, RoomRow.due_at))]

    async def _expire_claims(self, room_id: str) -> float | None:
        """Expire a room's claims, and return when the next one ends."""

        def expire(tx: Transaction) -> RoomRow:
            claims.expire(room := Room(self.gateway, tx, room_id))
            return room.row

        return (await self.gateway.db.write(expire)).due_at

    def shows_tab(self, db: Session) -> bool:
        return any_exist(db)

    def shows_tab_within(self, db: Session, sight: Sight) -> bool:
        return db.exec(oversight.seen(sight).limit(1)).first() is not None

    def repos_in_use(self, db: Session, forge: str) -> Iterable[str]:
        return filter(None, db.exec(select(RoomRow.repo_id).filter_by(forge=forge).distinct()))

    def routes(self) -> Sequence[BaseRoute]:
        return [*self._member_routes.public(), *api.routes(), *pages.routes()]

    def internal_routes(self) -> Sequence[BaseRoute]:
        return self._member_routes.internal()

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[fx.Effect]) -> None:
        for effect in effects:
            if isinstance(effect, fx.RecordRun) and effect.ended:
                membership.run_ended(self.gateway, tx, effect.run)
            elif isinstance(effect, fx.RecordRun) and effect.run.session:
                membership.attend(self.gateway, tx, thread, effect.run)

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        if me := membership.of_run(db, thread.run):
            reader = RoomReader(self.gateway, db, db.get_one(RoomRow, me.room_id))
            yield from guide.for_a_run(me.name, reader.needs_approval, reader.row.status)

    def tool_servers(self, db: Session, thread: ThreadRow) -> Iterable[str]:
        return ["room"] if membership.of_run(db, thread.run) else []

    async def check_push(self, push: IncomingPush) -> str | None:
        return await pushes.objection(push)

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> None:
        if inbox.will_reset(thread, message):
            # A decision would bring back the conversation that is to be forgotten.
            for me in rows_with(tx, MemberRow, thread_id=thread.id):
                room = Room(self.gateway, tx, me.room_id)
                approvals.withdraw(room, me, "The thread was reset.", message.author.login)

    def stakes(self, db: Session, question: QuestionRow) -> Stakes | None:
        if not question.asker.startswith(approvals.ASKER_PREFIX):
            return None
        room = db.get(RoomRow, question.asker.split(":")[1])
        subject, page = (f"Room {room.name}", f"/rooms/{room.id}") if room else ("", "")
        return Stakes(subject=subject, page=page, needs_remark=["Edit"])

    def answered(self, tx: Transaction, question: QuestionRow) -> None:
        if question.asker.startswith(approvals.ASKER_PREFIX):
            _, room_id, approval_id = question.asker.split(":")
            approvals.decide(Room(self.gateway, tx, room_id), approval_id, question)

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        """Tell the room that a run's pull request was merged or closed."""
        subject, gateway = event.subject, self.gateway
        if not isinstance(event, StateChanged) or subject.place.kind != "pull" or subject.is_open:
            return

        def look(db: Session) -> tuple[MemberRow, str, str] | None:
            room = of_repo(db, forge, event.repo.id)
            alias = inbox.alias_of(db, forge, subject.place) if room else None
            if not (room and alias):
                return None
            me = row_with(db, MemberRow, room_id=room.id, thread_id=alias.thread_id)
            key = f"{room.id}/pull/{alias.number}/{alias.closed_at}"
            return (
                (me, alias.ref, key) if me and not row_with(db, RoomMessageRow, key=key) else None
            )

        if not (found := await gateway.db.read(look)):
            return
        me, ref, key = found
        merged = None
        with skip_on_status(*GONE):
            merged = (await gateway.forges[forge].code.pull(subject.place)).merged_as

        def tell(tx: Transaction) -> None:
            room = Room(gateway, tx, me.room_id)
            if look(tx):
                author = room.member(me.id)
                how = "was merged" if merged else "was closed without being merged"
                text = f"The pull request {ref} of {author.name} {how}."
                room.tell(text, to=[author] if author.status == "here" else [], key=key)

        await gateway.db.write(tell)
