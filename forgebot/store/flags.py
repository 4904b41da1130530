"""Values that hold for the whole installation."""

import secrets

from sqlmodel import Session

from forgebot.store.tables import FlagRow


def signing_key(tx: Session) -> bytes:
    row = tx.get(FlagRow, "signing_key")
    if row is None:
        tx.add(row := FlagRow(name="signing_key", value=secrets.token_hex(32)))
    return bytes.fromhex(row.value)


def is_paused(db: Session) -> bool:
    row = db.get(FlagRow, "paused")
    return row is not None and row.value == "yes"


def set_paused(tx: Session, paused: bool) -> None:
    tx.merge(FlagRow(name="paused", value="yes" if paused else "no"))
