"""Looks up the stored assignments and reasons for a review."""

import msgspec
from sqlmodel import Session

from forgebot.forges.model import Place, RepoEvent
from forgebot.store.lookups import rows_with
from forgebot.store.trigger_tables import TriggerRow


def rows_at(db: Session, forge: str, place: Place) -> list[TriggerRow]:
    """List the triggers of one issue or pull request, oldest first."""
    rows = rows_with(
        db, TriggerRow, forge=forge, repo_id=place.repo_id, kind=place.kind, number=place.number
    )
    return sorted(rows, key=lambda row: (row.happened_at, row.at))


def event_of(row: TriggerRow) -> RepoEvent:
    return msgspec.json.decode(row.event, type=RepoEvent)


def floor_flag(forge: str) -> str:
    """Name the flag that holds the forge's time at the first start of a release with triggers."""
    return f"triggers_since/{forge}"
