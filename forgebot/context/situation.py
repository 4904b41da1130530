"""Reads from the database what is needed to add context to a session's prompts."""

from dataclasses import dataclass

import msgspec
from sqlmodel import Session

from forgebot.access.gate import known_bot
from forgebot.context import assigned
from forgebot.context.compose import Marks
from forgebot.context.tables import SeenRow
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.intake.reading import spellings
from forgebot.model.state import Request, ThreadState
from forgebot.runs import inbox
from forgebot.store.lookups import rows_by_id
from forgebot.store.tables import MessageRow, ThreadRow

MOST_PLACES = 3


@dataclass(frozen=True)
class Situation:
    """A thread at the moment when its runner fetches a prompt."""

    thread: ThreadRow
    state: ThreadState
    messages: dict[str, MessageRow]
    """The texts of the open requests, by id."""
    bot_id: str
    bot_names: list[str]
    instructions: str
    """The config's, for this repository."""
    assignments: dict[Place, assigned.Assignment | None]

    @classmethod
    def load(cls, gateway: Gateway, db: Session, thread_id: str) -> "Situation":
        thread = db.get_one(ThreadRow, thread_id)
        state = inbox.state_of(thread)
        ids = [text for request in state.requests for text in request.texts]
        messages = {row.id: row for row in rows_by_id(db, MessageRow, ids)}
        policy = gateway.policy(db, thread.forge, thread.repo_id)
        bot = known_bot(db, thread.forge)
        bot_id, names = (bot.account.id, spellings(bot)) if bot else ("", [])
        asked = {inbox.place_of(thread), *(each.place.conversation for each in state.requests)}
        assignments = {place: assigned.latest(db, thread.forge, place) for place in asked}
        return cls(thread, state, messages, bot_id, names, policy.instructions, assignments)

    def requests_in(self, prompt_id: str) -> list[Request]:
        return [request for request in self.state.requests if request.prompt == prompt_id]

    def texts_of(self, requests: list[Request]) -> list[MessageRow]:
        return [
            self.messages[text] for each in requests for text in each.texts if text in self.messages
        ]


def places(thread: ThreadRow, requests: list[Request]) -> list[Place]:
    """List where the thread began and where these requests were made."""
    asked = [inbox.place_of(thread), *(request.place.conversation for request in requests)]
    return [place for place in dict.fromkeys(asked) if place.exists][:MOST_PLACES]


def stored_marks(db: Session, thread_id: str, agent: str, conversation: str) -> Marks:
    """Return what a conversation is known to hold."""
    row = db.get(SeenRow, (thread_id, agent, conversation))
    return msgspec.json.decode(row.marks, type=Marks) if row else {}
