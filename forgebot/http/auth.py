"""Identifies who sends a request: the bearer of a token, or a browser that has signed in."""

import base64
import hmac
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal

import structlog
from sqlmodel import col, delete
from starlette.exceptions import HTTPException
from starlette.requests import Request

from forgebot.gateway import Gateway
from forgebot.http import admin_token
from forgebot.http.guesses import Guesses
from forgebot.http.people import COOKIE_MARK, SESSION_SECONDS, People, Person
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.store.database import Transaction
from forgebot.store.tables import FlagRow

log = structlog.get_logger()

Role = Literal["admin", "viewer", "person"]
"""The holder of one of the two tokens, or a person who has signed in with the forge."""
COOKIE = "forgebot_session"
_SIGNED_OUT = "signed_out:"


@dataclass(frozen=True)
class Visitor:
    """Someone who has shown a valid token or cookie."""

    role: Role
    session: str | None = field(default=None, repr=False)
    """A browser's sign-in, as `EXPIRY.NONCE` or a person's cookie. None for a token's bearer."""
    person: Person | None = None

    @property
    def sight(self) -> Sight:
        if self.person:
            return self.person.standing.sight(self.person.forge)
        return EVERYTHING if self.role in ("admin", "viewer") else Sight()

    @property
    def may_act(self) -> bool:
        """Whether to offer steering, stopping, retrying and answering on the threads in sight."""
        return self.person.standing.may_act if self.person else self.role == "admin"


def same(given: str, expected: str) -> bool:
    """Compare two secrets in constant time."""
    return hmac.compare_digest(given.encode(), expected.encode())


def credential_of(request: Request) -> tuple[str, str]:
    """Return the `Authorization` header's scheme, in lower case, and its token or password."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return scheme.lower(), given
    try:
        return "basic", base64.b64decode(given).decode().partition(":")[2]
    except ValueError:
        return "basic", ""


class Access:
    """Checks tokens, and issues and checks the page's cookies and form tokens."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._guesses = Guesses()
        self.people = People(gateway)
        server = gateway.settings.server
        if server.admin_token is None:
            admin_token.generate(path := admin_token.generated_path(server))
            log.info("no admin_token is set, so the gateway keeps its own", file=str(path))
        self._tokens: dict[Role, str] = {"admin": admin_token.admin_token(server).value}
        gateway.keep_secret(self._tokens["admin"])
        if server.viewer_token:
            self._tokens["viewer"] = server.viewer_token.value

    async def visitor(self, request: Request) -> Visitor | None:
        """Identify the sender by a bearer token or a cookie. Returns None for a stranger."""
        scheme, token = credential_of(request)
        # Another scheme may be meant for a reverse proxy.
        if scheme == "bearer":
            role = self.role_of(token, request)
            return Visitor(role) if role else None
        visitor = self._claimed_by(request.cookies.get(COOKIE, ""))
        return visitor and await self._confirmed(visitor)

    def _claimed_by(self, cookie: str) -> Visitor | None:
        """Read a cookie, without asking whether its sign-in still holds."""
        if cookie.startswith(COOKIE_MARK):
            return Visitor("person", cookie)
        session, _, signature = cookie.rpartition(".")
        visitors = (Visitor(role, session) for role in self._tokens)
        return next((v for v in visitors if same(signature, self._sign("cookie", v))), None)

    def role_of(self, token: str, request: Request) -> Role | None:
        """Return the role that a token gives, or None. Too many wrong tokens are refused."""
        token = token.strip()
        role = next((role for role, known in self._tokens.items() if same(token, known)), None)
        self._guesses.vet(request, token, is_right=role is not None)
        return role

    def new_cookie(self, role: Role) -> str:
        session = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{session}.{self._sign('cookie', Visitor(role, session))}"

    def form_token(self, visitor: Visitor) -> str:
        """Return the value that proves that a form came from this visitor's own page."""
        return self._sign("form", visitor)

    async def sight_now(self, visitor: Visitor) -> Sight | None:
        """Return what a visitor may see by now, for a stream. None if it must end."""
        try:
            now = await self._confirmed(visitor)
        except HTTPException:
            return None
        return now.sight if now else None

    async def is_current(self, visitor: Visitor) -> bool:
        """Tell whether a visitor is still signed in, and may still see all that they could."""
        now = await self.sight_now(visitor)
        return now is not None and now.includes(visitor.sight)

    async def _confirmed(self, visitor: Visitor) -> Visitor | None:
        """Return a visitor with their present rights, or None if their sign-in is over."""
        if visitor.session is None:
            return visitor
        if visitor.role == "person":
            person = await self.people.find(visitor.session)
            return Visitor("person", visitor.session, person) if person else None
        if int(visitor.session.partition(".")[0]) < time.time():
            return None
        name = _SIGNED_OUT + visitor.session
        return None if await self._gateway.db.read(lambda db: db.get(FlagRow, name)) else visitor

    async def sign_out(self, request: Request) -> None:
        """End a browser's sign-in, if it has one, so that copies of its cookie stop working too."""
        cookie = request.cookies.get(COOKIE, "")
        if (visitor := self._claimed_by(cookie)) is None:
            return
        if visitor.role == "person":
            await self.people.end(cookie)
            return

        def remember(tx: Transaction) -> None:
            expired = col(FlagRow.name).between(_SIGNED_OUT, f"{_SIGNED_OUT}{int(time.time())}")
            tx.exec(delete(FlagRow).where(expired))
            tx.merge(FlagRow(name=f"{_SIGNED_OUT}{visitor.session}", value=""))

        await self._gateway.db.write(remember)

    def _sign(self, purpose: str, visitor: Visitor) -> str:
        """Sign a visitor for one purpose. Changing a role's token ends all of its sign-ins."""
        token = self._tokens.get(visitor.role, "")
        text = f"page {purpose} {visitor.role} {token} {visitor.session}"
        return hmac.new(self._gateway.signing_key, text.encode(), "sha256").hexdigest()
