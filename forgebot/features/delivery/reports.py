"""Describes deliveries for the operator's API and the page."""

import time

import msgspec
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.errors import NotFound
from forgebot.features.delivery import progress, records
from forgebot.features.delivery.state import Verification
from forgebot.features.delivery.tables import EvidenceRow, VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, names
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.store.lookups import rows_with
from forgebot.store.tables import ThreadRow
from forgebot.web import api

SHOWN = 100


def routes() -> list[Route]:
    return [
        api.route("GET", "/v1/deliveries", _listing, for_people=True),
        api.route("GET", "/v1/deliveries/{id}", _whole, for_people=True),
    ]


def _seen(sight: Sight) -> SelectOfScalar[VerifiedDeliveryRow]:
    return select(VerifiedDeliveryRow).where(sight.of_thread(VerifiedDeliveryRow.thread_id))


def under_way(db: Session, gateway: Gateway, sight: Sight = EVERYTHING) -> list[Report]:
    # An index serves `>`, but not `IS NOT NULL`.
    is_open = col(VerifiedDeliveryRow.open_in) > ""
    rows = db.exec(_seen(sight).where(is_open).limit(SHOWN)).all()
    return [brief(db, gateway, row) for row in sorted(rows, key=lambda row: row.began_at)]


def brief(db: Session, gateway: Gateway, row: VerifiedDeliveryRow) -> Report:
    """Describe where one delivery stands."""
    thread, state = db.get_one(ThreadRow, row.thread_id), records.state_of(row)
    usual = records.usual_times(db, thread)
    return {
        "id": state.id,
        "thread": thread.id,
        "ref": thread.ref,
        "url": state.pull_url or thread.url,
        "title": gateway.mask(thread.title),
        "run": thread.run,
        "stage": state.stage,
        "doing": progress.doing(state),
        "actor": progress.actor(state),
        "remark": gateway.mask(state.remark),
        "question": row.question_id,
        "began_at": state.began_at,
        "since": state.since,
        "usual_seconds": usual.get(state.stage),
        "stalled": time.time() >= (progress.stalls_at(state, usual) or float("inf")),
        "commit": state.commit,
        "merged_as": state.merged_as,
        "outcome": state.outcome,
    }


async def _listing(request: OperatorRequest) -> Response:
    gateway, page, name = request.gateway, request.page(SHOWN), request.text("thread")

    def look(db: Session) -> Report:
        newest_first = col(VerifiedDeliveryRow.began_at).desc(), col(VerifiedDeliveryRow.id)
        query = _seen(request.sight).order_by(*newest_first)
        if name:
            thread = names.find_thread(db, gateway, name, request.sight)
            query = query.where(VerifiedDeliveryRow.thread_id == thread.id)
        rows, next_page = page.of(db, query)
        return {"deliveries": [brief(db, gateway, row) for row in rows], "next_page": next_page}

    return JSONResponse(await gateway.db.read(look))


async def _whole(request: OperatorRequest) -> Response:
    gateway, name = request.gateway, request.text("id")

    def look(db: Session) -> Report:
        if (row := db.exec(_seen(request.sight).filter_by(id=name)).first()) is None:
            raise NotFound(f"No delivery has the id {name}.")
        state = records.state_of(row)
        made = (each.verification for each in rows_with(db, EvidenceRow, loop_id=row.id))
        more = {
            "plan": state.plan,
            "approved_plan": state.approved_plan,
            "approved_by": state.approved_by,
            "verifications": [msgspec.json.decode(each, type=Verification) for each in made],
            "reviews": state.reviews,
            "findings": list(state.findings.values()),
            "runs": state.runs,
        }
        return {**brief(db, gateway, row), **msgspec.to_builtins(more)}

    return JSONResponse(await gateway.db.read(look))
