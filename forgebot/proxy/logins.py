"""Finds an agent's login in what the agent sends, by the fingerprints that its runner reported.

The gateway never holds the tokens themselves.
"""

import hashlib
from collections.abc import Iterable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forgebot.errors import Refusal
from forgebot.masking import MASK
from forgebot_agents.wire import TokenFingerprint

SCOPE_KEY = "forgebot.logins"
"""Where a request's scope has the fingerprints, once its caller is known."""
MOST_CANDIDATES = 10_000


def tokens_in(data: bytes, fingerprints: Iterable[TokenFingerprint]) -> set[bytes]:
    """Return the tokens in `data`. Raises Refusal if too much of it looks like one."""
    found, candidates = set(), 0
    for each in fingerprints:
        end, at = each.end.encode(), -1
        while (at := data.find(end, at + 1)) >= 0:
            if (candidates := candidates + 1) > MOST_CANDIDATES:
                raise Refusal("This repeats a part of the agent's login thousands of times")
            token = data[max(0, at + len(end) - each.length) : at + len(end)]
            if hashlib.sha256(token).hexdigest() == each.digest:
                found.add(token)
    return found


class MaskLogins:
    """Masks the login in the body of each request that an agent makes, except those of git.

    Only a run's own requests are changed, since a run can report any text as its login.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held = b""

        async def masked() -> Message:
            nonlocal held
            message = await receive()
            if message["type"] != "http.request" or not (known := scope.get(SCOPE_KEY)):
                return message
            data = held + message.get("body", b"")
            for token in sorted(tokens_in(data, known), key=len, reverse=True):
                data = data.replace(token, MASK.encode())
            # The next piece may complete a token that this one begins.
            cut = -max(each.length for each in known) if message.get("more_body") else len(data)
            held = data[cut:]
            return {**message, "body": data[:cut]}

        is_git = scope.get("path", "").startswith("/git/")
        await self._app(scope, receive if is_git else masked, send)
