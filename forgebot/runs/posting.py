"""Sends a thread's reactions and comments: in order, retried, and never twice."""

import asyncio
import time
from typing import Any, cast

import msgspec
import structlog
from sqlmodel import Session, col, select, update

from forgebot.engine.turns import Turns
from forgebot.errors import GONE, ForgeError, ForgeUnavailable
from forgebot.forges.base import Forge
from forgebot.forges.http import brief_retries
from forgebot.forges.model import Place, RemarkKind
from forgebot.gateway import Gateway
from forgebot.model import effects as fx
from forgebot.model import markdown
from forgebot.retry import RetryPolicy
from forgebot.runs import deleted
from forgebot.runs.effect_writer import EffectWriter
from forgebot.spans import DAY
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.tables import PostRow, ThreadRow

log = structlog.get_logger()

MARKER_START = "<!-- forgebot:"
OUTAGE_RETRIES = RetryPolicy(1, 120, max_age=7 * DAY)
REFUSAL_RETRIES = RetryPolicy(30, 1800, max_tries=8)
"""About an hour, in which a locked thread or an archived repository may be opened again."""
THREADS_OF_A_REPO = 8
SLOW_FORGE_SECONDS = 30
"""How long a request that got no answer may still take effect.

A post is looked for this long before it is sent again. An edit may land on top of a later one,
which is therefore repeated after this long.
"""


def pause_after(error: ForgeUnavailable) -> float:
    """Return the least time to wait before a request that changes something is sent again."""
    return SLOW_FORGE_SECONDS if error.may_act_later else error.retry_after


def marker(key: str) -> str:
    """Return the hidden last line by which a comment of ours can be found again."""
    return f"{MARKER_START}{key} -->"


def is_marked(text: str, *kinds: str) -> bool:
    """Tell whether a comment ends in the marker of one of these kinds of post."""
    starts = tuple(f"{MARKER_START}{kind}:" for kind in kinds)
    return text.rstrip().rpartition("\n")[2].startswith(starts)


def is_status(text: str) -> bool:
    return is_marked(text, "status")


