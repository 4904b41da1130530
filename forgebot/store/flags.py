"""Reads and writes the single values that hold for the whole installation."""

import secrets

from sqlmodel import Session

from forgebot.store.lookups import row_with
from forgebot.store.tables import FlagRow


def first_value(tx: Session, name: str, offered: str) -> str:
    """Return a flag's value, storing `offered` first if it has none."""
    if (row := tx.get(FlagRow, name)) is None:
        tx.add(row := FlagRow(name=name, value=offered))
    return row.value


def signing_key(tx: Session) -> bytes:
    """Return the installation's key for cookies and links, making it at the first call."""
    return bytes.fromhex(first_value(tx, "signing_key", secrets.token_hex(32)))


def is_paused(db: Session) -> bool:
    row = row_with(db, FlagRow, name="paused")
    return row is not None and row.value == "yes"


def set_paused(tx: Session, paused: bool) -> None:
    tx.merge(FlagRow(name="paused", value="yes" if paused else "no"))


def restored_at(db: Session) -> float:
    """Return when this database was last restored from a backup, or 0 if it never was."""
    row = db.get(FlagRow, "restored_at")
    return float(row.value) if row else 0


def set_restored_at(tx: Session, moment: float) -> None:
    tx.merge(FlagRow(name="restored_at", value=str(moment)))
