"""Obeys a `/stop` whose own turn to be read is slow in coming.

The comment is still read in its turn, which gives it its reaction and its reply.
"""

import asyncio
from contextlib import suppress

from sqlmodel import col, select

from forgebot.access.gate import known_bot
from forgebot.errors import ForgeError
from forgebot.forges.glance import Glance, Said
from forgebot.forges.model import Account, Place
from forgebot.gateway import Gateway
from forgebot.intake import last_stop, mentions, reading
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow

PATIENCE_SECONDS = 0.5
_KEY_START = "early stop/"


def may_be_stop(glance: Glance) -> bool:
    """Tell cheaply whether a webhook may bring a new `/stop`."""
    said = glance.said
    return bool(said and said.url and not said.is_edit and "/stop" in said.text.lower())


async def obey(gateway: Gateway, forge: str, glance: Glance) -> bool:
    """Stop the thread if this is an allowed user's unread `/stop`. Say whether it is a stop."""
    said, bot = glance.said, await gateway.db.read(lambda db: known_bot(db, forge))
    if not (said and bot and said.author.id != bot.account.id):
        return False
    with suppress(ForgeError):  # A team cannot be read, so it is left to its turn.
        if await gateway.gates[forge].user_refusal(said.author):
            return False
        text = said.text[: reading.LONGEST_TEXT]
        found = await asyncio.to_thread(mentions.read, text, reading.spellings(bot))
        if found.mention and found.mention.directive == "stop":
            await gateway.db.write(lambda tx: _stop(tx, forge, glance.place, said))
            return True
    return False


def _stop(tx: Transaction, forge: str, place: Place, said: Said) -> None:
    if (alias := inbox.alias_of(tx, forge, place)) is None:
        return
    # A poll finds it again later, and must not stop what has been asked for since.
    same = select(MessageRow.id).filter_by(thread_id=alias.thread_id, url=said.url)
    if tx.exec(same.where(~col(MessageRow.key).startswith(_KEY_START))).first():
        return
    if said.written_at is not None:
        last = last_stop.written(tx, alias.thread_id)
        if last and last.at >= said.written_at:
            return
    author = Account(f"operator:{said.author.login}", said.author.login)
    message = Message(
        id=inbox.new_id(), author=author, origin="operator", url=said.url, directive="stop"
    )
    inbox.add_message(tx, alias.thread_id, f"{_KEY_START}{message.id}", message, "/stop")
