"""Checks requests that have waited against today's allow-lists and today's forge."""

import asyncio
import time
from collections.abc import Sequence

from forgebot.access import basis, present
from forgebot.access.basis import Lapse
from forgebot.errors import ForgeError, Refusal
from forgebot.gateway import Gateway
from forgebot.model import wording
from forgebot.model.inputs import Rechecked
from forgebot.model.state import Request, Run
from forgebot.store.tables import ThreadRow


async def check(
    gateway: Gateway, thread: ThreadRow, run: Run, session: str, requests: Sequence[Request]
) -> Rechecked:
    """Return the input that tells the state machine which of the requests may still run."""
    try:
        async with asyncio.timeout(None if run.launched else run.patience):
            lapses = await _lapses(gateway, thread, requests)
    except TimeoutError:
        return Rechecked(session=session, trouble=wording.forge_silent(run.patience), stalled=True)
    except Refusal as error:
        return Rechecked(session=session, trouble=str(error), lasting=True)
    except ForgeError as error:
        trouble = f"The forge does not answer ({error}); it starts when it does."
        return Rechecked(session=session, trouble=gateway.mask(trouble))
    return Rechecked(session=session, at=time.time(), lapses=lapses)


async def _lapses(
    gateway: Gateway, thread: ThreadRow, requests: Sequence[Request]
) -> dict[str, Lapse | None]:
    if not thread.forge:
        return dict.fromkeys(request.id for request in requests)
    if thread.forge not in gateway.forges:
        raise Refusal("Its forge is no longer configured.")
    forge, gate = gateway.forges[thread.forge], gateway.gates[thread.forge]
    repo = await present.allowed_repo(forge, gate, thread.repo_id)
    now = await present.look(forge, gate, repo, {b for r in requests for b in r.rests_on})
    return {request.id: basis.first_lapse(request.rests_on, now) for request in requests}
