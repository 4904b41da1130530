"""Checks that a runner on this host could reach the gateway."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit

import msgspec

from forgebot_agents.connections import connection_to

ANSWER_SECONDS = 10


class Reach(msgspec.Struct, tag="reach"):
    """A request to try the gateway's internal listener at a URL."""

    url: str


def trouble(request: Reach) -> str:
    """Return why the URL does not lead to the gateway, or an empty string if it does."""
    parts = urlsplit(request.url)
    try:
        with closing(connection_to(parts, ANSWER_SECONDS)) as connection:
            connection.request("GET", f"{parts.path}/runner/commands")
            response = connection.getresponse()
    except (OSError, http.client.HTTPException) as error:
        return str(error)
    is_ours = "forgebot" in response.getheader("WWW-Authenticate", "")
    return "" if is_ours else f"it answers {response.status}, unlike the internal listener"
