"""`GET /v1/state`."""

import time
from typing import Any

from sqlmodel import Session, col, func, select
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from forgebot.gateway import Gateway
from forgebot.store.tables import CooldownRow, MomentRow, ThreadRow
from forgebot.web.auth import require

PAGE, LARGEST_PAGE = 100, 1000


async def state(request: Request) -> Response:
    require(request, "viewer")
    gateway: Gateway = request.app.state.gateway
    limit = min(_number(request, "limit", PAGE), LARGEST_PAGE)
    page = _number(request, "page", 1)

    def look(db: Session) -> dict[str, Any]:
        newest = select(ThreadRow).order_by(col(ThreadRow.updated_at).desc(), col(ThreadRow.id))
        threads = db.exec(newest.offset((page - 1) * limit).limit(limit + 1)).all()
        return {
            "seq": db.exec(select(func.max(MomentRow.id))).one() or 0,
            "threads": [_thread(thread) for thread in threads[:limit]],
            "next_page": page + 1 if len(threads) > limit else None,
            "agents": _agents(gateway, db),
        }

    return JSONResponse(await gateway.db.read(look))


def _number(request: Request, name: str, default: int) -> int:
    given = request.query_params.get(name, str(default))
    if not (given.isascii() and given.isdecimal() and len(given) < 10 and int(given) > 0):
        raise HTTPException(400, f"{name} must be a whole number above 0.")
    return int(given)


def _thread(thread: ThreadRow) -> dict[str, Any]:
    shown = {
        "id",
        "ref",
        "url",
        "title",
        "reason",
        "agent",
        "host",
        "run",
        "session",
        "last_result",
    }
    return {**thread.model_dump(include=shown), "state": thread.status}


def _agents(gateway: Gateway, db: Session) -> list[dict[str, Any]]:
    resting = db.exec(select(CooldownRow).where(CooldownRow.until > time.time()))
    cooldowns = {(row.host, row.agent): row for row in resting}
    return [
        {
            "name": name,
            "host": host,
            "cooldown_until": cooldown.until if (cooldown := cooldowns.get((host, name))) else None,
            "reason": cooldown.ending if cooldown else None,
        }
        for host in gateway.hosts
        for name in gateway.profiles
    ]
