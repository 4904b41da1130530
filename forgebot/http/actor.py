"""Says under whose name the page or the API acts on a thread."""

from dataclasses import dataclass

from forgebot.access.basis import Basis, of_account
from forgebot.forges.model import Account
from forgebot.model import phrases
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.store.database import Transaction


@dataclass(frozen=True)
class Actor:
    """Someone who may act on one thread: the admin, or an allowed user who has signed in."""

    account: Account
    """A person's account on the forge, or a stand-in with the name that the admin gave."""
    thread_id: str

    @property
    def name(self) -> str:
        return self.account.login

    @property
    def bases(self) -> tuple[Basis, ...]:
        """What is checked again if the work has to wait: that a person is still allowed."""
        return of_account(self.account)

    def send(self, tx: Transaction, text: str = "", *, directive: str | None = None) -> str:
        """Add a message or a `/command` to the thread, and return its id.

        A person's counts against their own caps, as their comment would. It answers no question.
        """
        message = Message(
            id=inbox.new_id(),
            author=self.account,
            origin="operator",
            directive=directive,
            gist="stop" if phrases.gist(text) == "stop" else None,
            bases=self.bases,
        )
        key = f"operator/{message.id}"
        inbox.add_message(tx, self.thread_id, key, message, text or f"/{directive}")
        return message.id
