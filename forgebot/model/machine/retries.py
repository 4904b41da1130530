"""Repeats a thread's last messages for `/retry`, each with its own author, agent and rights."""

from msgspec.structs import replace

from forgebot.model import effects as fx
from forgebot.model.machine.step import Step
from forgebot.model.run_options import PLAIN
from forgebot.model.state import Repeatable, Request


def repeat(step: Step, retry: Request, last: Repeatable) -> None:
    """Queue the messages again. The first takes the id of the `/retry`, and so its reaction."""
    whole = replace(retry, texts=last.texts, agent=last.agent, tuning=last.tuning, bases=())
    for index, original in enumerate(last.requests or [whole]):
        again = replace(
            retry,
            id=f"{retry.id}.{index}" if index else retry.id,
            texts=original.texts,
            author=original.author,
            url=original.url,
            agent=original.agent,
            tuning=original.tuning,
            bases=replace(original, retry_bases=()).rests_on,
            checked_at=0,
            retried_by=retry.author,
            retry_bases=retry.rests_on,
        )
        # What the `/retry` itself picks is for the first message's run, not for other agents'.
        if retry.agent and original.agent in (None, last.agent):
            kept = retry.tuning.over(last.tuning) if retry.agent == last.agent else retry.tuning
            again.agent, again.tuning = retry.agent, kept
        # A message that had joined a run with narrow rights must not come back with wider ones.
        if last.options != PLAIN and (original.joined or original.options != PLAIN or not index):
            again.options = last.options
            again.goes_with = retry.id if original.joined else None
            if last.place:
                again.place, again.head = last.place, last.head
        if index:
            step.emit(fx.CopyMessage(original.id, again.id))
        step.state.requests.append(again)