class Poster:
    """Sends queued posts to the forges, and records how each try went."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._db = gateway.db
        self._turns = Turns(each=THREADS_OF_A_REPO, in_all=128)

    async def flush(self, thread_id: str) -> float | None:
        """Send a thread's due posts in order, and return when the next is due."""
        thread, posts = await self._db.read(lambda db: _unsent(db, thread_id))
        if thread.forge not in self._gateway.forges:
            return None
        structlog.contextvars.bind_contextvars(thread=thread.ref)
        async with self._turns.take((thread.forge, thread.repo_id)):
            with self._gateway.stalls.of(thread.forge, thread.repo_id):
                return await self._send_due(thread, posts)

    async def _send_due(self, thread: ThreadRow, posts: list[PostRow]) -> float | None:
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
                if not (post.refused or _is_repeat(post)):
                    break
        return min(waits, default=None)

    async def _send(self, thread: ThreadRow, post: PostRow) -> None:
        forge = self._gateway.forges[thread.forge]
        place = msgspec.json.decode(post.place, type=Place)
        if post.reacts_to:
            kind = cast(RemarkKind, post.reacts_to)
            await brief_retries()(forge.react, place, kind, post.remote_id or "")
            return
        text = self._gateway.for_forge(post.text)
        room = forge.max_comment_characters - 1000
        text = await asyncio.to_thread(markdown.shortened, text, room, self._where(post))
        text = f"{text}\n\n{marker(post.key)}"
        if post.remote_id:
            try:
                await self._edit(forge, place, post, post.remote_id, text)
            except ForgeError as error:
                if error.status != 404:
                    raise
                post.remote_id = None  # Someone deleted it.
        if not post.remote_id:
            post.remote_id = await self._deliver(thread.forge, place, post, text)

    async def _edit(
        self, forge: Forge, place: Place, post: PostRow, remote_id: str, text: str
    ) -> None:
        earlier = post.unanswered_since if _may_yet_land(post) else None
        await self._update(post, unanswered_since=time.time())
        try:
            await forge.edit(place, remote_id, text)
        except ForgeError as error:
            await self._update(post, unanswered_since=time.time() if _in_doubt(error) else earlier)
            raise
        post.unanswered_since = earlier

    async def _deliver(self, forge_name: str, place: Place, post: PostRow, text: str) -> str:
        """Create a comment, on the pull request itself if its inline discussion is gone."""
        try:
            return await brief_retries()(self._create, forge_name, place, post, text)
        except ForgeError as error:
            if not (place.line and error.status in GONE):
                raise
        place = place.conversation
        await self._update(post, place=msgspec.json.encode(place))
        return await self._deliver(forge_name, place, post, text)

    async def _create(self, forge_name: str, place: Place, post: PostRow, text: str) -> str:
        """Create a comment and return its id, unless an earlier try turns out to have done so."""
        forge = self._gateway.forges[forge_name]
        if post.maybe_sent:
            bot = await self._gateway.gates[forge_name].bot()
            if found := await forge.find_post(place, marker(post.key), bot.account):
                if found != post.remote_id:
                    await self._update(post, remote_id=found, unanswered_since=None)
                if is_status(text):
                    await self._edit(forge, place, post, found, text)
                return found
        if _may_yet_land(post):
            raise ForgeUnavailable("an earlier try may still take effect", retry_after=2)
        await self._begin_try(post)
        try:
            remote_id = await forge.post(place, text)
        except ForgeError as error:
            await self._update(post, unanswered_since=time.time() if _in_doubt(error) else None)
            raise
        post.unanswered_since = None
        return remote_id

    async def _begin_try(self, post: PostRow) -> None:
        """Record that a post is being sent. Raises if another gateway has taken it over."""
        now = time.time()

        def begin(tx: Transaction) -> None:
            row = tx.get_one(PostRow, post.id)
            is_as_read = (row.maybe_sent, row.unanswered_since) == (
                post.maybe_sent,
                post.unanswered_since,
            )
            if row.due_at is None or not is_as_read:
                raise StoreUnavailable(f"the post {post.key} changed while it was being sent")
            row.maybe_sent, row.unanswered_since = True, now

        await self._db.write(begin)
        post.maybe_sent, post.unanswered_since = True, now

    async def _cause(self, thread: ThreadRow, post: PostRow, error: ForgeError) -> ForgeError:
        """Find an error's real cause. Some forges answer a post to a deleted issue with a 500."""
        if error.status == 500:
            try:
                place = msgspec.json.decode(post.place, type=Place)
                await self._gateway.forges[thread.forge].subject(place)
            except ForgeError as other:
                return other if other.status in GONE else error
        return error

    def _where(self, post: PostRow) -> str:
        """Say where the whole of a shortened comment can be read, if a run's history has it."""
        if not (post.run_id and post.key.startswith(("answer:", "reply:"))):
            return ""
        if public_url := self._gateway.settings.server.public_url:
            return f"[the run's page]({public_url}/runs/{post.run_id})"
        return f"the run's history, which the operator sees with `forgebot why {post.run_id}`"

    async def _settle(self, post: PostRow) -> None:
        """Record that a post was sent."""
        repeat_at = post.unanswered_since and post.unanswered_since + SLOW_FORGE_SECONDS

        def settle(tx: Transaction) -> None:
            row = tx.get_one(PostRow, post.id)
            row.remote_id, row.tries, row.error, row.refused = post.remote_id, 0, "", False
            row.unanswered_since = post.unanswered_since
            # A status may have changed meanwhile, and the change has woken us again.
            if row.text == post.text:
                row.due_at = repeat_at

        await self._db.write(settle)
        post.due_at, post.tries = repeat_at, 0

    async def _postpone(self, thread: ThreadRow, post: PostRow, error: ForgeError) -> None:
        now, refused = time.time(), not isinstance(error, ForgeUnavailable)
        # The tries of an outage must not use up those for a refusal.
        tries = post.tries + 1 if refused == post.refused else 1
        due_at = None
        if isinstance(error, ForgeUnavailable):
            age = now - post.owed_since
            due_at = OUTAGE_RETRIES.next_try(now, tries, age=age, retry_after=error.retry_after)
        elif not (post.reacts_to or error.status in GONE):
            due_at = REFUSAL_RETRIES.next_try(now, tries)
        give_up = due_at is None
        reason = self._gateway.mask(str(error))
        log.warning("gave up a post" if give_up else "post delayed", post=post.key, error=reason)
        if not post.reacts_to and (give_up or reason != post.error):
            lead = "A comment could not be posted" if give_up else "A comment is delayed"
            note = fx.Note(post.run_id, "post", f"{lead}: {reason}")
            await self._db.write(lambda tx: EffectWriter(tx, thread, now).apply(note))
        await self._update(post, due_at=due_at, tries=tries, error=reason, refused=refused)
        if error.status in GONE and not post.reacts_to:
            await deleted.stop_if_deleted(self._gateway, thread.id)

    async def _update(self, post: PostRow, **values: Any) -> None:
        change = update(PostRow).where(col(PostRow.id) == post.id).values(**values)
        await self._db.write(lambda tx: tx.exec(change))
        post.sqlmodel_update(values)


def _in_doubt(error: ForgeError) -> bool:
    return isinstance(error, ForgeUnavailable) and error.may_act_later


def _may_yet_land(post: PostRow) -> bool:
    since = post.unanswered_since
    return since is not None and abs(time.time() - since) < SLOW_FORGE_SECONDS


def _is_repeat(post: PostRow) -> bool:
    """Tell whether a post was sent, and is due only in case an older edit lands on top of it."""
    return bool(post.remote_id and post.unanswered_since and not post.tries)


def _unsent(db: Session, thread_id: str) -> tuple[ThreadRow, list[PostRow]]:
    owed = select(PostRow).where(PostRow.thread_id == thread_id, col(PostRow.due_at).is_not(None))
    # Reactions have no position, so they come first: they are the quickest sign of life.
    posts = list(db.exec(owed.order_by(col(PostRow.position), col(PostRow.id))))
    return db.get_one(ThreadRow, thread_id), posts
