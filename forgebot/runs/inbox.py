"""Finds and opens threads, and adds inputs to their inboxes, the only way to change their state."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import msgspec
from sqlmodel import Session, col, select, update

from forgebot.access.basis import Basis, of_account
from forgebot.access.gate import thread_ref
from forgebot.forges.model import Account, Head, Place, Repo, Subject, SubjectKind
from forgebot.model import phrases
from forgebot.model.inputs import Input, Message, Origin
from forgebot.model.run_options import ResumePoint, RunOptions
from forgebot.model.state import ThreadState
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import AliasRow, InboxRow, MessageRow, RunRow, ThreadRow

# No letter that is easily misread, since people type these ids.
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"

NO_REPOSITORY = "local"
"""Stands for the forge and repository in the name of a thread that has none."""


def new_id(length: int = 16) -> str:
    return "".join(secrets.choice(_ID_LETTERS) for _ in range(length))


def append(tx: Transaction, thread_id: str, given: Input) -> None:
    """Add an input to a thread's inbox, and wake the thread."""
    tx.add(InboxRow(thread_id=thread_id, input=msgspec.json.encode(given)))
    mark_due(tx, thread_id)


def mark_due(tx: Transaction, thread_id: str) -> None:
    """Have the thread's state machine run again soon, with fresh facts."""
    # The new version makes a reconcile that has not seen this start again.
    due = update(ThreadRow).values(due_at=0, version=ThreadRow.version + 1)
    tx.exec(due.where(col(ThreadRow.id) == thread_id))
    tx.wake(f"thread:{thread_id}")


def add_message(tx: Transaction, thread_id: str, key: str, message: Message, text: str) -> bool:
    """Store a message and add it to the inbox. Return False if its key has been used.

    A plain reply that was ignored may come again under its key, once an edit has added a mention.
    """
    row = row_with(tx, MessageRow, key=key)
    if row is None:
        row = MessageRow(
            id=message.id,
            key=key,
            thread_id=thread_id,
            author=message.author.login,
            text=text,
            url=message.url,
            addressed=message.addressed,
            at=time.time(),
        )
        tx.add(row)
    elif message.addressed and not row.addressed and row.state in ("new", "ignored"):
        row.text, row.addressed, row.state = text, True, "new"
        message = msgspec.structs.replace(message, id=row.id)
    else:
        return False
    append(tx, thread_id, message)
    if "stop" in (message.directive, message.gist):
        tx.announce(stops_of(thread_id))
    return True


def stops_of(thread_id: str) -> str:
    """Name the topic that announces a stop, for a thread that is busy waiting for the forge."""
    return f"stop:{thread_id}"


def add_local_message(
    tx: Transaction,
    thread_id: str,
    person: str,
    origin: Origin,
    text: str = "",
    *,
    directive: str | None = None,
) -> None:
    """Add a message that comes from a terminal or the operator, not from the forge."""
    author = Account(f"{origin}:{person}", person)
    gist: phrases.Gist | None = "stop" if phrases.gist(text) == "stop" else None
    message = Message(id=new_id(), author=author, origin=origin, directive=directive, gist=gist)
    add_message(tx, thread_id, f"{origin}/{message.id}", message, text or f"/{directive}")


def submit(
    tx: Transaction,
    thread_id: str,
    key: str,
    author: str | Account,
    text: str,
    options: RunOptions,
    *,
    place: Place | None = None,
    agent: str | None = None,
    head: Head | None = None,
    follows: ResumePoint | None = None,
    origin: Origin = "job",
    bases: tuple[Basis, ...] = (),
    has_waited: bool = False,
) -> str | None:
    """Queue the gateway's own work, and return its message's id, or None if the key was used.

    `bases` are checked before it starts if it waits in the thread, or `has_waited` elsewhere.
    """
    message = Message(
        id=new_id(),
        author=Account(f"job:{author}", author) if isinstance(author, str) else author,
        origin=origin,
        place=place or place_of(tx.get_one(ThreadRow, thread_id)),
        agent=agent,
        head=head,
        options=options,
        follows=follows,
        bases=bases,
        has_waited=has_waited,
    )
    return message.id if add_message(tx, thread_id, key, message, text) else None


@contextmanager
def resting_on(tx: Transaction, bases: tuple[Basis, ...]) -> Iterator[None]:
    """Make the bases of a message or a click the `cause` of whatever the plugins do about it."""
    tx.info["cause"] = bases
    try:
        yield
    finally:
        del tx.info["cause"]


def cause(tx: Transaction) -> tuple[Basis, ...]:
    """Return the bases of the message that is being handled, such as an answer, if there is one."""
    return cast(tuple[Basis, ...], tx.info.get("cause", ()))


