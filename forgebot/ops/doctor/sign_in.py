"""Checks how people sign in with a forge, and says how to register the application."""

from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from forgebot import forges
from forgebot.config.settings import Settings
from forgebot.errors import ForgeError, GrantRefused
from forgebot.forges.base import Forge
from forgebot.http.people import redirect_address
from forgebot.ops.doctor.findings import Check, Finding

_WRONG_CLIENT = ("invalid_client", "incorrect_client_credentials", "invalid client secret")
"""How forges say that the id or the secret is wrong, as opposed to the code."""


async def check_sign_in(forge: Forge, settings: Settings) -> AsyncIterator[Finding]:
    """Try the application's id and secret with a made-up code, which signs nobody in."""
    check, back = Check("sign-in", forge.name), redirect_address(settings.server, forge.name)
    async with forges.open_sign_in(forge) as asking:
        how = (
            f"Register an OAuth application under {asking.where_to_register}, with the redirect "
            f"address {back}. Set oauth_client_id and oauth_client_secret in forges.{forge.name}."
        )
        if not forge.settings.oauth_client_id:
            if any(table.links == "sign-in" for table in settings.channels.values()):
                yield check.warning("a channel's links ask people to sign in, and none can", how)
            return
        try:
            await asking.redeem(back, "doctor", "d" * 43)
        except GrantRefused as error:
            if any(words in str(error) for words in _WRONG_CLIENT):
                yield check.broken(f"the forge does not know this id and secret ({error})", how)
                return
        except ForgeError as error:
            yield check.warning(f"the application cannot be tried: {error}", how)
            return
    address = urlsplit(back)
    if address.hostname in ("127.0.0.1", "::1", "localhost"):
        text = f"people are sent back to {back}, which opens only on this machine"
        yield check.warning(text, "Set server.public_url, and the application's redirect address.")
    elif address.scheme != "https":
        yield check.warning(f"cookies and codes travel to {back} unencrypted", "Serve it over TLS.")
    else:
        yield check.ok(f"the forge knows the application; its redirect address must be {back}")
