"""Requests to GitHub under one credential, which has rate limits of its own."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from forgebot.config.values import Secret
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.github import limits
from forgebot.forges.github.answers import Answers
from forgebot.forges.http import ForgeClient, decoded, server_time
from forgebot.forges.linked import bearer

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def is_cloud(url: str) -> bool:
    host = f".{urlsplit(url).hostname}"
    return host.endswith((".github.com", ".ghe.com"))


def default_api_url(url: str) -> str:
    if not is_cloud(url):
        return f"{url}/api/v3"
    return f"https://api.{urlsplit(url).netloc.removeprefix('www.')}"


def is_fine_grained(token: str) -> bool:
    return token.startswith("github_pat_")


def repo_path(repo_id: str) -> str:
    """Every route under `/repos/{owner}/{name}` is here too, where no rename can move it."""
    return f"/repositories/{int(repo_id)}"


@dataclass
class Clock:
    """Tracks GitHub's time, by which tokens expire and limits reset."""

    ahead: float = 0

    def now(self) -> float:
        return time.time() + self.ahead


class GitHubClient(ForgeClient, ABC):
    """A client that obeys GitHub's rate limits. A subclass overrides `token`."""

    def __init__(
        self, api_url: str, clock: Clock | None = None, answers: Answers | None = None
    ) -> None:
        super().__init__(api_url, self._credential, headers=HEADERS, pause_for=self._pause)
        self.clock = clock or Clock()
        self.answers = answers or Answers()
        self.checks_refused_at: dict[str, float] = {}
        """When each repository last refused this credential its check runs."""
        self._strikes = 0
        # Enterprise Server has no limits unless its administrator sets them.
        self._pace = limits.WritePace() if is_cloud(api_url) else None

    @abstractmethod
    async def token(self, about: str = "") -> str:
        """Return a token that is good for the API path `about`."""

    def issued_tokens(self) -> list[str]:
        """List the tokens that GitHub has issued to this client, for masking."""
        return []

    async def _credential(self) -> dict[str, str]:
        return bearer(await self.token())

    def _pause(self, response: httpx.Response) -> float | None:
        """Return how long an answer tells us to wait, counting each answer only once."""
        if "pause" not in response.extensions:
            with suppress(ForgeUnavailable):
                self.clock.ahead = server_time(response) - time.time()
            pause = limits.pause_for(response, self.clock.now(), self._strikes)
            self._strikes = self._strikes + 1 if pause else 0
            response.extensions["pause"] = pause
        known: float | None = response.extensions["pause"]
        return known

    async def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send one request, pacing writes and making plain reads conditional.

        `about` is the API path of what the request concerns, where `path` does not show it.
        """
        options.pop("about", None)
        if self._pace and method != "GET" and path != "/graphql":
            await asyncio.sleep(self._pace.delay(time.monotonic()))
        if method != "GET" or not options.keys() <= {"params"}:
            return await super().send(method, path, **options)
        address = f"{path}?{httpx.QueryParams(options.get('params'))}"
        known = self.answers.recall(address)
        condition = {"If-None-Match": known.headers["etag"]} if known else None
        response = await super().send(method, path, headers=condition, **options)
        if known and response.status_code == 304:
            return known.confirmed_by(response)
        self.answers.keep(address, response)
        return response

    def checked(self, response: httpx.Response) -> httpx.Response:
        try:
            return super().checked(response)
        except ForgeError as error:
            # The message of a 422 is only "Validation Failed".
            with suppress(ValueError, LookupError, TypeError, httpx.ResponseNotRead):
                error.args = (f"{error}: {str(response.json()['errors'])[:300]}",)
            raise

    async def graphql(self, repo_id: str, query: str, **variables: object) -> Any:
        """Run a GraphQL query and return its data. What could not be had is null or missing."""
        response = await self.request(
            "POST",
            "/graphql",
            root=self.api_url.removesuffix("/v3"),
            about=repo_path(repo_id),
            json={"query": query, "variables": variables},
        )
        return (decoded(response) or {}).get("data") or {}


class TokenClient(GitHubClient):
    """A client that signs in with a personal access token."""

    def __init__(self, api_url: str, secret: Secret) -> None:
        super().__init__(api_url)
        self._secret = secret

    async def token(self, about: str = "") -> str:
        return self._secret.value
