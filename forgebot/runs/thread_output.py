"""How a plugin writes to a thread. What it writes commits with the caller's transaction."""

import time

from forgebot.forges.model import Place
from forgebot.model.effects import Note, Say
from forgebot.runs.effect_writer import EffectWriter
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow


def post_comment(
    tx: Transaction,
    thread: ThreadRow,
    key: str,
    place: Place,
    text: str,
    *,
    run_id: str | None = None,
    delay: float = 0,
) -> None:
    """Queue a comment on the forge. A later call with the same key edits that comment."""
    EffectWriter(tx, thread, time.time()).apply(Say(key, place, text, run_id, delay))


def add_history(
    tx: Transaction, thread: ThreadRow, kind: str, text: str, *, run_id: str | None = None
) -> None:
    """Add a line to the history that the operator sees on the page and in `forgebot why`."""
    EffectWriter(tx, thread, time.time()).apply(Note(run_id, kind, text))
