"""Who is asking the operator's API."""

import hmac
from typing import Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request

from forgebot.config.settings import ServerSettings
from forgebot.config.values import Secret

Role = Literal["admin", "viewer"]


def role_of(token: str, server: ServerSettings) -> Role | None:
    known: dict[Role, Secret | None] = {"admin": server.admin_token, "viewer": server.viewer_token}
    for role, expected in known.items():
        if expected and hmac.compare_digest(token.encode(), expected.value.encode()):
            return role
    return None


def require(request: Request, needed: Role) -> None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    server = request.app.state.gateway.settings.server
    role = role_of(token.strip(), server) if scheme.lower() == "bearer" else None
    if role is None:
        challenge = {"WWW-Authenticate": "Bearer"}
        raise HTTPException(401, "This needs the admin or viewer token.", challenge)
    if needed == "admin" and role != "admin":
        raise HTTPException(403, "The viewer token may look, but not act.")
