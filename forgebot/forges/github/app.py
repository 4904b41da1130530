"""Acting as a GitHub App: each account that installed it has a token and rate limits of its own."""

import asyncio
import re
from datetime import datetime
from functools import cached_property
from typing import Any

import httpx
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from forgebot.config.values import Secret
from forgebot.errors import ConfigError, ForgeError, skip_on_status
from forgebot.forges.github.client import GitHubClient
from forgebot.forges.linked import every, one, skip_if_missing
from forgebot.forges.shapes import Row, from_answer

RENEW_SECONDS = 600
"""A token with less than this left is replaced, so that one handed to git lasts."""
_AS_THE_APP = re.compile(r"/app(/.*)?|/repositories/\d+/installation")
_SCOPE = re.compile(r"/(repositories|repos|organizations|orgs)/([^/]+)")


class _Token(Struct):
    """An installation's access token."""

    token: str
    expires_at: datetime


class _Owner(Struct):
    """The account that installed the App."""

    id: int
    login: str = ""
    """An enterprise has none."""


class _Listed(Struct):
    """One installation of the App."""

    id: int
    account: _Owner | None = None
    suspended_at: datetime | None = None


class _Fork(Struct):
    """A repository, of which only the one that it was forked from is needed."""

    parent: Row | None = None


class Installation(GitHubClient):
    """A client for one account that installed the App. It renews its own token."""

    def __init__(self, app: "AppClient", number: int) -> None:
        super().__init__(app.api_url, app.clock, app.answers)
        self._app, self._number = app, number
        self._renewing = asyncio.Lock()
        self._current: _Token | None = None
        self._issued: list[_Token] = []

    def _lasts(self, token: _Token, seconds: float) -> bool:
        return token.expires_at.timestamp() > self.clock.now() + seconds

    async def token(self, about: str = "") -> str:
        async with self._renewing:
            if not (self._current and self._lasts(self._current, RENEW_SECONDS)):
                path = f"/app/installations/{self._number}/access_tokens"
                self._current = from_answer(await self._app.request("POST", path), _Token)
                self._issued = [each for each in self._issued if self._lasts(each, -60)]
                self._issued.append(self._current)
            return self._current.token

    def issued_tokens(self) -> list[str]:
        return [each.token for each in self._issued]

    async def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        used = await self.token()
        response = await super().send(method, path, **options)
        if response.status_code != 401:
            return response
        # Nothing was done, so even a POST may be repeated.
        await response.aclose()
        if self._current and self._current.token == used:
            self._current = None
        return await super().send(method, path, **options)


class AppClient(GitHubClient):
    """A client that passes each request to the installation that covers it."""

    def __init__(self, api_url: str, app_id: int, key: Secret) -> None:
        super().__init__(api_url)
        self._app_id, self._pem = app_id, key
        self._installations: dict[int, Installation] = {}
        self._by_scope: dict[tuple[str, ...], Installation] = {}

    async def close(self) -> None:
        for installation in self._installations.values():
            await installation.close()
        await super().close()

    @cached_property
    def _key(self) -> RSAPrivateKey:
        return _load_key(self._pem.value)

    async def token(self, about: str = "") -> str:
        if about:
            return await (await self._covering(about)).token()
        return _sign_jwt(self._key, self._app_id, self.clock.now())

    def issued_tokens(self) -> list[str]:
        return [token for each in self._installations.values() for token in each.issued_tokens()]

    async def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        if options.get("credential") is not None:
            return await super().send(method, path, **options)
        if _AS_THE_APP.fullmatch(path):
            response = await super().send(method, path, **options)
            # If our clock was the cause, that answer has set it right.
            is_refused = response.status_code == 401
            return await super().send(method, path, **options) if is_refused else response
        return await self._send_installed(options.pop("about", path), method, path, **options)

    async def _send_installed(
        self, about: str, method: str, path: str, **options: Any
    ) -> httpx.Response:
        """Send a request through its installation, and look that up again after a refusal.

        The repository may have moved, or the App may have been installed anew.
        """
        installation = await self._covering(about)
        try:
            response = await installation.send(method, path, **options)
        except ForgeError as error:
            if error.status not in (403, 404):
                raise
            other = await self._covering(about, afresh=True)
            return await other.send(method, path, **options)
        if response.status_code not in (403, 404) or self._pause(response):
            return response
        try:
            other = await self._covering(about, afresh=True)
        except BaseException:
            await response.aclose()
            raise
        if other is installation:
            return response
        await response.aclose()
        return await other.send(method, path, **options)

    async def _covering(self, path: str, *, afresh: bool = False) -> Installation:
        """Return the installation that has access to an API path."""
        scope = found.groups() if (found := _SCOPE.match(path)) else ("", "")
        if afresh or scope not in self._by_scope:
            self._by_scope[scope] = self._installation(await self._look_up(*scope))
        return self._by_scope[scope]

    async def _look_up(self, kind: str, name: str) -> int:
        if kind == "repositories" and (number := await self._installed_on(name)):
            return number
        listed = await self._listed()
        if (
            kind == "repositories"
            and listed[1:]
            and (number := await self._of_parent(name, listed))
        ):
            return number
        for each in listed:
            owner = each.account or _Owner(0)
            if name.lower() == (str(owner.id) if kind == "organizations" else owner.login.lower()):
                return each.id
        if not listed:
            raise ForgeError(f"the GitHub App {self._app_id} is not installed on any account")
        # Any installation may read what is public, such as a user.
        return listed[0].id

    async def _installed_on(self, repo_id: int | str) -> int | None:
        with skip_if_missing():
            return (await one(self, f"/repositories/{repo_id}/installation", Row)).id
        return None

    async def _of_parent(self, repo_id: str, listed: list[_Listed]) -> int | None:
        """Find the installation on a fork's parent, the only one that may have rights in it."""
        for each in listed:
            # One account's refusal says nothing about the next one's.
            with skip_if_missing(), skip_on_status(403):
                fork = await one(self._installation(each.id), f"/repositories/{repo_id}", _Fork)
                return await self._installed_on(fork.parent.id) if fork.parent else None
        return None

    async def _listed(self) -> list[_Listed]:
        found = await every(self, "/app/installations", _Listed)
        return [each for each in found if not each.suspended_at]

    def _installation(self, number: int) -> Installation:
        if number not in self._installations:
            self._installations[number] = Installation(self, number)
        return self._installations[number]

    async def installations(self) -> list[Installation]:
        return [self._installation(each.id) for each in await self._listed()]


def _load_key(pem: str) -> RSAPrivateKey:
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ConfigError(
            "app_key is not an RSA private key in PEM form. Give it the whole .pem file from "
            'GitHub, with its line breaks, as { file = "PATH" }'
        )
    return key


def _sign_jwt(key: RSAPrivateKey, app_id: int, now: float) -> str:
    """Make the short-lived token with which the App proves who it is."""
    # GitHub allows ten minutes. A minute on each side is for clocks that disagree.
    claims = {"iat": int(now) - 60, "exp": int(now) + 540, "iss": str(app_id)}
    return jwt.encode(claims, key, "RS256")
