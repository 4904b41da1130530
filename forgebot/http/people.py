"""Keeps the sign-ins of people who came through a forge, and what the forge says about them.

All of it is in the database, so any gateway can serve any browser. A person's OAuth tokens are
encrypted with a key from their cookie, so they can be used only while that browser is asking.
"""

import asyncio
import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
import structlog
from cryptography.fernet import Fernet
from sqlmodel import Session, col, delete, select, update
from starlette.exceptions import HTTPException

from forgebot import forges
from forgebot.config.settings import ForgeSettings, ServerSettings
from forgebot.errors import ForgeError, ForgeUnavailable, GrantRefused, StoreUnavailable
from forgebot.forges.model import Account, Grant
from forgebot.gateway import Gateway
from forgebot.http import standing
from forgebot.http.standing import Standing
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.sign_in_tables import SignInRow
from forgebot.store.tables import ThreadRow

if TYPE_CHECKING:
    from forgebot.forges.sign_in import SignIn

log = structlog.get_logger()

COOKIE_MARK = "forge-"
SESSION_SECONDS = 7 * DAY
FRESH_SECONDS = 60
"""After this, the forge is asked again."""
TRUSTED_SECONDS = 180
"""After this, its last answer no longer counts, whether or not it gives another."""
BRIEF_WAIT_SECONDS = 2
LONG_WAIT_SECONDS = 15
REST_SECONDS = 5
"""The pause before a forge that has failed is asked about the same sign-in again."""
RENEWAL_SECONDS = 45
MOST_SIGN_INS = 20
"""How many browsers one account may be signed in with. One more signs the oldest out."""
CROWDED_SECONDS = 600


@dataclass(frozen=True)
class Person:
    """A signed-in person, with what their forge last said about them."""

    cookie: str = field(repr=False)
    forge: str
    standing: Standing


def redirect_address(server: ServerSettings, forge: str) -> str:
    """Return the address that the forge's OAuth application must send people back to."""
    return f"{server.public_url or server.listen.local_url}/login/{forge}/callback"


def cipher(key: bytes, purpose: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(key, purpose.encode(), "sha256")))


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _application(table: ForgeSettings | None) -> str:
    if not (table and table.oauth_client_secret):
        return ""
    return digest(f"{table.url} {table.oauth_client_id} {table.oauth_client_secret.value}")


def _sealed(cookie: str, grant: Grant) -> bytes:
    return cipher(cookie.encode(), "tokens").encrypt(msgspec.json.encode(grant))


def _unsealed(cookie: str, row: SignInRow) -> Grant:
    return msgspec.json.decode(cipher(cookie.encode(), "tokens").decrypt(row.tokens), type=Grant)


def _standing_in(row: SignInRow) -> Standing:
    return msgspec.json.decode(row.standing, type=Standing)


def unanswered(forge: str) -> HTTPException:
    text = f"The forge {forge} does not say what you may see or do. Try again in a moment."
    return HTTPException(503, text, {"Retry-After": str(REST_SECONDS)})


