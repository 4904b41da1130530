"""Adds context to the prompts that a runner fetches, and remembers what each conversation holds.

The state machine stores a prompt with only its requests. The rest is added on the way out, so no
transaction waits for the forge. What is kept in memory saves requests and repetition: after a
restart, or on another gateway, the thread is read again and an agent may be told something twice.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import structlog
from msgspec.structs import replace

from forgebot.context import assigned, compose, guidance, situation
from forgebot.context.compose import Marks
from forgebot.context.reads import KnownInstructions, Reads
from forgebot.context.situation import Situation
from forgebot.context.tables import SeenRow
from forgebot.errors import ForgebotError
from forgebot.forges.model import Event, Place, Repo, Topic, Written
from forgebot.gateway import Gateway, GatewayPlugin
from forgebot.model.effects import Effect, Release
from forgebot.model.state import Request, Run, ThreadState
from forgebot.runs.posting import is_status
from forgebot.runs.thread_output import add_history, post_comment
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import PostRow, SessionRow, ThreadRow
from forgebot_agents import wire

log = structlog.get_logger()

JUST_OPENED_SECONDS = 5
"""An issue that is younger than this is taken from its webhook, which has all of it."""
IDLE_SECONDS = 3600
COMPOSED_ON_THE_LOOP = 4000
_FAILED = "Could not read the thread. Read it with `forgebot-agent view`."


@dataclass
class _Conversation:
    """What the agent of one attempt has been told."""

    attempt: int
    agent: str
    id: str | None
    held: Marks
    """What it is known to have taken in. Only this is stored."""
    sent: dict[str, Marks] = field(default_factory=dict)
    """What each prompt of this attempt adds, by the prompt's id."""
    requests: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class _Session:
    """What this gateway remembers of a session."""

    used_at: float = field(default_factory=time.monotonic)
    reads: Reads | None = None
    conversation: _Conversation | None = None
    texts: dict[str, str] = field(default_factory=dict)
    """The latest prompt's context by its id, for a runner that fetches the command again."""


