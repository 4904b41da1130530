"""Keeps a run's transcript, diff and pushes for its page. None of it affects a decision."""

import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from forgebot.gateway import Gateway, GatewayPlugin
from forgebot.model.effects import Effect, RecordRun
from forgebot.model.work import Work
from forgebot.store.database import Transaction
from forgebot.store.story_tables import RunDiffRow, RunWorkRow, TranscriptRow
from forgebot.store.tables import ThreadRow
from forgebot_agents import wire


def record(
    gateway: Gateway, tx: Transaction, run_id: str, event: wire.Transcribed | wire.Changed
) -> None:
    """Store more of a run's transcript, or its latest diff."""
    now = time.time()
    if isinstance(event, wire.Transcribed):
        # Masked here already, or a search could spell a secret out.
        tx.add_all(
            TranscriptRow(run_id=run_id, at=now, kind=item.kind, text=gateway.for_forge(item.text))
            for item in event.items
        )
        return
    if event.detail and (earlier := tx.get(RunDiffRow, run_id)):
        last = msgspec.json.decode(earlier.changed, type=wire.Changed)
        event, now = replace(last, detail=event.detail), earlier.at
    tx.merge(RunDiffRow(run_id=run_id, at=now, changed=msgspec.json.encode(event)))


class RunWork(GatewayPlugin):
    """Copies a run's pushes and pull requests from the thread's state, which forgets them."""

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        for run in (effect.run for effect in effects if isinstance(effect, RecordRun)):
            work = run.work
            kept = Work(
                pushes=work.pushes, sizes=work.sizes, pulls=work.pulls, refused=work.refused
            )
            if kept != Work():
                tx.merge(RunWorkRow(run_id=run.id, work=msgspec.json.encode(kept)))