class People:
    """Begins, checks and ends sign-ins with a forge."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._checks: dict[str, asyncio.Task[None]] = {}
        """By sign-in, the question to the forge that is under way or has only just been asked."""

    async def begin(self, asking: "SignIn") -> str:
        """Store a sign-in for the person whose code has been redeemed, and return its cookie."""
        gateway, forge = self._gateway, asking.forge.name
        account, cookie = await asking.account(), COOKIE_MARK + secrets.token_hex(32)
        own = select(SignInRow).filter_by(forge=forge, account_id=account.id)
        surplus = own.order_by(col(SignInRow.expires_at).desc()).offset(MOST_SIGN_INS - 1)
        # Anyone on a public forge can get this far, and each sign-in costs requests to it.
        oldest = await gateway.db.read(lambda db: db.exec(surplus).first())
        if oldest and oldest.expires_at > time.time() + SESSION_SECONDS - CROWDED_SECONDS:
            raise HTTPException(429, "You have signed in too often. Try again in ten minutes.")
        assert asking.grant
        row = SignInRow(
            id=digest(cookie),
            forge=forge,
            application=_application(asking.forge.settings),
            account_id=account.id,
            tokens=_sealed(cookie, asking.grant),
            renewing_until=0,
            standing=msgspec.json.encode(await standing.ask(gateway, asking, account)),
            expires_at=time.time() + SESSION_SECONDS,
        )

        def store(tx: Transaction) -> None:
            for old in tx.exec(surplus).all():
                tx.delete(old)
            tx.add(row)

        await gateway.db.write(store)
        log.info("signed in", forge=forge, person=account.login)
        return cookie

    async def end(self, cookie: str) -> None:
        """End a sign-in, and forget its tokens."""
        gone = delete(SignInRow).where(col(SignInRow.id) == digest(cookie))
        await self._gateway.db.write(lambda tx: tx.exec(gone))

    async def find(self, cookie: str) -> Person | None:
        """Return the person whose cookie this is, asking the forge again if that is due.

        Raises an HTTP error if the forge has been silent for too long.
        """
        gateway = self._gateway

        def look(db: Session) -> tuple[Person | None, bool]:
            if (row := self._row(db, cookie)) is None:
                return None, False
            known = _standing_in(row)
            is_due = not _is_within(known, FRESH_SECONDS)
            is_due = is_due or standing.has_gaps(db, gateway, row.forge, known)
            return Person(cookie, row.forge, known), is_due

        person, is_due = await gateway.db.read(look)
        if person and is_due:
            is_trusted = _is_within(person.standing, TRUSTED_SECONDS)
            seconds = BRIEF_WAIT_SECONDS if is_trusted else LONG_WAIT_SECONDS
            await asyncio.wait([self._check_soon(cookie)], timeout=seconds)
            person, _ = await gateway.db.read(look)
        if person and not _is_within(person.standing, TRUSTED_SECONDS):
            raise unanswered(person.forge)
        return person

    async def acting_account(self, person: Person, thread: ThreadRow) -> Account:
        """Ask the forge afresh whether a person may act on a thread, or raise an HTTP error."""
        try:
            async with self._asking(person.cookie) as (asking, account):
                refusal = await standing.why_not_act(self._gateway, asking, account, thread)
        except GrantRefused:
            raise HTTPException(401, "The forge has ended your sign-in.") from None
        except ForgeError as error:
            log.warning("a person's rights are unknown", forge=person.forge, error=str(error))
            raise unanswered(person.forge) from None
        if refusal:
            raise HTTPException(403, f"Nothing was done: {refusal}.")
        return account

    def _row(self, db: Session, cookie: str) -> SignInRow | None:
        row = db.get(SignInRow, digest(cookie))
        if row is None or row.expires_at < time.time():
            return None
        table = self._gateway.settings.forges.get(row.forge)
        return row if row.application == _application(table) else None

    def _check_soon(self, cookie: str) -> asyncio.Task[None]:
        """Ask the forge in a task that a page's requests share, and that outlasts them."""
        name = digest(cookie)
        if name not in self._checks:
            self._checks[name] = asyncio.create_task(self._check(cookie))
        return self._checks[name]

    async def _check(self, cookie: str) -> None:
        name, rest = digest(cookie), REST_SECONDS
        try:
            async with self._asking(cookie) as (asking, account):
                found = await standing.ask(self._gateway, asking, account)

            def store(tx: Transaction) -> None:
                row = tx.get(SignInRow, name)
                # Another gateway may have asked later, and been answered sooner.
                if row and not found.at < _standing_in(row).at <= time.time():
                    row.standing = msgspec.json.encode(found)

            await self._gateway.db.write(store)
            # A busy confidential thread is always a gap, and must not cause a check per request.
            rest = REST_SECONDS if found.read_in_part else 0
        except GrantRefused as error:
            log.info("the forge has ended a sign-in", reason=str(error))
        except (ForgeError, StoreUnavailable) as error:
            log.warning("a person's rights are unknown", error=str(error))
        finally:
            if rest:
                asyncio.get_running_loop().call_later(rest, self._checks.pop, name)
            else:
                del self._checks[name]

    @asynccontextmanager
    async def _asking(self, cookie: str) -> AsyncIterator[tuple["SignIn", Account]]:
        """Yield a way to ask as the person, with tokens that work, or end their sign-in."""
        if (row := await self._gateway.db.read(lambda db: self._row(db, cookie))) is None:
            raise GrantRefused("the person has signed out")
        async with forges.open_sign_in(self._gateway.forges[row.forge]) as asking:
            asking.grant = _unsealed(cookie, row)
            try:
                try:
                    account = await asking.account()
                except GrantRefused:
                    await self._renew(cookie, row, asking)
                    account = await asking.account()
            except GrantRefused:
                await self.end(cookie)
                raise
            yield asking, account

    async def _renew(self, cookie: str, stale: SignInRow, asking: "SignIn") -> None:
        """Replace expired tokens. A refresh token works once, so only one request may use it."""
        db, its_row = self._gateway.db, update(SignInRow).where(col(SignInRow.id) == stale.id)

        def claim(tx: Transaction) -> Grant | bool:
            if (row := tx.get(SignInRow, stale.id)) is None:
                raise GrantRefused("the person has signed out")
            if row.tokens != stale.tokens:
                return _unsealed(cookie, row)
            if is_free := row.renewing_until < time.time():
                row.renewing_until = time.time() + RENEWAL_SECONDS
            return is_free

        give_up_at = time.monotonic() + LONG_WAIT_SECONDS
        while not (claimed := await db.write(claim)):
            if time.monotonic() > give_up_at:
                raise ForgeUnavailable("another request is still renewing the person's token")
            await asyncio.sleep(0.2)
        if isinstance(claimed, Grant):
            asking.grant = claimed
            return
        tokens = stale.tokens
        try:
            redirect = redirect_address(self._gateway.settings.server, stale.forge)
            tokens = _sealed(cookie, await asking.renew(redirect))
        finally:
            await db.write(lambda tx: tx.exec(its_row.values(tokens=tokens, renewing_until=0)))


def _is_within(known: Standing, seconds: float) -> bool:
    """Tell whether an answer is recent. One from the future shows that a clock was set back."""
    return abs(time.time() - known.at) < seconds
