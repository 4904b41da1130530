"""Sends a thread's reactions and comments: in order, retried, and never twice."""

import time
from typing import Any, cast

import msgspec
import structlog
from sqlmodel import Session, col, select, update

from forgebot.engine import backoff
from forgebot.errors import GONE, ForgeError, ForgeUnavailable
from forgebot.forges.http import brief_retries
from forgebot.forges.model import Place, RemarkKind
from forgebot.gateway import Gateway
from forgebot.runs import effects as fx
from forgebot.runs import wording
from forgebot.runs.ledger import Ledger
from forgebot.store.database import Transaction
from forgebot.store.tables import PostRow, ThreadRow

log = structlog.get_logger()

MARKER_START = "<!-- forgebot:"
PATIENCE_SECONDS = 7 * 86_400
"""How long a forge may be away before a post is given up."""
REFUSALS_TRIED = 8
"""A locked thread or an archived repository may be opened again. These span about an hour."""
SLOW_FORGE_SECONDS = 30
"""A post whose answer we never saw may still take effect, so it is looked for this long."""


def marker(key: str) -> str:
    return f"{MARKER_START}{key} -->"


def is_status(text: str) -> bool:
    return text.rstrip().rpartition("\n")[2].startswith(f"{MARKER_START}status:")


class Poster:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._db = gateway.db

    async def flush(self, thread_id: str) -> float | None:
        thread, posts = await self._db.read(lambda db: _owed(db, thread_id))
        if thread.forge not in self._gateway.forges:
            return None
        structlog.contextvars.bind_contextvars(thread=thread.ref)
        waits = []
        for post in posts:
            if (post.due_at or 0) <= time.time():
                try:
                    await self._send(thread, post)
                except ForgeError as error:
                    await self._postpone(thread, post, await self._cause(thread, post, error))
                else:
                    await self._settle(post)
            if post.due_at is not None:
                waits.append(post.due_at)
                # While the forge is away the rest keep their order. A refusal holds up nothing.
                if not post.refused:
                    break
        return min(waits, default=None)

    async def _send(self, thread: ThreadRow, post: PostRow) -> None:
        forge = self._gateway.forges[thread.forge]
        place = msgspec.json.decode(post.place, type=Place)
        if post.reacts_to:
            kind = cast(RemarkKind, post.reacts_to)
            await brief_retries()(forge.react, place, kind, post.remote_id or "")
            return
        text = self._gateway.mask(post.text)
        room = forge.max_comment_characters - 1000
        text = f"{wording.shortened(text, room, self._where(post))}\n\n{marker(post.key)}"
        if post.remote_id:
            try:
                await forge.edit(place, post.remote_id, text)
            except ForgeError as error:
                if error.status != 404:
                    raise
                post.remote_id = None  # Someone deleted it.
        if not post.remote_id:
            post.remote_id = await self._deliver(thread.forge, place, post, text)

    async def _deliver(self, forge_name: str, place: Place, post: PostRow, text: str) -> str:
        """An inline discussion may be deleted while its pull request still wants the answer."""
        try:
            return await brief_retries()(self._create, forge_name, place, post, text)
        except ForgeError as error:
            if not (place.line and error.status in GONE):
                raise
        place = place.conversation
        await self._update(post, place=msgspec.json.encode(place))
        return await self._deliver(forge_name, place, post, text)

    async def _create(self, forge_name: str, place: Place, post: PostRow, text: str) -> str:
        forge = self._gateway.forges[forge_name]
        if post.maybe_sent:
            bot = await self._gateway.gates[forge_name].bot()
            if found := await forge.find_post(place, marker(post.key), bot.account):
                if is_status(text):
                    await forge.edit(place, found, text)
                return found
        if post.unanswered_since and abs(time.time() - post.unanswered_since) < SLOW_FORGE_SECONDS:
            raise ForgeUnavailable("an earlier try may still take effect", retry_after=2)
        await self._update(post, maybe_sent=True, unanswered_since=time.time())
        try:
            return await forge.post(place, text)
        except ForgeError as error:
            in_doubt = isinstance(error, ForgeUnavailable) and error.may_act_later
            await self._update(post, unanswered_since=time.time() if in_doubt else None)
            raise

    async def _cause(self, thread: ThreadRow, post: PostRow, error: ForgeError) -> ForgeError:
        """Some forges answer a post to a deleted issue with a server error."""
        if error.status == 500:
            try:
                place = msgspec.json.decode(post.place, type=Place)
                await self._gateway.forges[thread.forge].subject(place)
            except ForgeError as other:
                return other if other.status in GONE else error
        return error

    def _where(self, post: PostRow) -> str:
        if public_url := self._gateway.settings.server.public_url:
            return f"[the run's page]({public_url}/runs/{post.run_id})"
        return f"the run's history, which the operator sees with `forgebot why {post.run_id}`"

    async def _settle(self, post: PostRow) -> None:
        def settle(tx: Transaction) -> None:
            row = tx.get_one(PostRow, post.id)
            row.remote_id, row.tries, row.error, row.refused = post.remote_id, 0, "", False
            row.unanswered_since = None
            # A status may have changed meanwhile, and the change has woken us again.
            if row.text == post.text:
                row.due_at = None

        await self._db.write(settle)
        post.due_at = None

    async def _postpone(self, thread: ThreadRow, post: PostRow, error: ForgeError) -> None:
        now, tries = time.time(), post.tries + 1
        due_at: float | None
        if isinstance(error, ForgeUnavailable):
            due_at = now + max(error.retry_after, backoff(tries, 1, 120))
            give_up = now - post.owed_since > PATIENCE_SECONDS
        else:
            due_at = now + backoff(tries, 30, 1800)
            give_up = tries >= REFUSALS_TRIED or bool(post.reacts_to) or error.status in GONE
        reason = self._gateway.mask(str(error))
        log.warning("gave up a post" if give_up else "post delayed", post=post.key, error=reason)
        if not post.reacts_to and (give_up or reason != post.error):
            lead = "A comment could not be posted" if give_up else "A comment is delayed"
            note = fx.Note(post.run_id, "post", f"{lead}: {reason}")
            await self._db.write(lambda tx: Ledger(tx, thread, now).enter(note))
        refused = not isinstance(error, ForgeUnavailable)
        await self._update(
            post, due_at=None if give_up else due_at, tries=tries, error=reason, refused=refused
        )

    async def _update(self, post: PostRow, **values: Any) -> None:
        change = update(PostRow).where(col(PostRow.id) == post.id).values(**values)
        await self._db.write(lambda tx: tx.exec(change))
        post.sqlmodel_update(values)


def _owed(db: Session, thread_id: str) -> tuple[ThreadRow, list[PostRow]]:
    owed = select(PostRow).where(PostRow.thread_id == thread_id, col(PostRow.due_at).is_not(None))
    # Reactions have no position, so they come first: they are the quickest sign of life.
    posts = list(db.exec(owed.order_by(col(PostRow.position), col(PostRow.id))))
    return db.get_one(ThreadRow, thread_id), posts
