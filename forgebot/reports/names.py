"""Finds the thread or run that a person names by an id, a ref or a URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from sqlmodel import Session, and_, col, select

from forgebot.errors import Conflict, NotFound
from forgebot.gateway import Gateway
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.store.tables import AliasRow, RepoRow, RunRow, ThreadRow

_NUMBER = r"(?P<number>[0-9]{1,9})"
_REF = re.compile(rf"(?:(?P<forge>[\w-]+):)?(?P<repo>[^\s:#!]+)(?P<sign>[#!]){_NUMBER}")
_FORGE_PATH = re.compile(
    rf"/(?P<repo>[^?#]+?)(?:/-)?/(?P<kind>issues|work_items|pulls?|merge_requests)/{_NUMBER}"
    r"(?:[/?#].*)?"
)
_OUR_URL = re.compile(r"https?://.*/runs/([\w-]+)(?:[/?#].*)?")


@dataclass(frozen=True)
class Ref:
    """An issue or pull request as a person names it, in lower case."""

    forge: str | None
    repo: str
    number: int
    kind: str | None = None
    """Set only where it matters: GitLab numbers issues and merge requests apart."""

    def __str__(self) -> str:
        return f"{self.forge or ''}:{self.repo}#{self.number}"


def parse(name: str, forge_urls: Mapping[str, str]) -> Ref | None:
    """Read a ref such as `home:alice/widgets#12`, or a forge's URL. Returns None for other text."""
    name = name.strip().lower()
    for forge, url in forge_urls.items():
        path = name.removeprefix(url.lower())
        if found := _FORGE_PATH.fullmatch(unquote(path)):
            kind = "issue" if found["kind"] in ("issues", "work_items") else "pull"
            return Ref(forge, found["repo"], int(found["number"]), kind if "/-/" in path else None)
    if found := _REF.fullmatch(name):
        only = "pull" if found["sign"] == "!" else None
        return Ref(found["forge"], found["repo"], int(found["number"]), only)
    return None


def ref_of(gateway: Gateway, name: str) -> Ref | None:
    return parse(name, {forge: table.url for forge, table in gateway.settings.forges.items()})


def find_thread(db: Session, gateway: Gateway, name: str, sight: Sight = EVERYTHING) -> ThreadRow:
    """Find the one thread that `name` means, or raise `NotFound` or `Conflict`.

    A thread that is out of `sight` is treated as if it did not exist.
    """
    seen = select(ThreadRow).where(sight.threads())
    if run := _named_run(db, name, sight):
        return db.get_one(ThreadRow, run.thread_id)
    if (thread := db.get(ThreadRow, name.strip().lower())) and sight.covers(thread):
        return thread
    ref = ref_of(gateway, name)
    found = list(filter(sight.covers, _with_alias(db, ref))) if ref else []
    if not found and "#" in name:
        found = list(db.exec(seen.where(ThreadRow.ref == name.strip())))
    if not found and "://" in name:
        # A forge may call itself by another address than the one we reach it at.
        found = list(db.exec(seen.where(ThreadRow.url == name.partition("#")[0])))
    if len(found) > 1:
        choices = ", ".join(f"{thread.id} ({thread.kind} {thread.ref})" for thread in found)
        raise Conflict(f"{name} could be {choices}. Give the id or the URL.")
    if not found:
        raise NotFound(f"No thread or run is called {name}.")
    return found[0]


def find_run(db: Session, gateway: Gateway, name: str, sight: Sight = EVERYTHING) -> RunRow:
    """Find the run that `name` means. A thread's name leads to its latest run."""
    if run := _named_run(db, name, sight):
        return run
    thread = find_thread(db, gateway, name, sight)
    if run := db.get(RunRow, thread.run or ""):
        return run
    raise NotFound(f"{thread.ref} has no run on record.")


def run_id_in(name: str) -> str:
    """Return the run id that `name` holds, if it is one, a session's or the URL of a run's page."""
    name = name.strip().lower()
    linked = _OUR_URL.fullmatch(name)
    # A run's second session is called RUN.2.
    return linked[1] if linked else re.sub(r"\.[0-9]+$", "", name)


def _named_run(db: Session, name: str, sight: Sight) -> RunRow | None:
    run = db.get(RunRow, run_id_in(name))
    return run if run and sight.covers(db.get_one(ThreadRow, run.thread_id)) else None


def _with_alias(db: Session, ref: Ref) -> list[ThreadRow]:
    """List the threads that `ref` could mean. A renamed repository answers to both names."""
    its_repo = and_(RepoRow.forge == AliasRow.forge, RepoRow.id == AliasRow.repo_id)
    numbered = select(AliasRow, RepoRow.name).outerjoin(RepoRow, its_repo)
    ids = {
        alias.thread_id
        for alias, repo in db.exec(numbered.where(AliasRow.number == ref.number))
        if ref.forge in (None, alias.forge)
        and ref.kind in (None, alias.kind)
        and ref.repo in ((repo or "").lower(), repo_in(alias.ref).lower())
    }
    return list(db.exec(select(ThreadRow).where(col(ThreadRow.id).in_(ids))))


def repo_in(ref: str) -> str:
    """Return the `OWNER/NAME` part of a ref."""
    return ref.partition(":")[2].rpartition("#")[0]
