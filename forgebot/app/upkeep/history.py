"""Counts and removes the old rows that nothing needs any more."""

from sqlmodel import Session, func, select

from forgebot.app.schema import EXPIRIES


def count(db: Session, before: float) -> dict[str, int]:
    """Count, by kind, the rows that `forget` would remove."""
    return {
        expiry.name: db.exec(select(func.count()).where(expiry.older_than(before))).one()
        for expiry in EXPIRIES
        if expiry.name
    }


def forget(tx: Session, before: float) -> dict[str, int]:
    """Remove the rows that had expired by `before`, and count them by kind."""
    removed = [(expiry.name, expiry.apply(tx, before)) for expiry in EXPIRIES]
    return {name: number for name, number in removed if name}
