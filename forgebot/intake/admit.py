"""Turns a forge's event into a message, or records why it does not."""

import asyncio
import re
import time
from typing import get_args

import structlog
from sqlmodel import Session

from forgebot.access import basis
from forgebot.access.gate import known_bot, thread_ref
from forgebot.forges import model
from forgebot.gateway import Gateway
from forgebot.intake import last_stop, positions, reading, screening
from forgebot.intake.reading import Ask
from forgebot.model.grant import OWN_NAMESPACE
from forgebot.model.inputs import Message, Position
from forgebot.runs import inbox
from forgebot.runs.posting import MARKER_START
from forgebot.store import flags
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import AliasRow, IgnoredRow, MessageRow, ThreadRow

log = structlog.get_logger()

PARSED_ON_THE_LOOP = 2000
_OWN_BRANCH = re.compile(rf"{OWN_NAMESPACE}([0-9]{{1,9}})(?:-.*)?")


async def admit(
    gateway: Gateway, forge: str, event: model.Event, *, polled: bool, is_late: bool = False
) -> None:
    """Store the message that an event holds, if any, and pass the event to the plugins.

    It is safe to repeat. `is_late` says that the event has waited, so that it may be out of date.
    """
    if isinstance(event, model.Written):
        await _Admission(gateway, forge, event, polled, is_late).run()
    elif isinstance(event, model.RepoEvent):
        if event.actor and event.actor.id == (await gateway.gates[forge].bot()).account.id:
            return
    elif await gateway.db.read(lambda db: inbox.alias_of(db, forge, event.subject.place)):
        await gateway.db.write(lambda tx: _refresh(tx, forge, event.subject))
    for plugin in gateway.plugins:
        await plugin.on_forge_event(forge, event, polled=polled)


def _refresh(tx: Transaction, forge: str, subject: model.Subject) -> None:
    """Copy an issue's or pull request's title, URL and open state to its thread."""
    if alias := inbox.alias_of(tx, forge, subject.place):
        alias.closed_at = None if subject.is_open else alias.closed_at or time.time()
        thread = tx.get_one(ThreadRow, alias.thread_id)
        if inbox.place_of(thread) == subject.place:
            thread.title, thread.url = subject.title, subject.url


