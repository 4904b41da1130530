"""Signs a person in with a forge, by OAuth with PKCE, and asks it what that person may do."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, Literal, Self

import httpx
import msgspec
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from forgebot.errors import GONE, ForgeError, ForgeUnavailable, GrantRefused
from forgebot.forges.base import Forge
from forgebot.forges.http import ForgeClient, describe
from forgebot.forges.linked import bearer, one
from forgebot.forges.model import Account, Grant, Place
from forgebot.forges.shapes import Row, from_answer

Right = Literal["write", "read", "read_some"]
"""What a person may do in a repository. With `read_some`, some issues may be hidden from them."""
HIDDEN = (403, *GONE)


class _Problem(msgspec.Struct):
    """The error in an answer of the token endpoint, if it has one."""

    error: str = ""
    error_description: str = ""


class _User(Row, kw_only=True):
    """The person whom a token belongs to. GitLab says `username`, and the others `login`."""

    login: str = ""
    username: str = ""


class SignIn(ABC):
    """One conversation with a forge about one person. Use it in `async with`.

    An adapter subclasses this in its module `sign_in`, sets the class variables and overrides
    `right` and `is_locked`. It has a client of its own, so that a person's rate limit never
    pauses the bot.
    """

    oauth_path: ClassVar[str]
    """Where the forge has `/authorize`, and the token endpoint."""
    token_endpoint: ClassVar[str] = "access_token"
    scope: ClassVar[str]
    where_to_register: ClassVar[str]

    def __init__(self, forge: Forge) -> None:
        self.forge = forge
        self.grant: Grant | None = None
        self.client = ForgeClient(forge.client.api_url, self._credential)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    async def _credential(self) -> dict[str, str]:
        assert self.grant, "only the token endpoint is asked without one"
        return bearer(self.grant.access_token)

    def address(self, redirect: str, state: str, verifier: str) -> str:
        """Return the forge's page that asks the person, and then sends them to `redirect`."""
        settings = self.forge.settings
        address: str = prepare_grant_uri(
            f"{settings.url}{self.oauth_path}/authorize",
            settings.oauth_client_id or "",
            "code",
            redirect,
            self.scope,
            state,
            code_challenge=create_s256_code_challenge(verifier),  # type: ignore[no-untyped-call]
            code_challenge_method="S256",
        )
        return address

    async def redeem(self, redirect: str, code: str, verifier: str) -> Grant:
        """Exchange the code that the person has come back with."""
        return await self._obtain("authorization_code", redirect, code=code, code_verifier=verifier)

    async def renew(self, redirect: str) -> Grant:
        """Replace an expired grant. GitHub and GitLab accept each refresh token only once."""
        if not (self.grant and self.grant.refresh_token):
            raise GrantRefused("the token has been revoked")
        return await self._obtain("refresh_token", redirect, refresh_token=self.grant.refresh_token)

    async def _obtain(self, kind: str, redirect: str, **fields: Any) -> Grant:
        settings = self.forge.settings
        assert settings.oauth_client_secret, "the settings require one with the id"
        fields["client_id"] = settings.oauth_client_id
        fields["client_secret"] = settings.oauth_client_secret.value
        answer = await self.client.send(
            "POST",
            f"{self.oauth_path}/{self.token_endpoint}",
            root=settings.url,
            credential={},
            headers={
                "Accept": "application/json",
                "Content-Type": "application/x-www-form-urlencoded",
            },
            content=prepare_token_request(kind, redirect_uri=redirect, **fields),
        )
        self.grant = _grant_in(answer)
        return self.grant

    async def account(self) -> Account:
        """Ask whose the grant is. Raises `GrantRefused` if it, or the account, no longer works."""
        try:
            user = from_answer(self.client.checked(await self.client.send("GET", "/user")), _User)
        except ForgeError as error:
            is_limit = isinstance(error, ForgeUnavailable) and error.retry_after
            if error.status in (401, 403) and not is_limit:
                raise GrantRefused("the token has expired, or the account is blocked") from None
            raise
        return Account(str(user.id), user.login or user.username)

    @abstractmethod
    async def right(self, account: Account, repo_id: str) -> Right | None:
        """Ask what the person may do with a repository's code. None if they cannot read it."""

    async def visible(self, places: Collection[Place]) -> set[Place]:
        """Select the issues and pull requests that a person with `read_some` can open.

        All are in one repository.
        """
        return set()

    @abstractmethod
    async def is_locked(self, place: Place) -> bool:
        """Ask whether only those who can write to the repository may comment there."""

    async def _flag(self, path: str, name: str) -> bool:
        """Read one yes or no of an issue, as the bot."""
        return bool((await one(self.forge.client, path, dict[str, Any])).get(name))


def _grant_in(answer: httpx.Response) -> Grant:
    """Read the token endpoint's answer. GitHub reports an error with the status 200."""
    if answer.status_code not in (200, 400, 401):
        raise ForgeUnavailable(f"{describe(answer.request)}: {answer.status_code}")
    if (problem := from_answer(answer, _Problem)).error:
        raise GrantRefused(f"{problem.error}: {problem.error_description}"[:300].rstrip(": "))
    return from_answer(answer, Grant)
