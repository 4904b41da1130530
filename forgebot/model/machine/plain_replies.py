"""Keeps the bot quiet about replies that were not meant for it.

A run that a plain reply starts holds back its status comment. If the agent then declines the
reply, the run ends without any comment.
"""

import re

from forgebot.config.settings import Policy
from forgebot.model.inputs import Message
from forgebot.model.prompts import NOT_ADDRESSED
from forgebot.model.state import Run, ThreadState

QUIET_WORK_SECONDS = 60
"""Declining takes seconds, so an agent that works for longer has taken the reply up."""
QUIET_QUEUE_SECONDS = 600
"""How long a reply may wait for its start before the thread is told."""

_MARK = rf"[\s*_`\"']*{NOT_ADDRESSED}[ \t*_`\"'.]*"
_DECLINING = re.compile(rf"\A{_MARK}(?:\n|\Z|[:—–-]\s)|(?:\n|(?<=[.!]) ){_MARK}\Z")


def is_only_courtesy(state: ThreadState, message: Message) -> bool:
    """Tell whether a message is mere thanks or approval, which starts and steers nothing."""
    if message.addressed and not state.runs:
        return False  # There is nothing to thank for yet, so it points at the issue.
    return message.gist == "thanks" or (message.gist == "assent" and not state.ended_with_question)


def reaches_bot(state: ThreadState, policy: Policy, message: Message) -> bool:
    """Tell whether a message mentions the bot, or is a plain reply that `replies` lets count."""
    if message.addressed or message.is_own:
        return True
    if state.muted or policy.replies == "mentions" or message.origin == "program":
        return False
    # A reply cannot steer an isolated run, and it must not start one in its stead.
    if any(not work.options.isolated for work in (state.run, *state.requests) if work):
        return True
    follows = policy.replies == "follow" and message.is_open
    return follows and message.author.id in state.addressed_by


def read_answer(answer: str) -> tuple[str, bool]:
    """Return an answer without the word by which an agent declines, and whether it had that.

    Models add a reason or formatting, so the word may also begin or end a short text.
    """
    if len(answer) > 1000:
        return answer, False
    rest, count = _DECLINING.subn("", answer)
    return rest.strip(), count > 0


def announce_at(run: Run) -> float | None:
    """Return when a status comment that is held back must be posted after all."""
    if not run.is_unannounced or run.outcome:
        return None
    if run.first_prompt_at is not None:
        return run.first_prompt_at + QUIET_WORK_SECONDS
    return run.opened_at + QUIET_QUEUE_SECONDS


def announce_if_due(state: ThreadState, run: Run, now: float) -> None:
    """Stop holding back the status comment once the thread needs to know of the run."""
    is_asked = any(not (r.is_plain_reply or r.options.steer_only) for r in state.joined)
    is_overdue = (due_at := announce_at(run)) is not None and now >= due_at
    if is_asked or is_overdue or run.shell_for or run.phase in ("waiting", "held"):
        run.is_unannounced = False
