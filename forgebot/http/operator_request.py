"""A request to the page or the operator's API, and the checks that it passes before its handler."""

import hashlib
import json
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from aaau.client import BridgeError, BridgeRefused
from forgebot.errors import Conflict, NotFound
from forgebot.forges.model import Account
from forgebot.gateway import Gateway
from forgebot.http.actor import Actor
from forgebot.http.auth import Access, Role, Visitor, same
from forgebot.http.bodies import read_body
from forgebot.reports import Page, names
from forgebot.reports.sight import Sight
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import SentFormRow

T = TypeVar("T")

# The longest answer fits even if each of its characters takes twelve bytes in a form.
LARGEST_FORM = 256 * 1024
LARGEST_PAGE = 1000
LONGEST_VALUE = 2000
MOST_SEARCH_WORDS = 64
_INCIDENTAL = ("csrf", "next", "confirmed")
"""The fields in which two copies of one form may differ."""


class AlreadyDone(Exception):
    """The very same form has been carried out before."""


class NeedsConfirmation(Exception):
    """The action waits for the person's yes to the question that this holds."""


class OperatorRequest:
    """Wraps a request with its sender, its form, and checked access to its parameters."""

    def __init__(self, raw: Request) -> None:
        self.raw = raw
        self.gateway: Gateway = raw.app.state.gateway
        self.access: Access = raw.app.state.access
        self.visitor: Visitor | None = None
        self.form: dict[str, str] = {}
        self._actor: Actor | None = None

    @property
    def sight(self) -> Sight:
        """What the sender may see. A route that is `for_people` must limit all it reads to this."""
        return self.visitor.sight if self.visitor else Sight()

    async def admit(self, needed: Role | None, *, for_people: bool = False) -> None:
        """Refuse the request unless its sender has the role `needed`, and read its form.

        With no role needed, as for signing in, only the request's origin is checked. A person
        who has signed in with the forge is refused unless the route is `for_people`.
        """
        if needed:
            self.visitor = await self.access.visitor(self.raw)
            if self.visitor is None:
                challenge = {"WWW-Authenticate": "Bearer"}
                raise HTTPException(401, "This needs the admin or viewer token.", challenge)
            if self.visitor.role == "person" and not for_people:
                token = "the admin token" if needed == "admin" else "the admin or viewer token"
                raise HTTPException(403, f"This needs {token}.")
            if needed == "admin" and self.visitor.role == "viewer":
                raise HTTPException(403, "The viewer token may look, but not act.")
        by_bearer = self.visitor and not self.visitor.session
        if self.raw.method in ("GET", "HEAD") or by_bearer:
            return
        if not self._is_from_our_page():
            advice = "If this page is behind a proxy, set public_url to its address."
            raise HTTPException(403, f"That request came from another site. {advice}")
        body = await read_body(self.raw, LARGEST_FORM)
        fields = parse_qsl(body.decode(errors="replace"))
        self.form = {name: value.replace("\r\n", "\n") for name, value in fields}
        given = self.form.get("csrf", "")
        if self.visitor and not same(given, self.access.form_token(self.visitor)):
            raise HTTPException(403, "That form is out of date. Reload the page and try again.")

    def _is_from_our_page(self) -> bool:
        headers = self.raw.headers
        if site := headers.get("sec-fetch-site"):
            return site in ("same-origin", "none")
        # Over plain HTTP, browsers send only the origin.
        public = urlsplit(self.gateway.settings.server.public_url or "")
        ours = (headers.get("host"), public.netloc or None)
        return "origin" not in headers or headers["origin"].partition("://")[2] in ours

    def person(self) -> str:
        """Return the name that the request acts under.

        The name goes into comments, so it may hold nothing that mentions someone or is markup.
        """
        if self.visitor and self.visitor.person:
            return self.visitor.person.standing.account.login
        person = self.text("person") or "operator"
        if not re.fullmatch(r"[\w.-]{1,64}", person):
            raise HTTPException(400, "person takes up to 64 letters, digits and . _ -")
        return person

    async def actor(self, name: str) -> Actor:
        """Check that the sender may act on the thread that `name` means, and say as whom.

        `name` may be a run's id. An action that is `for_people` must call this before `write`.
        """
        thread = await self.gateway.db.read(
            lambda db: names.find_thread(db, self.gateway, name, self.sight)
        )
        if not (self.visitor and self.visitor.may_act):
            raise HTTPException(403, "You may look at this thread, but not act on it.")
        if self.visitor.person:
            account = await self.access.people.acting_account(self.visitor.person, thread)
        else:
            account = Account(f"operator:{self.person()}", self.person())
        self._actor = Actor(account, thread.id)
        return self._actor

    async def write(self, change: Callable[[Transaction], T]) -> T:
        """Carry out the request's action, or raise `AlreadyDone` for a form that is sent again.

        The form's one-time key commits with the action, so neither is ever stored without the
        other. A used key with other contents, as from the browser's history, is a new action.
        """
        if self.visitor and self.visitor.role == "person" and self._actor is None:
            raise HTTPException(403, "This needs the admin token.")
        if self._actor and self._actor.bases:
            change = partial(_as_cause, self._actor, change)
        if "once" not in self.form:
            return await self.gateway.db.write(change)
        fields = {name: value for name, value in self.form.items() if name not in _INCIDENTAL}
        sent = json.dumps([self.raw.url.path, self.raw.url.query, fields], sort_keys=True)
        digest = hashlib.sha256(sent.encode()).hexdigest()

        def change_once(tx: Transaction) -> T:
            if tx.get(SentFormRow, digest):
                raise AlreadyDone
            tx.add(SentFormRow(digest=digest, at=time.time()))
            return change(tx)

        return await self.gateway.db.write(change_once)

    def confirm(self, question: str) -> None:
        """Raise `NeedsConfirmation` unless the person has already said yes to this form."""
        if not self.form.get("confirmed"):
            raise NeedsConfirmation(question)

    def text(self, name: str) -> str:
        """Return a parameter from the path or the query, or an empty string."""
        value: str = self.raw.path_params.get(name) or self.raw.query_params.get(name, "")
        if len(value) > LONGEST_VALUE or "\0" in value:
            raise HTTPException(400, f"{name} takes up to {LONGEST_VALUE} characters, and no NUL.")
        return value.strip()

    def search_words(self) -> str:
        """Return the filter `q`, refusing one with more words than a query should take."""
        if len((words := self.text("q")).split()) > MOST_SEARCH_WORDS:
            raise HTTPException(400, f"The filter takes up to {MOST_SEARCH_WORDS} words.")
        return words

    def choice(self, name: str, choices: Sequence[str]) -> str | None:
        """Return a parameter that must be one of `choices`, or None if it is absent."""
        value = self.text(name).lower()
        if value and value not in choices:
            raise HTTPException(400, f"{name} must be one of {', '.join(choices)}.")
        return value or None

    def number(self, name: str, default: int, least: int = 1, most: int = 10**9) -> int:
        return whole_number(name, self.text(name) or str(default), least, most)

    def page(self, size: int) -> Page:
        """Return the page that `page` and `limit` ask for. `size` is the default limit."""
        return Page(self.number("page", 1), min(self.number("limit", size), LARGEST_PAGE))


def _as_cause(actor: Actor, change: Callable[[Transaction], T], tx: Transaction) -> T:
    """Make the work that follows from a change rest on the person's staying allowed."""
    with inbox.resting_on(tx, actor.bases):
        return change(tx)


Handler = Callable[[OperatorRequest], Awaitable[Response]]


def whole_number(name: str, given: str, least: int, most: int) -> int:
    is_number = given.isascii() and given.isdecimal() and len(given) < 20
    if not (is_number and least <= int(given) <= most):
        raise HTTPException(400, f"{name} must be a whole number from {least} to {most}.")
    return int(given)


@contextmanager
def as_http_errors(gateway: Gateway) -> Iterator[None]:
    """Turn the errors of reports, actions and the bridge into HTTP errors."""
    try:
        yield
    except NotFound as error:
        raise HTTPException(404, gateway.mask(str(error))) from None
    except Conflict as error:
        raise HTTPException(409, gateway.mask(str(error))) from None
    except BridgeError as error:
        is_gone = isinstance(error, BridgeRefused) and error.code == "unknown_session"
        lead = "The bridge no longer has it" if is_gone else "The bridge cannot be asked"
        raise HTTPException(404 if is_gone else 502, f"{lead}: {error}") from None