class _Admission:
    """Checks one comment's author, repository and mention, and stores it as a message or as
    ignored.
    """

    def __init__(
        self, gateway: Gateway, forge: str, event: model.Written, polled: bool, is_late: bool
    ) -> None:
        self._gateway, self._forge, self._event, self._polled = gateway, forge, event, polled
        self._gate, self._is_late = gateway.gates[forge], is_late
        self._key = f"{forge}/{event.key}"
        self._ref = thread_ref(forge, event.repo.name, event.subject.place.number)
        self._position: Position | None = None

    async def run(self) -> None:
        event, gate, db = self._event, self._gate, self._gateway.db
        bot = await gate.bot()
        if event.remark.author.id == bot.account.id:
            return
        refusal = await gate.repo_refusal(event.repo)
        if not refusal and await self._is_aside():
            if not event.edit:
                await db.write(self._set_aside)
            return
        refusal = refusal or await gate.user_refusal(event.remark.author)
        if not refusal and reading.size(event) > reading.LONGEST_TEXT:
            refusal = f"the text is longer than {reading.LONGEST_TEXT:,} characters"
        if refusal:
            if reading.may_mention(event, bot):
                await db.write(lambda tx: self._ignore(tx, refusal, is_mention=True))
            return
        # Polls mostly find what is known, and a writer's turn is shared by all gateways.
        if self._polled and await db.read(lambda db: _is_taken(self._earlier(db))):
            return
        if reading.size(event) <= PARSED_ON_THE_LOOP and not event.edit:
            ask = reading.understand(event, bot)
        else:
            ask = await asyncio.to_thread(reading.understand, event, bot)
        if event.edit and (ask.mentioned_before or not ask.mention):
            return
        head = event.subject.head
        if head is None and event.subject.place.kind == "pull" and (ask.mention or ask.may_steer):
            head = (await self._gateway.forges[self._forge].subject(event.subject.place)).head
        # A stop does not wait for the forge.
        may_answer = ask.mention.directive != "stop" if ask.mention else ask.may_steer

        def store_unless_watched(tx: Transaction) -> dict[str, model.Place]:
            posts = positions.watched(self._gateway, tx, self._forge, event) if may_answer else {}
            if not posts:
                self._store(tx, ask, bot, head)
            return posts

        if posts := await db.write(store_unless_watched):
            self._position = await positions.locate(
                self._gateway, self._forge, event, bot.account, posts
            )
            await db.write(lambda tx: self._store(tx, ask, bot, head))

    async def _is_aside(self) -> bool:
        """Tell whether the text is for nobody but people, where a closer look costs a request."""
        subject, remark = self._event.subject, self._event.remark
        lacks_head = subject.place.kind == "pull" and subject.head is None
        is_named = self._gate.is_named(remark.author)
        if not (lacks_head if is_named else self._gate.may_allow(remark.author)):
            return False
        texts = [part.text for part in (remark, *remark.notes)]
        return await screening.is_aside(
            self._gateway, self._forge, subject.place, subject.author.id, texts
        )

    def _set_aside(self, tx: Transaction) -> None:
        if not (tx.get(IgnoredRow, self._key) or self._earlier(tx)):
            self._ignore(tx, "", is_mention=False)

    def _is_old_reset(self, db: Session, ask: Ask) -> bool:
        """Tell whether this is a `/reset` from before a restore, which may have been obeyed."""
        is_reset = ask.mention is not None and ask.mention.directive == "reset"
        is_found_late = self._polled or self._is_late
        return is_reset and is_found_late and self._event.remark.created_at < flags.restored_at(db)

    def _earlier(self, db: Session) -> MessageRow | None:
        return row_with(db, MessageRow, key=self._key)

    def _store(self, tx: Transaction, ask: Ask, bot: model.Bot, head: model.Head | None) -> None:
        event = self._event
        earlier = self._earlier(tx)
        passed_over = tx.get(IgnoredRow, self._key)
        if _is_taken(earlier):
            return
        if passed_over and (not ask.mention or (self._polled and passed_over.is_mention)):
            return
        edit = event.edit
        if ask.mention and (earlier or (passed_over and not passed_over.is_mention)):
            # It had no mention before, so it was edited, whatever the forge's timestamps say.
            edit = edit or model.Edit()
        if edit and edit.editor and edit.editor.id != event.remark.author.id:
            reason = f"the mention was added by {edit.editor.login}, who is not the author"
            self._ignore(tx, reason, is_mention=True)
            return
        if self._is_old_reset(tx, ask):
            self._ignore(tx, "the /reset was written before a backup was restored", is_mention=True)
            return
        alias = inbox.alias_of(tx, self._forge, event.subject.place) or self._adopt(tx, bot, head)
        if not ask.mention and not (alias and ask.may_steer):
            hinted = reading.may_mention(event, bot)
            reason = "the mention is quoted, in code or a link, or of another name"
            self._ignore(tx, reason if hinted else "", is_mention=False)
        elif self._gateway.dry_run:
            log.info("would run", thread=self._ref, author=event.remark.author.login)
        else:
            alias = alias or inbox.open_thread(tx, self._forge, event.repo, event.subject)
            _refresh(tx, self._forge, event.subject)
            self._accept(tx, alias, ask, head, edit)

    def _accept(
        self,
        tx: Transaction,
        alias: AliasRow,
        ask: Ask,
        head: model.Head | None,
        edit: model.Edit | None,
    ) -> None:
        remark, unproven = self._event.remark, bool(edit and not edit.editor)
        is_stop = ask.mention is not None and "stop" in (ask.mention.directive, ask.gist)
        if is_stop and not edit:
            last_stop.record(tx, alias.thread_id, remark)
        # When an edit was made is not known.
        overtaken = not (is_stop or edit) and last_stop.has_overtaken(tx, alias.thread_id, remark)
        last_line = remark.text.rstrip().rpartition("\n")[2]
        automated = self._gate.is_automated(remark.author) or last_line.startswith(MARKER_START)
        message = Message(
            id=inbox.new_id(),
            author=remark.author,
            origin="program" if automated else "person",
            place=ask.place,
            url=ask.remark.url,
            remark=None if unproven else (ask.remark.kind, ask.remark.id),
            addressed=ask.mention is not None,
            agent=ask.reading.options.agent,
            tuning=ask.reading.options.tuning,
            option_mistake=ask.reading.options.mistake,
            stray_option=ask.reading.options.stray,
            directive=ask.mention.directive if ask.mention else None,
            words_follow=ask.reading.words_follow,
            shares_line=ask.reading.shares_line,
            gist=ask.gist,
            head=head,
            issue_branch=self._event.subject.issue_branch,
            is_open=self._event.subject.is_open,
            unproven=unproven,
            overtaken=overtaken,
            bases=(basis.of_remark(ask.place, remark),),
            has_waited=self._is_late,
            position=self._position,
        )
        key = f"{self._key}/unproven" if unproven else self._key
        if inbox.add_message(tx, alias.thread_id, key, message, ask.text):
            log.info("message stored", thread=self._ref, author=remark.author.login, key=key)
            if not unproven and (passed_over := tx.get(IgnoredRow, self._key)):
                tx.delete(passed_over)

    def _adopt(self, tx: Transaction, bot: model.Bot, head: model.Head | None) -> AliasRow | None:
        """Tie a pull request of the bot's own to its thread, going by the name of its branch.

        The gateway may have died between opening the pull request and recording that.
        """
        subject, repo = self._event.subject, self._event.repo
        if not head or subject.author.id != bot.account.id or head.repo_id != repo.id:
            return None
        found = _OWN_BRANCH.fullmatch(head.branch or "")
        home = _numbered(tx, self._forge, repo.id, int(found[1])) if found else None
        return home and inbox.join_thread(
            tx, home.thread_id, self._forge, repo.name, subject.place, opened_by_bot=True
        )

    def _excerpt(self, db: Session) -> str:
        """Quote the words around the bot's handle, masked before they are cut."""
        remark, bot = self._event.remark, known_bot(db, self._forge)
        whole = "\n".join(part.text for part in (remark, *remark.notes))[: reading.LONGEST_TEXT]
        return reading.excerpt(self._gateway.for_forge(whole), bot.handle if bot else "")

    def _ignore(self, tx: Transaction, reason: str, *, is_mention: bool) -> None:
        """Record that the text started nothing, so that a poll does not take it for new.

        With a reason, the operator is shown it too.
        """
        remark = self._event.remark
        before = tx.get(IgnoredRow, self._key)
        if reason and (before is None or before.reason != reason):
            log.info("mention ignored", thread=self._ref, author=remark.author.login, reason=reason)
        tx.merge(
            IgnoredRow(
                key=self._key,
                at=time.time(),
                is_mention=is_mention,
                forge=self._forge,
                repo_id=self._event.repo.id,
                ref=self._ref,
                url=remark.url,
                author=remark.author.login,
                reason=reason,
                excerpt=self._excerpt(tx) if reason else "",
            )
        )


def _is_taken(row: MessageRow | None) -> bool:
    """Tell whether a stored message is final, so that no edit of its comment can replace it."""
    return row is not None and (row.addressed or row.state not in ("new", "ignored"))


def _numbered(db: Session, forge: str, repo_id: str, number: int) -> AliasRow | None:
    places = (
        model.Place(repo_id=repo_id, kind=kind, number=number)
        for kind in get_args(model.SubjectKind)
    )
    return next(filter(None, (inbox.alias_of(db, forge, place) for place in places)), None)
