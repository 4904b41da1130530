"""Finds the owners whose repositories the bot has been let into, to propose `allowed_repos`."""

import asyncio
from dataclasses import replace

from forgebot import forges
from forgebot.errors import ForgebotError
from forgebot.ops.install.answers import Answers


def owners_seen(given: Answers) -> list[str]:
    """List a pattern for each owner of the bot's repositories.

    It lists none if the forge cannot be asked: the checks that follow say why.
    """
    [(name, table)] = replace(given, repos=["*"]).settings().forges.items()

    async def ask() -> list[str]:
        forge = forges.connect(name, table)
        try:
            return sorted({f"{r.name.partition('/')[0].lower()}/*" for r in await forge.repos()})
        except ForgebotError:
            return []
        finally:
            await forge.close()

    return asyncio.run(ask())


def proposal(users: list[str], seen: list[str], *, is_confirmed: bool) -> list[str]:
    """Choose the patterns to propose: the users' own repositories, and those that the bot is in.

    Unless a person confirms it, other owners are added only if the bot would else have nothing.
    """
    own = [f"{login.removeprefix('@')}/*" for login in users]
    used = [pattern for pattern in own if pattern.lower() in seen]
    others = [pattern for pattern in seen if pattern not in map(str.lower, own)]
    return used + others if others and (is_confirmed or not used) else own
