"""Applies one forge's allow-lists, and stores the pins that they rest on.

A pin ties a name in the config to the id that first held it, so that whoever takes the name later
gains nothing.
"""

import time
from collections.abc import Mapping
from functools import partial
from typing import cast

import msgspec
import structlog
from sqlmodel import Session, col, select, update

from forgebot.access import rules
from forgebot.access.rules import PinKey
from forgebot.config.settings import ForgeSettings
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.base import Forge
from forgebot.forges.model import Account, Bot, Repo
from forgebot.store.database import Database, Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import AliasRow, ForgeRow, PinRow, RepoRow, ThreadRow

log = structlog.get_logger()

MEMBERSHIP_TRUSTED_SECONDS = 10
_TAKEN = "the name belonged to another {} when it was first seen"


def known_bot(db: Session, forge: str) -> Bot | None:
    """Return the bot's account as it was last stored, without asking the forge."""
    row = row_with(db, ForgeRow, name=forge)
    return msgspec.json.decode(row.bot, type=Bot) if row and row.bot else None


def thread_ref(forge: str, repo_name: str, number: int) -> str:
    """Name a thread as operators see it, such as `home:alice/widgets#12`."""
    return f"{forge}:{repo_name}#{number}"


class Gate:
    """Says whether a user or a repository of one forge is allowed, and knows the bot's account."""

    def __init__(self, forge: Forge, db: Database) -> None:
        self._forge, self._db = forge, db
        self._settings = forge.settings
        self._bot: Bot | None = None
        self._pins: dict[PinKey, str] = {}
        self._admitted: dict[str, Repo] = {}
        self._members: dict[str, tuple[float, bool]] = {}

    async def open(self) -> None:
        """Load the pins and drop those that the config no longer names.

        This needs only the database, so the gateway starts while its forge is down.
        """

        def load(tx: Transaction) -> dict[PinKey, str]:
            name = self._forge.name
            if tx.get(ForgeRow, name) is None:
                tx.add(ForgeRow(name=name, first_start=time.time()))
            pins = {}
            for pin in tx.exec(select(PinRow).where(PinRow.forge == name)).all():
                if rules.is_wanted(key := cast(PinKey, (pin.kind, pin.name)), self._settings):
                    pins[key] = pin.remote_id
                else:
                    tx.delete(pin)
            return pins

        self._pins = await self._db.write(load)

    async def change_lists(self, settings: ForgeSettings) -> None:
        """Switch to the allow-lists of a reloaded config."""
        self._settings = self._forge.settings = settings
        self._admitted, self._members = {}, {}
        await self.open()

    @property
    def last_bot(self) -> Bot | None:
        """The bot's account, if the forge has named it since the gateway started."""
        return self._bot

    def last_admitted(self, repo_id: str) -> Repo | None:
        """Return an allowed repository as it was last seen, if it has been."""
        return self._admitted.get(repo_id)

    async def bot(self, *, fresh: bool = False) -> Bot:
        """Return the bot's account, asking the forge the first time or if `fresh` is set."""
        if fresh or self._bot is None:
            bot = await self._forge.me()
            if bot != self._bot:
                change = update(ForgeRow).where(col(ForgeRow.name) == self._forge.name)
                await self._db.write(
                    lambda tx: tx.exec(change.values(bot=msgspec.json.encode(bot)))
                )
            self._bot = bot
        return self._bot

    async def resolve_names(self) -> list[str]:
        """Pin the users and teams that have no pin, and return those that nobody holds."""
        users = dict.fromkeys([*self._settings.allowed_users, *self._settings.automated_users])
        unknown = []
        for name in users:
            if ("user", name) not in self._pins:
                if account := await self._forge.user(name):
                    await self._pin({("user", name): account.id})
                else:
                    unknown.append(name)
        return unknown + [t for t in self._settings.allowed_teams if not await self._team_id(t)]

    def is_automated(self, account: Account) -> bool:
        """Say whether an account is another bot, by `automated_users` or by its name."""
        listed = rules.is_listed(account, self._settings.automated_users, self._pins)
        return listed or account.login.endswith("[bot]")

    def is_named(self, account: Account) -> bool:
        """Say whether `allowed_users` has an account's login, or had it when that was pinned."""
        names = self._settings.allowed_users
        return account.login.lower() in names or rules.is_listed(account, names, self._pins)

    def may_allow(self, account: Account) -> bool:
        """Say, without any I/O, whether `user_refusal` could let an account through."""
        return bool(self._settings.allowed_teams) or self.is_named(account)

    async def user_refusal(self, account: Account, *, fresh: bool = False) -> str | None:
        """Return why a user may not ask for work, or None if they may.

        The forge's word on a team is remembered for some seconds, unless `fresh` is set.
        """
        if fresh:
            self._members.pop(account.id, None)
        login = account.login.lower()
        if rules.is_wanted(("user", login), self._settings):
            await self._pin({("user", login): account.id})
        if rules.is_listed(account, self._settings.allowed_users, self._pins):
            return None
        if await self._is_in_a_team(account):
            return None
        if login in self._settings.allowed_users:
            return f"the user is not allowed: {_TAKEN.format('account')}"
        return "the user is not in allowed_users" + (
            " or allowed_teams" if self._settings.allowed_teams else ""
        )

    async def trusts(self, author: Account) -> bool:
        """Say whether an author's text may instruct an agent."""
        try:
            return not await self.user_refusal(author)
        except ForgeUnavailable:
            raise
        except ForgeError:
            return False  # A team that the bot may not see vouches for nobody.

    async def repo_refusal(self, repo: Repo) -> str | None:
        """Return why the bot may not work in a repository, or None if it may."""
        # If the lists change meanwhile, the verdict goes into a memory that has been dropped.
        if (admitted := self._admitted).get(repo.id) == repo:
            return None
        patterns = self._settings.allowed_repos
        claims = rules.repo_claims(repo, patterns)
        await self._pin(claims)
        row = await self._db.read(lambda db: db.get(RepoRow, (self._forge.name, repo.id)))
        name = rules.allowed_name(repo, patterns, self._pins, row.allowed_as if row else None)
        if name is None and claims:
            return f"the repository is not allowed: {_TAKEN.format('repository or owner')}"
        if name is None:
            return "the repository is not in allowed_repos"
        if row is None or (row.name, row.allowed_as) != (repo.name, name):
            await self._db.write(lambda tx: self._remember(tx, repo, name))
        admitted[repo.id] = repo
        return None

    def _remember(self, tx: Transaction, repo: Repo, allowed_as: str) -> None:
        """Store a repository's present name, and rename its threads to match."""
        forge = self._forge.name
        if row := tx.get(RepoRow, (forge, repo.id)):
            row.name, row.allowed_as = repo.name, allowed_as
        else:
            tx.add(RepoRow(forge=forge, id=repo.id, name=repo.name, allowed_as=allowed_as))
        for table in (ThreadRow, AliasRow):
            named = select(table).where(table.forge == forge, table.repo_id == repo.id)
            for item in cast("list[ThreadRow | AliasRow]", tx.exec(named).all()):
                item.ref = f"{forge}:{repo.name}#{item.ref.rpartition('#')[2]}"

    async def _is_in_a_team(self, account: Account) -> bool:
        now = time.monotonic()
        members = self._members = {
            user: known
            for user, known in self._members.items()
            if now - known[0] < MEMBERSHIP_TRUSTED_SECONDS
        }
        if known := self._members.get(account.id):
            return known[1]
        is_member = await self._ask_teams(account)
        members[account.id] = now, is_member
        return is_member

    async def _ask_teams(self, account: Account) -> bool:
        """Ask the forge whether an account is in any allowed team.

        A team that cannot be read shuts out no other team's members, and raises rather than say no.
        """
        failures = []
        for team in self._settings.allowed_teams:
            try:
                team_id = await self._team_id(team)
                if team_id and await self._forge.is_member(team_id, account):
                    return True
            except ForgeUnavailable:
                raise
            except ForgeError as error:
                failures.append(error)
        if failures:
            raise failures[0]
        return False

    async def _team_id(self, team: str) -> str | None:
        if ("team", team) not in self._pins and (team_id := await self._forge.team(team)):
            await self._pin({("team", team): team_id})
        return self._pins.get(("team", team))

    async def _pin(self, claims: Mapping[PinKey, str]) -> None:
        """Store the pins that nobody holds yet."""
        for (kind, name), remote_id in claims.items():
            if (kind, name) not in self._pins:
                pin = PinRow(forge=self._forge.name, kind=kind, name=name, remote_id=remote_id)
                self._pins[kind, name] = await self._db.write(partial(_first_pin, pin=pin))
                log.info("pinned", forge=pin.forge, kind=kind, name=name, id=remote_id)


def _first_pin(tx: Transaction, pin: PinRow) -> str:
    if held := tx.get(PinRow, (pin.forge, pin.kind, pin.name)):
        return held.remote_id
    tx.add(pin)
    return pin.remote_id
