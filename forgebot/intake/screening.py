"""Finds the texts that cannot matter, so that the forge is asked nothing about them."""

import asyncio
import re
from collections.abc import Sequence

from forgebot.access.gate import Gate
from forgebot.forges.glance import Glance, Said
from forgebot.forges.model import Bot, Place
from forgebot.forges.watcher import type_of
from forgebot.gateway import Gateway
from forgebot.intake import mentions, reading, repo_events
from forgebot.runs import inbox
from forgebot.runs.posting import is_status

_AT_SIGN = re.compile("[@＠]|&#|&commat;")


def names_bot(text: str, bot: Bot | None) -> bool:
    """Tell whether the bot's handle is in a text. While that is unknown, any text may have it."""
    return bot is None or mentions.may_mention(text, reading.spellings(bot))


def is_noise(gate: Gate, said: Said) -> bool:
    """Tell, without any I/O, whether this is the bot's status or a stranger's plain comment."""
    if (bot := gate.last_bot) and said.author.id == bot.account.id:
        return is_status(said.text)
    return not (gate.may_allow(said.author) or names_bot(said.text, bot))


async def is_aside(
    gateway: Gateway, forge: str, place: Place, opener_id: str, texts: Sequence[str]
) -> bool:
    """Tell whether these texts mention no bot, in a place where it has nothing to do."""
    bot = await gateway.gates[forge].bot()
    if opener_id == bot.account.id or any(names_bot(text, bot) for text in texts):
        return False
    if await gateway.db.read(lambda db: inbox.alias_of(db, forge, place)):
        return False
    # Markdown can spell a handle in ways that only the parser sees through.
    for text in filter(_AT_SIGN.search, texts):
        parsed = text[: reading.LONGEST_TEXT]
        if (await asyncio.to_thread(mentions.read, parsed, reading.spellings(bot))).mention:
            return False
    return True


async def _may_change_matter(gateway: Gateway, forge: str, glance: Glance) -> bool:
    """Tell whether an opening or a close may concern a thread or a plugin."""
    gate, place = gateway.gates[forge], glance.place
    if opener := glance.opened_by:
        # An allowed user's text is recorded as having no mention, in case an edit adds one.
        if gate.may_allow(opener) or not (repo := gate.last_admitted(place.repo_id)):
            return True
        if type_of(place.kind, "opened") in await repo_events.wanted_in(gateway, forge, repo):
            return True
    elif not glance.only_moves:
        return True
    return await gateway.db.read(lambda db: inbox.alias_of(db, forge, place)) is not None


async def is_worth_reading(gateway: Gateway, forge: str, glance: Glance) -> bool:
    """Decide whether a webhook is worth the requests that `Forge.read` may make for it."""
    gate, said = gateway.gates[forge], glance.said
    if said is None:
        return await _may_change_matter(gateway, forge, glance)
    if said.is_free:
        return True
    bot = await gate.bot()
    if said.author.id == bot.account.id:
        return False
    if names_bot(said.text, bot) and not said.rough_event:
        return True  # Even if it is refused, since the operator is shown that.
    if not gate.may_allow(said.author) or (glance.repo and await gate.repo_refusal(glance.repo)):
        return False
    if said.is_whole and await is_aside(gateway, forge, glance.place, said.opener_id, [said.text]):
        return False
    return not await gate.user_refusal(said.author)
