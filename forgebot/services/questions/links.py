"""Signs and checks the links with which a channel's readers answer a question. None is stored."""

import hmac
import re
from dataclasses import dataclass

from forgebot.config.settings import ServerSettings
from forgebot.gateway import Gateway

# `masking` knows this shape. It has no punctuation, which a chat might take for markup.
_TOKEN = re.compile(r"fbq([0-9a-z]{8})([0-9a-f]{9})([0-9a-f]{32})")


@dataclass(frozen=True)
class SignedLink:
    """What an answer link is good for: one question, from one channel, until a time."""

    question_id: str
    channel: str
    expires_at: int


def base_url(server: ServerSettings) -> str:
    """Return the address that links begin with."""
    return server.public_url or server.listen.local_url


def issue(gateway: Gateway, question_id: str, channel: str, now: float) -> str | None:
    """Make an answer link for a channel, or return None if that channel gets no links."""
    table = gateway.settings.channels.get(channel)
    if not (table and table.links):
        return None
    given = SignedLink(question_id, channel, int(now + table.link_hours * 3600))
    token = f"fbq{question_id}{given.expires_at:09x}{_sign(gateway, given)}"
    return f"{base_url(gateway.settings.server)}/answer/{token}"


def read(gateway: Gateway, token: str) -> SignedLink | None:
    """Return what a link's token is good for, or None if its signature is wrong.

    The caller checks the expiry. Removing a channel, or turning its `links` off, voids its links.
    """
    if found := _TOKEN.fullmatch(token):
        for channel, table in gateway.settings.channels.items():
            given = SignedLink(found[1], channel, int(found[2], 16))
            if table.links and hmac.compare_digest(found[3], _sign(gateway, given)):
                return given
    return None


def _sign(gateway: Gateway, given: SignedLink) -> str:
    text = f"answer link {given.question_id} {given.channel} {given.expires_at}"
    return hmac.new(gateway.signing_key, text.encode(), "sha256").hexdigest()[:32]
