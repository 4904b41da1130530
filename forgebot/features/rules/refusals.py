"""Keeps the last body that each source's `map` refused, as a problem for the operator.

The sender's own log is the only other place where that shows, and few people read it.
"""

import msgspec
from msgspec import Struct
from sqlmodel import Session

from forgebot.config.rules import SourceSettings
from forgebot.config.settings import Settings
from forgebot.reports import Report
from forgebot.spans import DAY
from forgebot.store.tables import FlagRow

SHOWN_SECONDS = DAY


class _Refusal(Struct):
    reason: str
    at: float
    expressions: str
    """The map that refused it. Once that is changed, the problem counts as dealt with."""


def record(tx: Session, name: str, source: SourceSettings, reason: str, now: float) -> None:
    """Note why a source's body was refused, in place of any earlier reason."""
    refusal = _Refusal(reason, now, repr(source.map))
    tx.merge(FlagRow(name=f"refused/{name}", value=msgspec.json.encode(refusal).decode()))


def problems(db: Session, settings: Settings, now: float) -> list[Report]:
    """List the sources that sent something in the last day which their map still refuses."""
    found = []
    for name, source in settings.sources.items():
        if row := db.get(FlagRow, f"refused/{name}"):
            last = msgspec.json.decode(row.value, type=_Refusal)
            if last.expressions == repr(source.map) and now - last.at < SHOWN_SECONDS:
                subject = f"Source {name} sent a body that is not an event"
                found.append({"subject": subject, "text": last.reason, "at": last.at})
    return found
