"""The running gateway, as the operator's commands reach it."""

import itertools
import json
import os
import pwd
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlencode

import httpx

from forgebot.cli.output import Json, one_line
from forgebot.config.settings import ServerSettings
from forgebot.errors import ConfigError, ForgebotError
from forgebot.http.admin_token import admin_token
from forgebot.shell_advice import COMPOSE_EXEC, in_container

Parameter = str | int | None

TOKEN_VARIABLE = "FORGEBOT_ADMIN_TOKEN"
PAGE = 1000
PATIENCE_SECONDS = 60
LOOK_SECONDS = 0.25


class OutOfReach(ForgebotError):
    """The gateway is down, or this account has no token for it."""


class GatewayDown(OutOfReach):
    """No gateway answers at the configured address."""


class Refused(ForgebotError):
    """The gateway answered with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(one_line(message))
        self.status = status


def has_stopped(before: Json, now: Json) -> bool:
    """Tell whether a thread has read a stop, and closed the run that it had `before`."""
    return bool(now["settled"] and (now["state"] == "idle" or now["run"] != before["run"]))


class GatewayClient:
    """A client for the gateway's operator API."""

    def __init__(self, server: ServerSettings) -> None:
        self._url = server.listen.local_url
        headers = {"Authorization": f"Bearer {_token(server)}"}
        # A proxy from the environment must not see the token.
        self._http = httpx.Client(
            base_url=self._url, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, /, **query: Parameter) -> Json:
        return self._ask("GET", path, query)

    def act(self, method: str, path: str, /, **query: Parameter) -> Json:
        """Send an action in the name of the person who runs this command."""
        return self._ask(method, path, {"person": _person(), **query})

    def post(self, path: str, body: Json) -> Json:
        """Send an action with a JSON body, in the name of the person who runs this command."""
        return self._ask("POST", path, {"person": _person()}, body)

    def watch(self, path: str, /, **query: Parameter) -> Iterator[Json]:
        """Fetch the same path again and again, for as long as the caller iterates."""
        while True:
            yield self.get(path, **query)
            time.sleep(LOOK_SECONDS)

    def collect(self, path: str, key: str, most: int | None = None, /, **query: Parameter) -> Json:
        """Fetch every page of a list, and return the first with all items under `key`."""
        pages = self._pages(path, min(most or PAGE, PAGE), query)
        first = next(pages)
        items = (item for page in itertools.chain([first], pages) for item in page[key])
        most = most and min(most, sys.maxsize)
        return first | {key: list(itertools.islice(items, most)), "next_page": None}

    def state(self, **query: Parameter) -> Json:
        """Fetch `/v1/state` with every thread, each once."""
        state = self.collect("/v1/state", "threads", **query)
        threads = state["threads"]
        if len(threads) > PAGE:
            # A thread that changed meanwhile has moved to the front, and pushed others back.
            threads = self.get("/v1/state", limit=PAGE, **query)["threads"] + threads
        unique: dict[str, Json] = {}
        for thread in threads:
            unique.setdefault(thread["id"], thread)
        return state | {"threads": list(unique.values())}

    def _pages(self, path: str, size: int, query: dict[str, Parameter]) -> Iterator[Json]:
        number = 1
        while number:
            page = self.get(path, limit=size, page=number, **query)
            yield page
            number = page["next_page"]

    def _ask(
        self, method: str, path: str, query: dict[str, Parameter], body: Json | None = None
    ) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        target = f"{path}?{urlencode(given, errors='replace')}"
        content = body and json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            response = self._http.request(method, target, content=content or None)
        except httpx.InvalidURL as error:
            raise ForgebotError(f"cannot ask for that: {error}") from None
        except httpx.HTTPError as error:
            advice = "Is `forgebot serve` running with this config?"
            if in_container():
                advice = f"Run `docker compose up -d`, and this with `{COMPOSE_EXEC} forgebot`."
            raise GatewayDown(f"no gateway answers at {self._url} ({error}). {advice}") from None
        status = response.status_code
        if status == 401:
            advice = "If the token has changed, restart the gateway."
            raise OutOfReach(f"the gateway at {self._url} does not know this token. {advice}")
        try:
            answer: Json = response.json()
        except ValueError:
            raise Refused(status, f"{self._url} answered {status}: {response.text[:200]}") from None
        if not response.is_success:
            raise Refused(status, str(answer.get("error", answer)))
        return answer


def _token(server: ServerSettings) -> str:
    """Find the strongest token that this account can read: the admin's, or else the viewer's."""
    try:
        token = admin_token(server).value
    except ConfigError as error:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not token and server.viewer_token:
            with suppress(ConfigError):
                token = server.viewer_token.value
        if not token:
            origin = "" if server.admin_token else " The gateway writes it when it first starts."
            advice = f"Use sudo, or put the token in {TOKEN_VARIABLE}."
            raise OutOfReach(f"no admin token: {error}.{origin} {advice}") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise OutOfReach("the token should be one word of ASCII, on one line")
    return token


def _person() -> str:
    """Return the Unix name of the person who runs this command, looking through sudo."""
    name = os.environ.get("SUDO_USER", "")
    with suppress(KeyError):
        name = name or pwd.getpwuid(os.getuid()).pw_name
    return re.sub(r"[^\w.-]", "_", name)[:64]
