"""Sends a browser to its forge to sign in, and takes it back."""

import secrets
import time

import msgspec
import structlog
from cryptography.fernet import Fernet, InvalidToken
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from forgebot import forges
from forgebot.errors import ForgeError, GrantRefused
from forgebot.forges.base import Forge
from forgebot.http import people
from forgebot.http.auth import COOKIE, same
from forgebot.http.operator_request import OperatorRequest
from forgebot.http.people import digest
from forgebot.store.tables import SentFormRow
from forgebot.web import pages
from forgebot.web.rendering import redirect

log = structlog.get_logger()

ATTEMPT_SECONDS = 600
_STALE = "That sign-in has expired, was used before, or began in another browser. Try again."


class _Attempt(msgspec.Struct):
    """A sign-in that has begun. Only the browser keeps it, so a stranger can fill no table."""

    forge: str
    state: str
    verifier: str
    next: str


def routes() -> list[Route]:
    # An address for each forge, so that one forge's code is never sent to another.
    return [
        pages.route("GET", "/login/{forge}", None, _leave),
        pages.route("GET", "/login/{forge}/callback", None, _come_back),
    ]


def _forge(request: OperatorRequest) -> Forge:
    forge = request.gateway.forges.get(request.text("forge"))
    if not (forge and forge.settings.oauth_client_id):
        raise HTTPException(404, "Signing in with that forge is not set up.")
    return forge


def _cipher(request: OperatorRequest) -> Fernet:
    return people.cipher(request.gateway.signing_key, "sign-in attempt")


def _cookie_for(state: str) -> str:
    """Name an attempt's own cookie, since several tabs may be signing in at once."""
    return f"forgebot_attempt_{digest(state)[:8]}"


async def _leave(request: OperatorRequest) -> Response:
    forge, wanted = _forge(request), pages.own_page(request, request.text("next"))
    attempt = _Attempt(forge.name, secrets.token_urlsafe(24), secrets.token_urlsafe(48), wanted)
    back = people.redirect_address(request.gateway.settings.server, forge.name)
    async with forges.open_sign_in(forge) as asking:
        response = RedirectResponse(asking.address(back, attempt.state, attempt.verifier), 303)
    sealed = _cipher(request).encrypt(msgspec.json.encode(attempt)).hex()
    name, path = _cookie_for(attempt.state), "/login"
    pages.set_cookie(request, response, name, sealed, ATTEMPT_SECONDS, path)
    return response


def _attempt(request: OperatorRequest, forge: str) -> _Attempt:
    """Return the attempt that this browser began and that the forge's answer is for."""
    state = request.text("state")
    try:
        sealed = bytes.fromhex(request.raw.cookies.get(_cookie_for(state), ""))
        held = _cipher(request).decrypt(sealed, ATTEMPT_SECONDS)
    except (InvalidToken, ValueError):
        raise HTTPException(400, _STALE) from None
    attempt = msgspec.json.decode(held, type=_Attempt)
    if not (same(state, attempt.state) and attempt.forge == forge):
        raise HTTPException(400, _STALE)
    return attempt


async def _come_back(request: OperatorRequest) -> Response:
    gateway, forge = request.gateway, _forge(request)
    attempt, code = _attempt(request, forge.name), request.text("code")
    request.form["next"] = attempt.next  # So that another try leads to the same page.
    if not code:
        log.info("sign-in not granted", forge=forge.name, error=request.text("error")[:100])
        raise HTTPException(403, f"The forge {forge.name} did not sign you in.")
    # Checked first, since a forge may revoke the tokens of a code that it is shown twice.
    used = SentFormRow(digest=digest(attempt.state), at=time.time())
    if await gateway.db.read(lambda db: db.get(SentFormRow, used.digest)):
        raise HTTPException(400, _STALE)
    back = people.redirect_address(gateway.settings.server, forge.name)
    try:
        async with forges.open_sign_in(forge) as asking:
            await asking.redeem(back, code, attempt.verifier)
            await gateway.db.write(lambda tx: tx.merge(used))
            cookie = await request.access.people.begin(asking)
    except GrantRefused as error:
        reason = gateway.mask(str(error))
        log.warning("sign-in refused", forge=forge.name, error=reason)
        raise HTTPException(403, f"The forge {forge.name} refused it ({reason}).") from None
    except ForgeError as error:
        log.warning("sign-in failed", forge=forge.name, error=gateway.mask(str(error)))
        raise people.unanswered(forge.name) from None
    await request.access.sign_out(request.raw)
    response = redirect(request, attempt.next)
    pages.set_cookie(request, response, COOKIE, cookie, people.SESSION_SECONDS)
    pages.set_cookie(request, response, _cookie_for(attempt.state), "", 0, "/login")
    return response
