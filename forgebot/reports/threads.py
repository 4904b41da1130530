"""Reports on threads, and on the mentions that started none."""

from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Integer, literal_column
from sqlmodel import Session, col, func, or_, select

from forgebot.gateway import Gateway
from forgebot.reports import Page, Report, names, search
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs import inbox
from forgebot.store.tables import AliasRow, HistoryRow, IgnoredRow, InboxRow, ThreadRow

STATES = ("running", "queued", "waiting", "idle")
_AS_STORED = ("id", "ref", "url", "agent", "host", "run", "session", "last_result", "updated_at")
_NEWEST_FIRST = (col(ThreadRow.updated_at).desc(), col(ThreadRow.id).desc())
_TOTALS = WeakKeyDictionary[object, tuple[int, dict[Sight, int]]]()
"""By database: a number that grows with each new thread, and each sight's count at that number."""


def brief(gateway: Gateway, thread: ThreadRow) -> Report:
    """Report a thread as lists show it."""
    return {
        **{field: getattr(thread, field) for field in _AS_STORED},
        "title": gateway.mask(thread.title),
        "state": thread.status,
        "reason": thread.reason and gateway.mask(thread.reason),
    }


def whole(db: Session, gateway: Gateway, thread: ThreadRow) -> Report:
    """Report a thread with the details that take further queries."""
    state = inbox.state_of(thread)
    aliases = db.exec(select(AliasRow.ref).where(AliasRow.thread_id == thread.id)).all()
    unread = db.exec(select(InboxRow.id).where(InboxRow.thread_id == thread.id).limit(1)).first()
    return brief(gateway, thread) | {
        "aliases": sorted(aliases),
        "phase": state.run.phase if state.run else None,
        "open_messages": len(state.requests),
        "queued_messages": sum(not request.joined for request in state.requests),
        "muted": state.muted,
        "settled": unread is None,
        "can_retry": why_no_retry(thread) is None,
    }


def why_no_retry(thread: ThreadRow) -> str | None:
    """Say why a thread cannot be retried now, or return None if it can."""
    state = inbox.state_of(thread)
    if state.run and state.run.phase == "waiting" and state.run.skipped:
        return None
    if state.requests:
        return "The last request is still open, so there is nothing to repeat yet."
    return None if state.last_request else "This thread has no earlier request to repeat."


def counts(db: Session, words: str = "", sight: Sight = EVERYTHING) -> dict[str, int]:
    """Count the threads in each state that match the filter `words`."""
    by_state = select(ThreadRow.status, func.count()).where(sight.threads())
    by_state = by_state.group_by(ThreadRow.status)
    if matching := search.threads(words):
        return dict.fromkeys(STATES, 0) | dict(db.exec(by_state.where(*matching)).all())
    # Nearly all are idle, and a whole table is counted without visiting its rows.
    active = dict(db.exec(by_state.where(col(ThreadRow.status).in_(STATES[:-1]))).all())
    return dict.fromkeys(STATES, 0) | active | {"idle": _total(db, sight) - sum(active.values())}


def _total(db: Session, sight: Sight) -> int:
    """Count the threads in sight. None is ever deleted, so a count holds until one is added."""
    counted = select(func.count()).select_from(ThreadRow)
    # SQLite numbers a table's rows, and reads the last number without going through them.
    last_row = select(func.max(literal_column("rowid", Integer))).select_from(ThreadRow)
    mark = db.exec(last_row if db.get_bind().dialect.name == "sqlite" else counted).one()
    before, known = _TOTALS.get(db.get_bind(), (None, {}))
    if before != mark:
        _TOTALS[db.get_bind()] = mark, (known := {})
    if sight not in known:
        known[sight] = db.exec(counted.where(sight.threads())).one()
    return known[sight]


def newest(
    db: Session, gateway: Gateway, page: Page, state: str | None, words: str, sight: Sight
) -> Report:
    """List threads, the latest changed first. Paging may repeat some, but skips no others."""
    query = (
        select(ThreadRow).where(sight.threads(), *search.threads(words)).order_by(*_NEWEST_FIRST)
    )
    if state:
        wanted = STATES[:-1] if state == "active" else (state,)
        query = query.where(_in_state(sight, *wanted))
    elif not sight.is_everything:
        query = query.where(_in_state(sight, *STATES))
    rows, next_page = page.of(db, query)
    return {"threads": [brief(gateway, row) for row in rows], "next_page": next_page}


def busiest(
    db: Session, gateway: Gateway, page: Page, state: str | None, words: str, sight: Sight
) -> Report:
    """List threads in the order of `STATES`, with one query for each so that an index serves it."""
    found = counts(db, words, sight)
    rows: list[ThreadRow] = []
    total = 0
    for each in [state] if state else STATES:
        skip, wanted = max(page.offset - total, 0), page.size - len(rows)
        total += found[each]
        if wanted and skip < found[each]:
            query = select(ThreadRow).where(
                _in_state(sight, each), sight.threads(), *search.threads(words)
            )
            rows += db.exec(query.order_by(*_NEWEST_FIRST).offset(skip).limit(wanted))
    return {
        "threads": [brief(gateway, row) | {"note": gateway.mask(_note(db, row))} for row in rows],
        "counts": found,
        "next_page": page.number + 1 if total > page.offset + page.size else None,
    }


def _in_state(sight: Sight, *states: str) -> Any:
    """Select threads by state, in the way that lets SQLite use the index that suits the sight.

    Given one state, it would walk all repositories' threads in order. Given a list, it reads
    the start of each repository's part of `ix_threads_by_repo`.
    """
    return col(ThreadRow.status).in_(states if sight.is_everything else (*states, ""))


def _note(db: Session, thread: ThreadRow) -> str:
    """Say what a thread waits for, what is queued behind its run, or what was just refused."""
    if thread.status == "idle":
        own = select(HistoryRow).where(
            HistoryRow.thread_id == thread.id, HistoryRow.kind != "state"
        )
        last = db.exec(own.order_by(col(HistoryRow.id).desc()).limit(1)).first()
        refusal = last.text.partition("\n")[0] if last and last.kind == "refusal" else ""
        return thread.reason or refusal.replace("`", "")
    queued = sum(not request.joined for request in inbox.state_of(thread).requests)
    more = "1 more request is" if queued == 1 else f"{queued} more requests are"
    return " ".join(filter(None, [thread.reason, f"{more} queued behind this run." * (queued > 0)]))


def ignored(db: Session, gateway: Gateway, page: Page, sight: Sight, words: str = "") -> Report:
    """List the mentions that started nothing. The filter `words` may be a thread's ref or URL."""
    query = select(IgnoredRow).where(IgnoredRow.reason != "")
    query = query.where(sight.rows(IgnoredRow.forge, IgnoredRow.repo_id))
    if ref := names.ref_of(gateway, words):
        query = query.where(col(IgnoredRow.ref).iendswith(str(ref), autoescape=True))
    elif words:
        columns = (IgnoredRow.ref, IgnoredRow.author, IgnoredRow.reason, IgnoredRow.excerpt)
        query = query.where(or_(*(col(c).icontains(words, autoescape=True) for c in columns)))
    rows, next_page = page.of(db, query.order_by(col(IgnoredRow.at).desc()))
    shown = [
        row.model_dump(include={"at", "ref", "url", "author"})
        | {"reason": gateway.mask(row.reason), "excerpt": gateway.mask(row.excerpt)}
        for row in rows
    ]
    return {"ignored": shown, "next_page": next_page}
