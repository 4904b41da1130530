"""Stops the work that was asked for in an issue or pull request which has since been deleted."""

from contextlib import suppress

from sqlmodel import Session

from forgebot.access import present
from forgebot.errors import ForgeError
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow


async def stop_if_deleted(gateway: Gateway, thread_id: str) -> bool:
    """Stop a live run if all its thread's requests came from a place that is gone, and say if so.

    In any doubt the run goes on.
    """

    def look(db: Session) -> tuple[ThreadRow, Place | None]:
        thread = db.get_one(ThreadRow, thread_id)
        state = inbox.state_of(thread)
        if not (run := state.run) or run.outcome or not (run.launched and run.place.exists):
            return thread, None
        places = {each.conversation for each in (run.place, *(r.place for r in state.requests))}
        return thread, places.pop() if len(places) == 1 else None

    def stop(tx: Transaction) -> bool:
        if is_as_before := look(tx)[1] == place:
            inbox.add_local_message(
                tx, thread_id, "the thread's deletion", "operator", directive="stop"
            )
        return is_as_before

    thread, place = await gateway.db.read(look)
    if place and (forge := gateway.forges.get(thread.forge)):
        with suppress(ForgeError):
            if await present.topic_if_any(forge, place) is None:
                # A repository that is only hidden from the bot gives the same answer, but raises.
                await forge.repo(thread.repo_id, fresh=True)
                return await gateway.db.write(stop)
    return False