def resume_point_of(run: RunRow) -> ResumePoint:
    return msgspec.json.decode(run.sequel or b"", type=ResumePoint)


def follow_up(
    tx: Transaction, run_id: str, key: str, author: str, text: str, origin: Origin = "job"
) -> str | None:
    """Queue a message that carries on a run, with its agent, conversation and rights."""
    run = tx.get_one(RunRow, run_id)
    resume_point = resume_point_of(run)
    askers = resume_point.askers or of_account(Account(run.requester_id, run.requester))
    where = [Basis(place=resume_point.place)] if resume_point.place.exists else []
    return submit(
        tx,
        run.thread_id,
        key,
        author,
        text,
        resume_point.options,
        place=resume_point.place,
        agent=resume_point.agent,
        follows=resume_point,
        bases=(*where, *cause(tx), *askers),
        has_waited=True,
        origin=origin,
    )


def alias_of(db: Session, forge: str, place: Place) -> AliasRow | None:
    """Return the row that ties an issue or pull request to its thread, if it has one."""
    return db.get(AliasRow, (forge, place.repo_id, place.kind, place.number))


def place_of(row: ThreadRow | AliasRow) -> Place:
    return Place(repo_id=row.repo_id, kind=cast(SubjectKind, row.kind), number=row.number)


def state_of(thread: ThreadRow) -> ThreadState:
    return msgspec.json.decode(thread.state, type=ThreadState)


def will_reset(thread: ThreadRow, message: Message) -> bool:
    """Tell whether a message is a `/reset` that will be obeyed. None is while there is work."""
    if message.directive != "reset" or message.shares_line:
        return False
    state = state_of(thread)
    return not (state.requests or (state.run and not state.run.outcome))


def open_thread(tx: Transaction, forge: str, repo: Repo, subject: Subject) -> AliasRow:
    place = subject.place
    thread = ThreadRow(
        id=new_id(8),
        forge=forge,
        repo_id=repo.id,
        kind=place.kind,
        number=place.number,
        ref=thread_ref(forge, repo.name, place.number),
        url=subject.url,
        title=subject.title,
        state=msgspec.json.encode(
            ThreadState(issue_branch=subject.issue_branch, has_only_talked=True)
        ),
        updated_at=time.time(),
    )
    tx.add(thread)
    return join_thread(tx, thread.id, forge, repo.name, place, opened_by_bot=False)


def job_thread(tx: Transaction, forge: str, repo: Repo | None, name: str, title: str) -> ThreadRow:
    """Find or create a repository's thread of this name, for work that belongs to no issue.

    With no repository, the thread's `forge` and `repo_id` are empty.
    """
    repo_id, where = (repo.id, f"{forge}:{repo.name}") if repo else ("", NO_REPOSITORY)
    job = f"{forge}/{repo_id}/{name}"
    thread = tx.exec(select(ThreadRow).where(ThreadRow.job == job)).first()
    if thread is None:
        shown = re.sub(r"[^\w./-]+", "-", name.lower(), flags=re.ASCII)[:60]
        thread = ThreadRow(
            id=new_id(8),
            forge=forge,
            repo_id=repo_id,
            kind="issue",
            number=0,
            job=job,
            ref=f"{where}#{shown}",
            url=None,
            title=title,
            state=msgspec.json.encode(ThreadState()),
            updated_at=time.time(),
        )
        tx.add(thread)
    return thread


def join_thread(
    tx: Transaction,
    thread_id: str,
    forge: str,
    repo_name: str,
    place: Place,
    *,
    opened_by_bot: bool,
) -> AliasRow:
    """Tie an issue or pull request to a thread, unless it already belongs to one."""
    alias = alias_of(tx, forge, place)
    if alias is None:
        alias = AliasRow(
            forge=forge,
            repo_id=place.repo_id,
            kind=place.kind,
            number=place.number,
            thread_id=thread_id,
            ref=thread_ref(forge, repo_name, place.number),
            opened_by_bot=opened_by_bot,
        )
        tx.add(alias)
    return alias


def newest_pulls(db: Session, thread_id: str, most: int) -> list[Place]:
    """List a thread's latest pull requests, open or not, newest first."""
    own = select(AliasRow).filter_by(thread_id=thread_id, kind="pull")
    return [*map(place_of, db.exec(own.order_by(col(AliasRow.number).desc()).limit(most)))]


def session_names(db: Session, thread_id: str) -> list[str]:
    """List the thread's names for `aaau -n`: each alias, with and without its forge."""
    aliases = db.exec(select(AliasRow.ref).where(AliasRow.thread_id == thread_id).limit(15))
    refs = dict.fromkeys([db.get_one(ThreadRow, thread_id).ref, *aliases])
    return [*refs, *(ref.partition(":")[2] for ref in refs if ":" in ref)]
