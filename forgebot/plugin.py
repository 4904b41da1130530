"""How a feature stands on top of runs, which never import it.

Methods that take a transaction do no other I/O, and what they write commits with their cause.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from sqlmodel import Session
from starlette.routing import BaseRoute

from forgebot.engine.jobs import JobKind
from forgebot.forges.model import Event, Repo
from forgebot.model.command_table import ThreadCommand
from forgebot.model.effects import Effect
from forgebot.model.facts import PluginStatus
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

CommandHandler = Callable[[Transaction, ThreadRow, Message], str | None]
"""Carries out a plugin's `/command`, and returns what `Plugin.intercept_message` would."""


class Plugin:
    protected_comments: ClassVar[tuple[str, ...]] = ()
    """The kinds of its comments (a key up to its first colon) that no run may edit or delete."""

    own_checks: ClassVar[tuple[str, ...]] = ()
    """The commit statuses that it sets itself. Their failure starts no round of CI fixes."""

    # The gateway's life

    def jobs(self) -> Sequence[JobKind]:
        """List the plugin's kinds of background job. Called once, when the gateway starts."""
        return ()

    def routes(self) -> Sequence[BaseRoute]:
        return ()

    def internal_routes(self) -> Sequence[BaseRoute]:
        return ()

    def problems(self, db: Session) -> Iterable[Mapping[str, Any]]:
        """For the operator: each a `subject`, a `text` and an `at`."""
        return ()

    def report(self, db: Session) -> Mapping[str, Any]:
        """More keys for `/v1/state` and the overview."""
        return {}

    def host_changed(self, tx: Transaction, host: str, *, is_lost: bool) -> None:
        """It has been given up, or is back after that."""

    # Threads

    async def event_types(self, forge: str, repo: Repo) -> Collection[str]:
        """The types of `Happened` event to look for in this allowed repository."""
        return ()

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        """Every event of a forge, from anyone, and perhaps more than once.

        A `Happened` is in an allowed repository, and never the bot's own doing.
        """

    def commands(self) -> Sequence[ThreadCommand[CommandHandler]]:
        """List the plugin's `/commands`. Each appears in `/help`, and goes to its handler."""
        return ()

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> str | None:
        """Before the state machine does. To take the message, return a reply, or an empty one."""
        return None

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        """At `/stop`. Whether there was anything to drop."""
        return False

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        """Results are among the effects, as `Settle`."""

    def thread_status(self, db: Session, thread: ThreadRow) -> PluginStatus | None:
        """After a change to it, call `inbox.mark_due`."""
        return None

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        """More lines for the note that tells an agent its tools."""
        return ()

    def tool_servers(self, db: Session, thread: ThreadRow) -> Iterable[str]:
        """For the run that is being launched. `forgebot-agent NAME --mcp` serves each."""
        return ()
