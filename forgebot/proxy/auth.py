"""Finds the session that a request's token belongs to."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace
from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.requests import Request

from forgebot.errors import Refusal
from forgebot.forges.base import Forge
from forgebot.forges.model import Repo
from forgebot.gateway import Gateway
from forgebot.http.auth import credential_of
from forgebot.model.folder import NO_RIGHTS
from forgebot.model.grant import Grant
from forgebot.proxy import logins
from forgebot.runs import tokens
from forgebot.store.lookups import row_with
from forgebot.store.tables import SessionRow

MAX_WRITES = 500
_STOPPED = "This run has been stopped, so it may change nothing more."


@dataclass(frozen=True)
class Caller:
    """The agent behind a request: its session, and the rights that its run was granted."""

    gateway: Gateway
    session: SessionRow
    grant: Grant

    @property
    def forge(self) -> Forge:
        if not self.grant.forge:
            raise Refusal(NO_RIGHTS)
        return self.gateway.forges[self.grant.forge]

    async def repo(self, *, fresh: bool = False) -> Repo:
        """Look up the run's repository for git, which goes on while the API is rate limited."""
        grant = self.grant
        granted = self.repo_named(grant.repo_name, grant.repo_id, grant.default_branch)
        return await self.forge.repo_for_git(granted, fresh=fresh)

    def repo_named(self, name: str, repo_id: str = "", default_branch: str = "") -> Repo:
        """Describe a repository of the run's forge, without asking the forge."""
        url = f"{self.forge.settings.url}/{name}"
        return Repo(id=repo_id, name=name, owner_id="", default_branch=default_branch, url=url)

    def require_not_stopped(self) -> None:
        if self.grant.is_stopped and not self.grant.is_tearing_down:
            raise Refusal(_STOPPED)

    async def count_write(self) -> None:
        """Count one write to the forge, and refuse it if the run may make none or has made too
        many.
        """
        self.require_not_stopped()
        if self.grant.access == "none":
            raise Refusal("This run may read, but change nothing on the forge.")

        def count(tx: Session) -> None:
            row = live_session(tx, self.session.id)
            if row.writes >= MAX_WRITES:
                raise Refusal(
                    f"This run has made its {MAX_WRITES} replies, uploads and API writes."
                )
            row.writes += 1

        await self.gateway.db.write(count)


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def session_id(request: Request, holder: tokens.Holder) -> str:
    """Return the session that the request's token was issued for, or answer 401."""
    if session := _session_if_any(request, holder):
        return session
    raise _unauthorised("This needs the token of a run.")


def _session_if_any(request: Request, holder: tokens.Holder) -> str | None:
    _, token = credential_of(request)
    return tokens.session_of(gateway_of(request).signing_key, holder, token)


def live_session(db: Session, session: str) -> SessionRow:
    """Return a session's row, or answer 401 if its tokens have been revoked."""
    row = row_with(db, SessionRow, id=session)
    if row is None or not row.tokens_valid:
        raise _unauthorised("This run has ended, and its token with it.")
    return row


def unstopped_session(db: Session, session: str) -> SessionRow:
    """Return a live session's row, or refuse: a stopped run may leave nothing that wakes it."""
    row = live_session(db, session)
    if msgspec.json.decode(row.grant or b"", type=Grant).is_stopped:
        raise Refusal(_STOPPED)
    return row


async def calling_agent(request: Request) -> Caller:
    """Authenticate a request as that of a running agent, or of an environment's build."""
    building = _session_if_any(request, "build")
    gateway, session = gateway_of(request), building or session_id(request, "agent")
    row = await gateway.db.read(lambda db: live_session(db, session))
    grant = msgspec.json.decode(row.grant or b"", type=Grant)
    if building:
        path, service = request.url.path, request.query_params.get("service")
        is_push = service == "git-receive-pack" or path.endswith("/git-receive-pack")
        if is_push or not path.startswith("/git/"):
            raise Refusal("The build of an environment may only fetch.")
        grant = replace(grant, access="none", fork=None)
    request.scope[logins.SCOPE_KEY] = grant.logins
    # A push is checked again as it ends. One that the agent began must not pass as teardown's.
    is_teardown = request.scope.setdefault("forgebot.is_teardown", grant.is_tearing_down)
    gateway.stalls.from_now_on(grant.forge, grant.repo_id)
    return Caller(gateway, row, replace(grant, is_tearing_down=is_teardown))


def _unauthorised(reason: str) -> HTTPException:
    # Git sends its credential only after this challenge.
    return HTTPException(401, reason, {"WWW-Authenticate": 'Basic realm="forgebot"'})
