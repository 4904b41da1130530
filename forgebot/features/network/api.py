"""`/v1/grants`: lets the operator list and revoke the hosts that were allowed in threads."""

from sqlmodel import Session, col, select
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.errors import NotFound
from forgebot.features.network import grants
from forgebot.features.network.tables import HostGrantRow
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report
from forgebot.runs.inbox import NO_REPOSITORY
from forgebot.store.database import Transaction
from forgebot.store.tables import RepoRow, ThreadRow
from forgebot.web import api


def routes() -> list[Route]:
    return [api.route("GET", "/v1/grants", _list), api.route("DELETE", "/v1/grants/{id}", _revoke)]


async def _list(request: OperatorRequest) -> Response:
    page = request.page(api.PAGE)

    def look(db: Session) -> Report:
        rows, next_page = page.of(db, select(HostGrantRow).order_by(col(HostGrantRow.at).desc()))
        return {"grants": [_described(db, row) for row in rows], "next_page": next_page}

    return JSONResponse(await request.gateway.db.read(look))


async def _revoke(request: OperatorRequest) -> Response:
    name, person = request.text("id"), request.person()

    def revoke(tx: Transaction) -> Report:
        if not (grant := tx.get(HostGrantRow, name.lower())):
            raise NotFound(f"No grant has the id {name}.")
        described = _described(tx, grant)
        thread = tx.get(ThreadRow, grant.thread_id) if grant.thread_id else None
        grants.revoke(request.gateway, tx, grant, person, thread)
        return described

    return JSONResponse(await request.write(revoke))


def _described(db: Session, grant: HostGrantRow) -> Report:
    repo = db.get(RepoRow, (grant.forge, grant.repo_id))
    thread = db.get(ThreadRow, grant.thread_id) if grant.thread_id else None
    name = f"{grant.forge}:{repo.name if repo else grant.repo_id}"
    return grant.model_dump(include={"id", "host", "person", "at"}) | {
        "repo": name if grant.forge else NO_REPOSITORY,
        "thread": thread.ref if thread else None,
    }
