"""Asks a forge what a signed-in person may see, and whether they may act on a thread."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import structlog
from msgspec import Struct
from sqlmodel import Session, col, or_, select

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Account, Place
from forgebot.gateway import Gateway
from forgebot.reports.sight import Sight
from forgebot.runs import inbox
from forgebot.store.tables import AliasRow, IgnoredRow, RepoRow, ThreadRow

if TYPE_CHECKING:
    from forgebot.forges.sign_in import Right, SignIn

log = structlog.get_logger()

AT_ONCE = 8
PATIENCE_SECONDS = 10
"""How long the forge may take over one repository."""
MOST_THREADS = 500
"""How many of a repository's latest threads are asked about, where some may be confidential."""


class Standing(Struct, frozen=True, kw_only=True):
    """What a forge said about a person at one time. It is stored, so fields are only added."""

    account: Account
    at: float
    may_act: bool
    repo_ids: frozenset[str]
    thread_ids: frozenset[str]
    """These two are as in `Sight`."""
    asked: frozenset[str]
    """Every repository that was asked about."""
    read_in_part: frozenset[str]
    """The repositories in which each thread was asked about."""
    is_complete: bool
    """False if the forge did not answer about some repository, which is then out of sight."""

    def sight(self, forge: str) -> Sight:
        return Sight(forge, self.repo_ids, self.thread_ids)


def repos_in_use(db: Session, gateway: Gateway, forge: str) -> set[str]:
    """List the repositories about which the page has anything to show."""
    threads = select(ThreadRow.id).filter_by(forge=forge, repo_id=RepoRow.id)
    ignored = select(IgnoredRow.key).filter_by(forge=forge, repo_id=RepoRow.id)
    has_any = or_(threads.exists(), ignored.where(IgnoredRow.reason != "").exists())
    found = set(db.exec(select(RepoRow.id).where(RepoRow.forge == forge, has_any)))
    return found.union(*(plugin.repos_in_use(db, forge) for plugin in gateway.plugins))


def has_gaps(db: Session, gateway: Gateway, forge: str, known: Standing) -> bool:
    """Tell whether a repository or a thread has appeared that the forge was not asked about."""
    if repos_in_use(db, gateway, forge) - known.asked:
        return True
    if not known.read_in_part:
        return False
    lately = select(ThreadRow.id).where(ThreadRow.updated_at > known.at)
    lately = lately.where(Sight(forge, known.read_in_part).threads())
    return not known.thread_ids.issuperset(db.exec(lately))


async def ask(gateway: Gateway, asking: "SignIn", account: Account) -> Standing:
    """Ask about every repository in use. Raises `ForgeError` if the forge answers about none."""
    forge, began, turn = asking.forge.name, time.time(), asyncio.Semaphore(AT_ONCE)
    gate = gateway.gates[forge]
    is_allowed = await gate.trusts(account)
    asked = await gateway.db.read(lambda db: repos_in_use(db, gateway, forge))
    whole, in_part, threads, failures = set[str](), set[str](), set[str](), list[str]()

    async def look(repo_id: str) -> None:
        try:
            async with turn, asyncio.timeout(PATIENCE_SECONDS):
                right = await asking.right(account, repo_id)
                if right == "write" or (right == "read" and is_allowed):
                    whole.add(repo_id)
                elif right == "read_some" and is_allowed:
                    places = await gateway.db.read(lambda db: _latest_threads(db, forge, repo_id))
                    threads.update(await _open_to(asking, places))
                    in_part.add(repo_id)
        except (ForgeError, TimeoutError) as error:
            failures.append(str(error) or f"no answer in {PATIENCE_SECONDS} s")

    await asyncio.gather(*map(look, asked))
    if failures and len(failures) == len(asked):
        raise ForgeUnavailable(failures[0])
    if failures:
        log.warning("repositories not shown", person=account.login, error=failures[0])
    return Standing(
        account=account,
        at=began,
        may_act=is_allowed and not gate.is_automated(account),
        repo_ids=frozenset(whole),
        thread_ids=frozenset(threads),
        asked=frozenset(asked),
        read_in_part=frozenset(in_part),
        is_complete=not failures,
    )


async def why_not_act(
    gateway: Gateway, asking: "SignIn", account: Account, thread: ThreadRow
) -> str | None:
    """Say why a comment by this person would not count in a thread now, or return None."""
    gate = gateway.gates[thread.forge]
    if refusal := await gate.user_refusal(account, fresh=True):
        return refusal
    if gate.is_automated(account):
        return "the account is in automated_users"
    if refusal := await gate.repo_refusal(await asking.forge.repo(thread.repo_id)):
        return refusal
    places = await gateway.db.read(lambda db: _places(db, [thread.id]))
    if not places[thread.id]:
        return "this thread has no issue or pull request to comment on"
    right: Right | None = await asking.right(account, thread.repo_id)
    if right is None or (right == "read_some" and not await _open_to(asking, places)):
        return "the forge no longer shows you this thread"
    if right == "write":
        return None
    for place in places[thread.id]:
        if not await asking.is_locked(place):
            return None
    return "the conversation is locked"


def _latest_threads(db: Session, forge: str, repo_id: str) -> dict[str, list[Place]]:
    own = select(ThreadRow.id).filter_by(forge=forge, repo_id=repo_id)
    return _places(db, db.exec(own.order_by(col(ThreadRow.updated_at).desc()).limit(MOST_THREADS)))


def _places(db: Session, thread_ids: Iterable[str]) -> dict[str, list[Place]]:
    """List the issues and pull requests of each thread."""
    found = defaultdict[str, list[Place]](list, {thread_id: [] for thread_id in thread_ids})
    for alias in db.exec(select(AliasRow).where(col(AliasRow.thread_id).in_(list(found)))):
        found[alias.thread_id].append(inbox.place_of(alias))
    return found


async def _open_to(asking: "SignIn", threads: dict[str, list[Place]]) -> set[str]:
    """Select the threads of which the person can open every issue and pull request.

    One that has none is left out, since nothing says what its work is about.
    """
    shown = await asking.visible([place for places in threads.values() for place in places])
    return {name for name, places in threads.items() if places and shown.issuperset(places)}
