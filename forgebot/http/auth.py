"""Who is asking: the bearer of a token, or a browser that has signed in with one."""

import hmac
import secrets
import time
from dataclasses import dataclass
from typing import Literal

import structlog
from sqlmodel import col, delete
from starlette.requests import Request

from forgebot.gateway import Gateway
from forgebot.http import admin_token
from forgebot.http.guesses import Guesses
from forgebot.store.database import Transaction
from forgebot.store.tables import FlagRow

log = structlog.get_logger()

Role = Literal["admin", "viewer"]
COOKIE = "forgebot_session"
SESSION_SECONDS = 7 * 86_400
_SIGNED_OUT = "signed_out:"


@dataclass(frozen=True)
class Visitor:
    role: Role
    session: str | None = None
    """`EXPIRY.NONCE`, for a browser."""


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


class Access:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._guesses = Guesses()
        server = gateway.settings.server
        if server.admin_token is None:
            admin_token.generate(path := admin_token.generated_path(server))
            log.info("no admin_token is set, so the gateway keeps its own", file=str(path))
        self._tokens: dict[Role, str] = {"admin": admin_token.admin_token(server).value}
        gateway.keep_secret(self._tokens["admin"])
        if server.viewer_token:
            self._tokens["viewer"] = server.viewer_token.value

    async def visitor(self, request: Request) -> Visitor | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # Another scheme may be meant for a reverse proxy.
        if scheme.lower() == "bearer":
            role = self.role_of(token, request)
            return Visitor(role) if role else None
        session, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
        for role in self._tokens:
            visitor = Visitor(role, session)
            if same(signature, self._sign("cookie", visitor)):
                return visitor if await self.is_current(visitor) else None
        return None

    def role_of(self, token: str, request: Request) -> Role | None:
        token = token.strip()
        role = next((role for role, known in self._tokens.items() if same(token, known)), None)
        self._guesses.vet(request, token, is_right=role is not None)
        return role

    def new_cookie(self, role: Role) -> str:
        session = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{session}.{self._sign('cookie', Visitor(role, session))}"

    def form_token(self, visitor: Visitor) -> str:
        return self._sign("form", visitor)

    async def is_current(self, visitor: Visitor) -> bool:
        if visitor.session is None:
            return True
        if int(visitor.session.partition(".")[0]) < time.time():
            return False
        name = _SIGNED_OUT + visitor.session
        return not await self._gateway.db.read(lambda db: db.get(FlagRow, name))

    async def sign_out(self, visitor: Visitor) -> None:
        """A copy of the cookie stops working too."""

        def remember(tx: Transaction) -> None:
            expired = col(FlagRow.name).between(_SIGNED_OUT, f"{_SIGNED_OUT}{int(time.time())}")
            tx.exec(delete(FlagRow).where(expired))
            tx.merge(FlagRow(name=f"{_SIGNED_OUT}{visitor.session}", value=""))

        await self._gateway.db.write(remember)

    def _sign(self, purpose: str, visitor: Visitor) -> str:
        """The token is part of it, so that changing a token ends its sessions."""
        text = f"page {purpose} {visitor.role} {self._tokens[visitor.role]} {visitor.session}"
        return hmac.new(self._gateway.signing_key, text.encode(), "sha256").hexdigest()
