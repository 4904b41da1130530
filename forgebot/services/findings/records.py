"""Reads and writes a pull request's findings, and tells the plugins of a dismissal."""

from collections.abc import Sequence

import msgspec
from sqlmodel import Session

from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.services.findings import ledger
from forgebot.services.findings.model import Covered, Findings
from forgebot.services.findings.tables import FindingsRow
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow


class DismissalListener:
    """A mix-in for a plugin whose work depends on which findings are dismissed."""

    def dismissed(
        self, tx: Transaction, thread: ThreadRow, pull: Place, ids: Sequence[str], person: str
    ) -> None:
        """React to a `/dismiss`, which has been stored already."""


def load(db: Session, thread_id: str, pull: Place) -> Findings:
    row = db.get(FindingsRow, (thread_id, pull.number))
    return msgspec.json.decode(row.findings, type=Findings) if row else {}


def covered(db: Session, thread_id: str, pull: Place) -> Covered:
    row = db.get(FindingsRow, (thread_id, pull.number))
    return msgspec.json.decode(row.covered, type=Covered) if row else Covered()


def save(
    tx: Session, thread_id: str, pull: Place, findings: Findings, seen: Covered | None = None
) -> None:
    row = tx.get(FindingsRow, (thread_id, pull.number))
    row = row or FindingsRow(thread_id=thread_id, number=pull.number)
    row.findings = msgspec.json.encode(findings)
    row.covered = msgspec.json.encode(seen) if seen else row.covered
    tx.add(row)


def dismiss(
    gateway: Gateway,
    tx: Transaction,
    thread: ThreadRow,
    pull: Place,
    ids: Sequence[str],
    person: str,
    reason: str,
) -> None:
    """Settle findings, for later reviews too."""
    known = load(tx, thread.id, pull)
    ledger.dismiss(known, ids, person, gateway.mask(reason))
    save(tx, thread.id, pull, known)
    for plugin in gateway.plugins_of(DismissalListener):
        plugin.dismissed(tx, thread, pull, ids, person)
