"""Sends `forgebot-agent`'s requests to the gateway, with the run's token."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import closing
from http import client as http
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from forgebot_agents.connections import connection_to

RETRY_SECONDS = 90
"""How long to keep trying a gateway that may be restarting."""


class ToolError(Exception):
    """A command failed. The text is shown to the agent."""


class Response(NamedTuple):
    """A successful answer from the gateway."""

    headers: http.HTTPMessage
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


def call_api(
    path: str, body: Any = None, query: Mapping[str, Any] | None = None, *, repeatable: bool = True
) -> Response:
    """Call a route under `/agent/`: GET without a body, else POST."""
    return request(f"/agent/{path}?{urlencode(query or {})}", body, {}, repeatable=repeatable)


def request(path: str, body: Any, headers: Mapping[str, str], *, repeatable: bool) -> Response:
    """Send a request to the gateway, retrying while it is away, or raise ToolError.

    A request that is not `repeatable` is retried only if it cannot have arrived.
    """
    try:
        gateway, token = urlsplit(os.environ["FORGEBOT_GATEWAY"]), os.environ["FORGEBOT_TOKEN"]
    except KeyError:
        raise ToolError("this command works only inside a forgebot run") from None
    if not (body is None or isinstance(body, bytes)):
        body = json.dumps(body).encode()
    target, headers = gateway.path + path, {**headers, "Authorization": f"Bearer {token}"}
    deadline = time.monotonic() + RETRY_SECONDS
    proxy = urlsplit(os.environ.get("FORGEBOT_PROXY", "")).netloc  # A sealed run's only way out.
    while True:
        is_connected = False
        try:
            route = gateway._replace(netloc=proxy) if proxy else gateway
            with closing(connection_to(route, timeout=300)) as connection:
                if proxy:
                    connection.set_tunnel(gateway.netloc)
                connection.connect()
                is_connected = True
                connection.request("GET" if body is None else "POST", target, body, headers)
                response = connection.getresponse()
                answer = Response(response.headers, response.read())
        except (OSError, http.HTTPException) as error:
            problem = f"the gateway does not answer: {error}"
            may_retry = repeatable or not is_connected
        else:
            if response.status < 300:
                return answer
            problem = answer.text.strip()
            may_retry = repeatable and response.status == 503
        if not may_retry or time.monotonic() > deadline:
            raise ToolError(problem)
        time.sleep(0.5)
