"""Does a delivery's slow work, outside any transaction, and tells its state machine the result."""

import asyncio
from collections.abc import Awaitable, Callable

from sqlmodel import Session

from forgebot.errors import ForgebotError, ForgeUnavailable, StoreUnavailable
from forgebot.features.delivery import plans, readback, records, transitions
from forgebot.features.delivery.forge_actions import ForgeActions
from forgebot.features.delivery.inputs import ForgeFailure, Found, Input, Observation, Sent, Tick
from forgebot.features.delivery.machine import Decision
from forgebot.features.delivery.state import MERGE_STAGES, RUN_STAGES, Delivery
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.runs.posting import pause_after
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow


async def advance(gateway: Gateway, loop_id: str) -> float | None:
    """Take one step for a delivery, and return when to take the next."""

    def look(db: Session) -> tuple[ThreadRow, Delivery, bool]:
        row = db.get_one(VerifiedDeliveryRow, loop_id)
        thread, state = db.get_one(ThreadRow, row.thread_id), records.state_of(row)
        return thread, state, records.is_busy(db, thread, state)

    async def tell(given: Input) -> Decision:
        def apply(tx: Transaction) -> Decision:
            return transitions.apply(gateway, tx, tx.get_one(VerifiedDeliveryRow, loop_id), given)

        return await gateway.db.write(apply)

    async def run(
        state: Delivery, action: Callable[[ForgeActions], Awaitable[Observation | None]]
    ) -> Input:
        try:
            observed = await action(ForgeActions(gateway, thread, state))
        except ForgeUnavailable as error:
            pause = pause_after(error)
            observed = ForgeFailure(gateway.mask(str(error)), lasting=False, retry_after=pause)
        except StoreUnavailable:
            raise
        except ForgebotError as error:
            observed = ForgeFailure(gateway.mask(str(error)), lasting=True)
        return Found(state.turn, observed) if observed else Tick()

    thread, state, is_busy = await gateway.db.read(look)
    if state.owed:
        owed = state.owed[0]
        match given := await run(state, lambda forge: forge.send(owed)):
            case Tick():
                given = Sent(owed)
            case Found(what=ForgeFailure(lasting=True) as refusal):
                given = Sent(owed, refusal.reason)
    else:
        given = await run(state, lambda forge: _look(forge, state, is_busy))
    decision = await tell(given)
    if act := decision.act:
        decision = await tell(await run(decision.state, lambda forge: forge.act(act)))
    return decision.look_at


async def _look(forge: ForgeActions, state: Delivery, is_busy: bool) -> Observation | None:
    """Fetch or work out whatever the current stage is waiting to learn."""
    if state.plan_draft is not None:
        return await asyncio.to_thread(plans.check, state.plan_draft, is_answer=True)
    if state.review_draft is not None:
        return await forge.examine(state.review_draft[1])
    if state.stage in (*RUN_STAGES, "unconfirmed", "ended"):
        return None
    if state.stage == "inspecting":
        return None if is_busy else await forge.inspect()
    if state.stage == "checks":
        return await forge.readiness()
    if state.stage == "readback":
        assert state.rules.readback
        return await readback.look(state.rules.readback, forge.is_live)
    head_state = await forge.fetch_head()
    return await forge.with_checks(head_state) if state.stage in MERGE_STAGES else head_state