class Context(GatewayPlugin):
    """Gives every agent its thread, the guidance and the instructions, each of them once."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._sessions: dict[str, _Session] = {}
        self._opened: dict[tuple[str, Place], Topic] = {}
        self._instructions = KnownInstructions()

    # Reading ahead

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        if self.gateway.db.server:
            return  # Other gateways get some of the events, so those seen here prove nothing.
        written = event if isinstance(event, Written) else None
        if written and written.edit and is_status(written.remark.text):
            return  # Status comments are edited all the time, and no prompt shows them.
        for session in list(self._sessions.values()):
            if session.reads and session.reads.forge.name == forge:
                session.reads.hear(event)
        key = forge, event.subject.place
        self._opened = {k: each for k, each in self._opened.items() if k != key and _is_young(each)}
        is_new = written and not (written.edit or polled) and written.subject.place.kind == "issue"
        if written and is_new and written.remark.kind == "body":
            self._opened[key] = Topic(subject=event.subject, body=written.remark, comment_count=0)

    def passed_over(self, forge: str, place: Place) -> None:
        self._opened.pop((forge, place), None)
        for session in list(self._sessions.values()):
            if session.reads and session.reads.forge.name == forge:
                session.reads.outdate(place)

    def launched(
        self, thread: ThreadRow, state: ThreadState, repo: Repo, topics: Sequence[Topic]
    ) -> None:
        run = state.run
        if not (run and run.session and state.joined) or run.options.commands:
            return
        for name, other in list(self._sessions.items()):
            if time.monotonic() - other.used_at > IDLE_SECONDS:
                self._sessions.pop(name, None)
        opened = self._opened.get((thread.forge, run.place))
        urls = {request.url for request in state.joined}
        if opened and opened.body.url in urls and _is_young(opened):
            topics = [*topics, opened]
        is_wanted = any(self._wants_thread(agent, run) for agent in run.sequence)
        places = situation.places(thread, state.joined) if is_wanted else []
        reads = Reads(self.gateway.forges[thread.forge], self.gateway.gates[thread.forge], repo.id)
        reads.begin(repo, places, topics, urls)
        self._session(run.session).reads = reads

    def branches_listed(self, session_id: str, repo: Repo, tips: Mapping[str, str]) -> None:
        """Learn the default branch's tip from a checkout, and so whether instructions changed."""
        session, commit = (
            self._sessions.get(session_id),
            tips.get(f"refs/heads/{repo.default_branch}"),
        )
        if session and session.reads and commit:
            session.reads.begin_instructions(repo, commit, self._instructions)

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Release):
                self._sessions.pop(effect.session, None)

    # Prompts

    async def add_to(
        self, session_id: str, command: wire.Start | wire.Deliver, now: Situation, until: float
    ) -> wire.Command:
        """Return the command with what its agent lacks. This gives up on the forge at `until`."""
        run, prompt = now.state.run, command.prompt
        is_current = run and run.session == session_id and run.attempts == command.attempt
        if not (run and run.attempt and is_current and now.thread.forge):
            return command
        if prompt.id == run.work.reminder:
            return command  # Its answer is not posted, so news must wait for a real request.
        session = self._session(session_id)
        if (text := session.texts.get(prompt.id)) is None:
            try:
                async with asyncio.timeout_at(until + 2):
                    text = await self._write(session, run, command, now, until)
            except Exception as error:
                # The request matters more than its background.
                is_expected = (
                    isinstance(error, ForgebotError | TimeoutError) or self.gateway.closing
                )
                log.warning("context left out", error=repr(error), exc_info=not is_expected)
                text, session.reads = _FAILED, None
            session.texts = {prompt.id: text}
        if not text:
            return command
        if isinstance(command, wire.Start):
            # A watcher's terminal shows the prompt and not the note, so the request stays in view.
            return replace(command, note=f"{command.note}\n\n{text}")
        return replace(command, prompt=replace(prompt, text=f"{text}\n\n{prompt.text}"))

    async def _write(
        self,
        session: _Session,
        run: Run,
        command: wire.Start | wire.Deliver,
        now: Situation,
        until: float,
    ) -> str:
        assert run.attempt
        agent, is_start = run.attempt.agent, isinstance(command, wire.Start)
        if not (is_start or self._wants_thread(agent, run)):
            return ""
        conversation = await self._conversation(session, run, command, now.thread)
        prompt_id, requests = command.prompt.id, now.requests_in(command.prompt.id)
        seen = dict(conversation.held)
        for earlier_id, earlier in conversation.sent.items():
            seen |= earlier if earlier_id != prompt_id else {}
        if session.reads is None:
            forge, gate = (
                self.gateway.forges[now.thread.forge],
                self.gateway.gates[now.thread.forge],
            )
            session.reads = Reads(forge, gate, now.thread.repo_id)
        quoted = {row.url: compose.digest(row.text) for row in now.texts_of(requests) if row.url}
        quoted |= assigned.quoted(now.assignments.values(), now.texts_of(requests))
        jobs = [self._advice(session.reads, run, now, seen, until)] if is_start else []
        if self._wants_thread(agent, run):
            jobs.append(self._thread(session.reads, run, now, requests, seen, quoted, until))
        written = await asyncio.gather(*jobs)
        marks = {key: mark for _, more in written for key, mark in more.items()}
        if not self._is_command(agent):
            conversation.sent[prompt_id] = marks | quoted
            conversation.requests[prompt_id] = [request.id for request in requests]
        elif is_start:
            # A program forgets each turn, and the runner gives it the first prompt's note again.
            conversation.held = marks
        return "\n\n".join(text for text, _ in written if text)

    async def _conversation(
        self, session: _Session, run: Run, command: wire.Start | wire.Deliver, thread: ThreadRow
    ) -> _Conversation:
        if session.conversation is None or session.conversation.attempt != command.attempt:
            assert run.attempt
            agent, held = run.attempt.agent, Marks()
            resumed = run.conversations.get(agent)
            name = command.conversation if isinstance(command, wire.Start) else resumed
            if name:
                held = await self.gateway.db.read(
                    lambda db: situation.stored_marks(db, thread.id, agent, name)
                )
            session.conversation = _Conversation(command.attempt, agent, name, held)
        return session.conversation

    async def _advice(
        self, reads: Reads, run: Run, now: Situation, seen: Marks, until: float
    ) -> tuple[str, Marks]:
        found, gateway = await reads.instructions(until), self.gateway
        if found.mistakes:
            text = gateway.mask(guidance.complaint(found))
            await gateway.db.write(lambda tx: _complain(tx, now.thread, run, text))
        return guidance.compose(run.options.access, now.instructions, found, seen, gateway.mask)

    async def _thread(
        self,
        reads: Reads,
        run: Run,
        now: Situation,
        requests: list[Request],
        seen: Marks,
        quoted: Marks,
        until: float,
    ) -> tuple[str, Marks]:
        rows = now.texts_of(requests)
        places = situation.places(now.thread, requests)
        snapshots = await asyncio.gather(*(reads.snapshot(each, rows, until) for each in places))
        snapshots = [assigned.as_assigned(s, now.assignments.get(s.place)) for s in snapshots]
        reader = compose.Reader(
            bot_id=now.bot_id,
            bot_names=now.bot_names,
            seen=seen,
            quoted=quoted,
            withheld={row.url for row in now.messages.values() if row.url} - quoted.keys(),
            is_reviewer=run.options.is_review,
            mask=self.gateway.mask,
        )
        size = sum(len(remark.text) + 50 for each in snapshots for remark in each.remarks)
        if size <= COMPOSED_ON_THE_LOOP:
            return compose.compose(snapshots, reader)
        return await asyncio.to_thread(compose.compose, snapshots, reader)

    # What arrived

    def record(self, tx: Transaction, row: SessionRow, event: wire.Event) -> None:
        """Store what a conversation holds, once its runner reports that the agent has taken it."""
        session = self._sessions.get(row.id)
        if session is None or (conversation := session.conversation) is None:
            return
        match event:
            case wire.Conversing() if event.agent == conversation.agent:
                conversation.id = event.conversation
            case wire.Taken() if event.attempt == conversation.attempt:
                conversation.held = conversation.held | conversation.sent.get(event.prompt, {})
            case wire.TurnCompleted() if event.attempt == conversation.attempt:
                ids = [each for p in event.prompts for each in conversation.requests.get(p, ())]
                if ids:
                    conversation.held = conversation.held | compose.answer_marks(row.id, ids)
            case _:
                return
        if conversation.id and conversation.held:
            tx.merge(
                SeenRow(
                    thread_id=row.thread_id,
                    agent=conversation.agent,
                    conversation=conversation.id,
                    marks=msgspec.json.encode(conversation.held),
                    at=time.time(),
                )
            )

    def _session(self, session_id: str) -> _Session:
        session = self._sessions.setdefault(session_id, _Session())
        session.used_at = time.monotonic()
        return session

    def _is_command(self, agent: str) -> bool:
        profile = self.gateway.profiles.get(agent)
        return profile is None or profile.protocol == "command"

    def _wants_thread(self, agent: str, run: Run) -> bool:
        table = self.gateway.settings.agents.get(agent)
        chosen = table.context if table else None
        return (run.options.is_review or not self._is_command(agent)) if chosen is None else chosen


def _is_young(topic: Topic) -> bool:
    """Say whether an issue was just opened. A forge with another clock only costs a request."""
    return abs(time.time() - topic.body.created_at) < JUST_OPENED_SECONDS


def _complain(tx: Transaction, thread: ThreadRow, run: Run, text: str) -> None:
    """Tell a thread of a mistake in the repository's file, once for each mistake."""
    key = f"repo-file:{thread.id}:{compose.digest(text)}"
    if row_with(tx, PostRow, key=key) is None:
        post_comment(tx, thread, key, run.place, text, run_id=run.id)
        add_history(tx, thread, "session", text, run_id=run.id)
