"""Queues a thread's comments and reactions in the database. `posting` sends them."""

import msgspec
from sqlalchemy import bindparam
from sqlmodel import col, func, select

from forgebot.model import effects as fx
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import PostRow

_LAST_OWED = select(func.max(PostRow.position)).where(
    PostRow.thread_id == bindparam("thread_id"), col(PostRow.due_at).is_not(None)
)


def queue_comment(tx: Transaction, thread_id: str, say: fx.Say, now: float) -> None:
    """Queue a comment, or an edit if its key already has one with another text."""
    if not say.place.exists:
        return
    post = row_with(tx, PostRow, key=say.key)
    if post is None:
        place = msgspec.json.encode(say.place)
        post = PostRow(key=say.key, thread_id=thread_id, run_id=say.run_id, place=place)
    elif post.text == say.text:
        return
    post.position = (tx.exec(_LAST_OWED, params={"thread_id": thread_id}).one() or 0) + 1
    post.text = say.text
    _queue(tx, post, now, say.delay)


def queue_reaction(tx: Transaction, thread_id: str, react: fx.React, now: float) -> None:
    key = f"reaction:{react.message_id}"
    if row_with(tx, PostRow, key=key) is None:
        post = PostRow(key=key, thread_id=thread_id, place=msgspec.json.encode(react.place))
        post.reacts_to, post.remote_id = react.remark
        _queue(tx, post, now)


def _queue(tx: Transaction, post: PostRow, now: float, delay: float = 0) -> None:
    # One that is waiting out a failure keeps waiting, with its new text.
    if post.due_at is None:
        post.due_at = now + delay if delay else 0
        post.owed_since, post.tries = now, 0
    elif not (delay or post.tries):
        post.due_at = 0
    tx.add(post)
    tx.wake(f"posts:{post.thread_id}")
