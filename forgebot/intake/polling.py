"""Asks one forge what has happened, alone or as the safety net behind its webhooks."""

import hashlib
import time

import msgspec
import structlog
from sqlmodel import col, update

from forgebot.engine.turns import Turns
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Cursor, Event, Repo, Written
from forgebot.forges.watcher import PollHint
from forgebot.gateway import Gateway
from forgebot.intake import repo_events, triggers
from forgebot.retry import backoff
from forgebot.store import flags
from forgebot.store.database import Transaction
from forgebot.store.tables import ForgeRow, InboundEventRow, RepoRow
from forgebot.webhook_recorder import wake_reader

log = structlog.get_logger()

AT_ONCE = 8
IDENTITY_SECONDS = 600
WEBHOOK_HEAD_START = 20
"""Seconds that a polled edit waits for its webhook, which alone proves who made it."""


class Poller:
    """Polls one forge: finds its allowed repositories, and stores the news from each."""

    def __init__(self, gateway: Gateway, name: str) -> None:
        self._gateway, self._name = gateway, name
        self._forge, self._gate = gateway.forges[name], gateway.gates[name]
        self._seconds = self._forge.settings.poll_seconds
        self._repos: dict[str, Repo] = {}
        self._turns = Turns(each=1, in_all=AT_ONCE)
        self._failing_turns = Turns(each=1, in_all=AT_ONCE)
        self._identified_at: float | None = None
        self._lists = self._forge.settings
        self._own_next_poll: float | None = None
        self._unresolved, self._began = "", time.time()
        self._failures: dict[str | None, int] = {}
        self._found: dict[str, set[bytes]] = {}
        self._resting: dict[str, float] = {}

    async def cycle(self) -> float:
        """Refresh identities and repositories, then wake each repository's own poll."""
        began = time.time()
        try:
            await self._identify()
            if due_at := await self._gateway.db.write(self._claim_round):
                return due_at
            await self._discover()
        except ForgeError as error:
            reason = self._complain(None, error)
            await self._gateway.db.write(lambda tx: self._give_up_round(tx, reason))
            wait = self._pause(None, error, self._seconds or 60)
        else:
            self._failures.pop(None, None)
            wait = self._seconds or IDENTITY_SECONDS
        for repo_id in self._repos if self._seconds else ():
            self._gateway.engine.wake(f"repo:{self._name}/{repo_id}")
        return began + wait

    def _claim_round(self, tx: Transaction) -> float | None:
        """Claim this round of polls. If another gateway has made it, return the next one's time."""
        forge, now = tx.get_one(ForgeRow, self._name), time.time()
        following = now + (self._seconds or IDENTITY_SECONDS)
        # After a start or a change of the lists, there may be news that no other has looked for.
        is_others = self._own_next_poll not in (None, forge.next_poll_at)
        if is_others and now < (forge.next_poll_at or 0) <= following:
            return forge.next_poll_at
        forge.next_poll_at = self._own_next_poll = following
        return None

    def _give_up_round(self, tx: Transaction, reason: str) -> None:
        """Record a failed round, and leave it to the next gateway, which may have better luck."""
        forge = tx.get_one(ForgeRow, self._name)
        forge.error = reason
        if forge.next_poll_at == self._own_next_poll:
            forge.next_poll_at = None

    async def _identify(self) -> None:
        """Look up the bot's account and the allowed users and teams, when that is due."""
        now = time.monotonic()
        if self._lists is not self._forge.settings:
            self._lists, self._identified_at = self._forge.settings, None
            self._own_next_poll = None
        if self._identified_at is None or now - self._identified_at >= IDENTITY_SECONDS:
            await self._gate.bot(fresh=True)
            try:
                for name in await self._gate.resolve_names():
                    log.warning("no such user or team", forge=self._name, name=name)
                self._unresolved = ""
            except ForgeUnavailable:
                raise
            except ForgeError as error:
                # A team that the bot may not see must not silence the listed users.
                self._unresolved = self._complain(None, error)
            self._identified_at = now

    async def _discover(self) -> None:
        """List the allowed repositories. This also pins their names, so it runs even with polling
        off.
        """
        clock, now = await self._forge.clock(), time.time()
        listed = await self._forge.repos()
        repos = {repo.id: repo for repo in listed if not await self._gate.repo_refusal(repo)}

        def begin(tx: Transaction) -> None:
            forge = tx.get_one(ForgeRow, self._name)
            forge.error = self._unresolved
            # A cursor that an earlier release left must not set off what people did under it.
            started = str(clock - (now - self._began))
            flags.first_value(tx, triggers.floor_flag(self._name), started)
            if self._seconds:
                # One that is found late starts from the last look, not from its whole past.
                floor = forge.poll_floor or clock - (now - forge.first_start)
                cursor = msgspec.json.encode(Cursor(floor=floor, since=floor))
                mine = update(RepoRow).where(col(RepoRow.forge) == self._name)
                for repo_id in repos.keys() - self._repos.keys():
                    new = mine.where(col(RepoRow.id) == repo_id, col(RepoRow.cursor).is_(None))
                    tx.exec(new.values(cursor=cursor))
                forge.polled_at, forge.poll_floor = now, clock

        await self._gateway.db.write(begin)
        self._repos = repos

    async def poll(self, repo_id: str) -> None:
        """Ask the forge for one repository's news, and store what is new."""
        repo, db = self._repos.get(repo_id), self._gateway.db
        if repo is None or self._resting.get(repo_id, 0) > time.monotonic():
            return
        self._gateway.stalls.from_now_on(self._name, repo_id)
        turns = self._failing_turns if repo_id in self._failures else self._turns
        async with turns.take(repo_id):
            row = await db.read(lambda db: db.get_one(RepoRow, (self._name, repo_id)))
            try:
                before = msgspec.json.decode(row.cursor or b"", type=Cursor)
                texts, cursor = await self._forge.poll(repo, before)
                others = repo_events.in_poll(self._gateway, self._name, repo, texts, before, cursor)
                events: list[Event | PollHint] = [*texts, *await others]
            except ForgeError as error:
                reason = self._complain(repo, error)
                self._resting[repo_id] = time.monotonic() + self._pause(repo_id, error, 60)
                await db.write(lambda tx: self._row(tx, repo).sqlmodel_update({"error": reason}))
            else:
                self._failures.pop(repo_id, None)
                # Polls overlap, so most of what one finds was stored by the last.
                found = {hashlib.sha256(msgspec.json.encode(e)).digest(): e for e in events}
                known = self._found.get(repo_id, set())
                new = [event for digest, event in found.items() if digest not in known]
                if new or cursor != before or row.error:
                    await db.write(lambda tx: self._keep(tx, repo, new, cursor))
                self._found[repo_id] = set(found)

    def _row(self, tx: Transaction, repo: Repo) -> RepoRow:
        return tx.get_one(RepoRow, (self._name, repo.id))

    def _keep(
        self, tx: Transaction, repo: Repo, events: list[Event | PollHint], cursor: Cursor
    ) -> None:
        """Store polled events, and move the cursor past them in the same transaction."""
        now = time.time()
        for event in events:
            is_edit = isinstance(event, Written) and event.edit is not None
            waits = is_edit and self._forge.settings.webhook_secret
            inbound = InboundEventRow(
                forge=self._name,
                kind="poll",
                polled=True,
                payload=msgspec.json.encode(event),
                received_at=now,
                due_at=now + min(WEBHOOK_HEAD_START, 5 * self._seconds) if waits else 0,
            )
            tx.add(inbound)
        row = self._row(tx, repo)
        row.cursor, row.error = msgspec.json.encode(cursor), ""
        if events:
            wake_reader(tx, self._name)

    def _pause(self, key: str | None, error: ForgeError, longest: float) -> float:
        self._failures[key] = self._failures.get(key, 0) + 1
        asked = error.retry_after if isinstance(error, ForgeUnavailable) else 0
        return max(asked, backoff(self._failures[key], 0.5, min(longest, 10 * self._seconds or 60)))

    def _complain(self, repo: Repo | None, error: ForgeError) -> str:
        reason = self._gateway.mask(str(error))
        log.warning("poll failed", forge=self._name, repo=repo and repo.name, error=reason)
        return reason
