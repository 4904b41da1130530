"""The hooks by which a feature extends the gateway. The core calls them, and imports no feature."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from sqlmodel import Session
from starlette.routing import BaseRoute

from forgebot.engine.jobs import JobKind
from forgebot.forges.model import Event, Place, Repo, RepoEvent, Topic
from forgebot.model.command_table import ThreadCommand
from forgebot.model.effects import Effect
from forgebot.model.facts import PluginStatus
from forgebot.model.inputs import Message
from forgebot.model.run_options import RunOptions
from forgebot.model.state import ThreadState
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow, ThreadRow
from forgebot_agents.wire import Described, Equipped, Traffic

CommandHandler = Callable[[Transaction, ThreadRow, Message], str | None]
"""Carries out a plugin's `/command`, and returns what `Plugin.intercept_message` would."""


class Plugin:
    """A feature's hooks into the gateway. Override those that you need; the rest do nothing.

    Subclass `GatewayPlugin`, and list the class in `app/plugins.py`. Plugins are called in that
    order.

    A hook that is given `tx` runs inside a write transaction: what it writes commits together with
    its cause, and an exception undoes both, so that the step is tried again. One that is given `db`
    may only read. Both kinds run on a database thread, and must be quick and do no other I/O. Async
    hooks run on the event loop.
    """

    protected_comments: ClassVar[tuple[str, ...]] = ()
    """Kinds of comment (a post's key up to its first colon) that no run may edit or delete."""

    own_checks: ClassVar[tuple[str, ...]] = ()
    """Names of commit statuses that the plugin sets. Their failure starts no round of CI fixes."""

    # The gateway's life

    def jobs(self) -> Sequence[JobKind]:
        """List the plugin's kinds of background job. Called once, when the gateway starts.

        List every kind that the plugin ever wakes, since waking an unknown one raises.
        """
        return ()

    def routes(self) -> Sequence[BaseRoute]:
        """List routes to add to the public listener. Each must check its caller's rights itself."""
        return ()

    def internal_routes(self) -> Sequence[BaseRoute]:
        """List routes to add to the internal listener, which runners and agents call.

        Each must check the run's token itself, for example with `proxy.auth.calling_agent`.
        """
        return ()

    def problems(self, db: Session) -> Iterable[Mapping[str, Any]]:
        """List what the operator should look into, for the overview page and `/v1/state`.

        Each entry has a `subject`, a `text`, and `at`, the time when the problem began.
        """
        return ()

    def report(self, db: Session) -> Mapping[str, Any]:
        """Return extra top-level keys for `/v1/state` and the overview page.

        Only the holders of a token get them. `PageExtension.report_within` is for everybody else.
        """
        return {}

    def repos_in_use(self, db: Session, forge: str) -> Iterable[str]:
        """List ids of repositories that the plugin's pages show, though they may have no thread.

        The forge is asked whether a signed-in person may see them.
        """
        return ()

    def host_changed(self, tx: Transaction, host: str, *, is_lost: bool) -> None:
        """React to a host being given up as lost, or coming back after that."""

    # Threads

    async def event_types(self, forge: str, repo: Repo) -> Collection[str]:
        """Name the types of `RepoEvent` that the plugin wants from this allowed repository.

        The forge is only asked about types that some plugin wants. Called at every poll and for
        many webhooks, so it should be cheap.
        """
        return ()

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        """React to an event from a forge, which a webhook or (if `polled`) a poll has found.

        The same event may come more than once, and from anyone, so check the sender's rights. Only
        a `RepoEvent` is known to be in an allowed repository and not the bot's own doing. If this
        raises, the event is read again later.
        """

    async def claims(self, forge: str, event: RepoEvent) -> bool:
        """Say whether the plugin starts its own work for this assignment or request for review.

        The gateway then starts none for it.
        """
        return False

    def commands(self) -> Sequence[ThreadCommand[CommandHandler]]:
        """List the plugin's `/commands`. Each appears in `/help`, and goes to its handler.

        No two commands may share a word. A plugin's command is not offered to `intercept_message`.
        """
        return ()

    def intercept_message(self, tx: Transaction, thread: ThreadRow, message: Message) -> str | None:
        """Look at an allowed user's message before the state machine does, and perhaps handle it.

        Return None to let it pass. Return a string to handle it: the string is posted as the reply
        unless it is empty, and neither later plugins nor an agent get the message. Not called for
        `/stop`, for the gateway's own messages, for an assignment, or for an edit whose author is
        unknown.
        """
        return None

    def passed_over(self, forge: str, place: Place) -> None:
        """Learn that someone wrote a comment here which gives no event, since it can start nothing.

        Most comments by strangers are such. Called on the event loop, and it must not wait.
        """

    def stop(self, tx: Transaction, thread: ThreadRow, person: str) -> bool:
        """Cancel the plugin's work in a thread where `person` wrote `/stop`.

        Return True if anything was cancelled, so that the reply can say so.
        """
        return False

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        """React to a decision of the thread's state machine, whose effects have just been written.

        A `Settle` effect gives the result of a message, and `RecordRun` a change to a run. `thread`
        may still hold the values from before the decision.
        """

    def thread_status(self, db: Session, thread: ThreadRow) -> PluginStatus | None:
        """Describe what the plugin has going on in a thread, for `/status` and the thread lists.

        The lists keep a copy, so call `inbox.mark_due` whenever the answer changes.
        """
        return None

    def prompt_lines(self, db: Session, thread: ThreadRow, options: RunOptions) -> Iterable[str]:
        """List lines to add to the agent's instructions. Called when a session is launched."""
        return ()

    def status_lines(self, db: Session, thread: ThreadRow, run_id: str) -> Iterable[str]:
        """List lines of Markdown for a run's status comment. Call `inbox.mark_due` on a change."""
        return ()

    def run_details(self, db: Session, run_id: str) -> Mapping[str, Any]:
        """Return extra keys for a run's report, which its page and `forgebot why` show."""
        return {}

    def granted_hosts(self, db: Session, thread: ThreadRow) -> Iterable[str]:
        """List more public hosts for the sealed run that is being launched."""
        return ()

    def traffic_reported(self, tx: Transaction, session: SessionRow, news: Traffic) -> None:
        """Learn what a sealed run has reached, or was refused, since its last report."""

    def environment_reported(
        self, tx: Transaction, session: SessionRow, news: Described | Equipped
    ) -> None:
        """Learn that a runner has found an `[environment]`, or how preparing it has gone."""

    def tool_servers(self, db: Session, thread: ThreadRow) -> Iterable[str]:
        """Name the MCP servers to give the run that is being launched.

        The runner starts each as `forgebot-agent NAME --mcp`.
        """
        return ()

    def launched(
        self, thread: ThreadRow, state: ThreadState, repo: Repo, topics: Sequence[Topic]
    ) -> None:
        """Learn that a run's session has been started, with what the launch read of the forge.

        Called on the event loop, and only on the gateway that made the launch. It must not wait.
        """
