"""Makes and checks a room's secrets and its members' keys. Only their digests are stored."""

import hashlib
import re
import secrets
from typing import Literal

from sqlmodel import Session

from forgebot.features.rooms.results import RoomError
from forgebot.features.rooms.tables import RoomSecretRow
from forgebot.store.lookups import row_with

Kind = Literal["room", "member"]


def new(kind: Kind) -> str:
    return f"forgebot_{kind}_{secrets.token_hex(24)}"


def is_a(kind: Kind, text: str) -> bool:
    return bool(re.fullmatch(rf"forgebot_{kind}_[0-9a-f]{{48}}", text))


def digest(key: str) -> str:
    """Hash a key. Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def secret_of(db: Session, given: str) -> RoomSecretRow:
    """Find the room's secret that a client gives, or raise `RoomError`."""
    if row := row_with(db, RoomSecretRow, digest=digest(given.strip(" \t\r\n\"'`"))):
        return row
    problem = "That secret opens no room. It may be cut short, or revoked."
    advice = "Ask your user for the room's current secret. `forgebot room invite ROOM` makes one."
    raise RoomError("bad_session", problem, advice)
