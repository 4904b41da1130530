"""Reports on runs: lists of them, and everything about one."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

from sqlmodel import Session, col, func, select

from forgebot.errors import NotFound
from forgebot.gateway import Gateway
from forgebot.reports import Page, Report, search, threads, usage
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs import inbox
from forgebot.store.tables import AttemptRow, HistoryRow, RunRow, SessionRow, ThreadRow

RESULTS = ("done", "failed", "cancelled")
LONGEST_STREAMED = 2000
_AS_STORED = ("id", "requester", "agent", "opened_at", "started_at", "ended_at", "result")


def listing(
    db: Session,
    gateway: Gateway,
    page: Page,
    thread_id: str | None = None,
    result: str | None = None,
    agent: str | None = None,
    *,
    sight: Sight = EVERYTHING,
    words: str = "",
    requester: str = "",
) -> Report:
    query = select(RunRow).where(sight.runs()).order_by(col(RunRow.opened_at).desc())
    wanted = {"thread_id": thread_id, "result": result, "agent": agent}
    query = query.filter_by(**{column: value for column, value in wanted.items() if value})
    if requester:
        forge, _, login = requester.lower().rpartition(":")
        query = query.where(func.lower(RunRow.requester) == login.removeprefix("@"))
        query = query.where(RunRow.forge == forge) if forge else query
    rows, next_page = page.of(db, query.where(*search.runs(words)))
    attempts = _attempts(db, [run.id for run in rows])
    homes = select(ThreadRow).where(col(ThreadRow.id).in_({run.thread_id for run in rows}))
    by_id = {thread.id: thread for thread in db.exec(homes)}
    shown = [_brief(gateway, run, by_id[run.thread_id], attempts[run.id]) for run in rows]
    return {"runs": shown, "next_page": next_page}


def headline(db: Session, gateway: Gateway, run: RunRow) -> Report:
    """Report one run as lists show it."""
    thread = db.get_one(ThreadRow, run.thread_id)
    return _brief(gateway, run, thread, _attempts(db, [run.id])[run.id])


def details(db: Session, gateway: Gateway, run: RunRow, page: Page) -> Report:
    """Report one run with its thread, attempts, sessions and one `page` of its timeline."""
    thread = db.get_one(ThreadRow, run.thread_id)
    attempts = _attempts(db, [run.id])[run.id]
    timeline = select(HistoryRow).where(HistoryRow.run_id == run.id).order_by(col(HistoryRow.id))
    entries, next_page = page.of(db, timeline)
    extras = (plugin.run_details(db, run.id) for plugin in gateway.plugins)
    return _brief(gateway, run, thread, attempts) | {
        **{key: value for extra in extras for key, value in extra.items()},
        "thread": threads.whole(db, gateway, thread),
        "attempts": [attempt.model_dump(exclude={"run_id"}) for attempt in attempts],
        "sessions": [_session(gateway, session) for session in _sessions(db, run.id)],
        "timeline": [entry(gateway, row) for row in entries],
        "next_page": next_page,
    }


def session_of(db: Session, gateway: Gateway, run: RunRow, wanted: str = "") -> SessionRow:
    """Return the run's latest session, or the one with the id `wanted`."""
    sessions = [session for session in _sessions(db, run.id) if wanted in ("", session.id)]
    if not sessions:
        raise NotFound("This run has had no such session.")
    if sessions[-1].host not in gateway.hosts:
        raise NotFound(f"Its host, {sessions[-1].host}, is no longer configured.")
    return sessions[-1]


def latest_seq(db: Session) -> int:
    """Return the id of the newest history entry, from which a stream can continue."""
    return db.exec(select(func.max(HistoryRow.id))).one() or 0


def entries_after(
    db: Session, gateway: Gateway, after: int, limit: int, sight: Sight
) -> list[Report]:
    """List the history entries after the id `after`, for the stream. A cut text says so."""
    query = select(HistoryRow, ThreadRow.ref).where(col(HistoryRow.id) > after)
    query = query.where(sight.of_thread(HistoryRow.thread_id))
    query = query.join(ThreadRow, col(ThreadRow.id) == HistoryRow.thread_id)
    found = []
    for row, ref in db.exec(query.order_by(col(HistoryRow.id)).limit(limit)):
        shown = entry(gateway, row)
        text = shown["text"]
        shown.update(text=text[:LONGEST_STREAMED], cut=len(text) > LONGEST_STREAMED)
        found.append(shown | {"thread": row.thread_id, "ref": ref, "run": row.run_id})
    return found


def _brief(
    gateway: Gateway, run: RunRow, thread: ThreadRow, attempts: Sequence[AttemptRow]
) -> Report:
    is_current = run.ended_at is None and thread.run == run.id
    return {
        **{field: getattr(run, field) for field in _AS_STORED},
        "thread_id": thread.id,
        "ref": thread.ref,
        "url": thread.url,
        "title": gateway.mask(thread.title),
        "label": inbox.resume_point_of(run).options.label if run.sequel else "",
        "state": thread.status if is_current else run.result,
        "detail": gateway.mask((is_current and thread.reason) or run.detail),
        **usage.of_attempts(attempts),
    }


def _attempts(db: Session, run_ids: Sequence[str]) -> dict[str, list[AttemptRow]]:
    found = defaultdict(list)
    query = select(AttemptRow).where(col(AttemptRow.run_id).in_(run_ids))
    for attempt in db.exec(query.order_by(col(AttemptRow.number))):
        found[attempt.run_id].append(attempt)
    return found


def _sessions(db: Session, run_id: str) -> list[SessionRow]:
    launched = select(SessionRow).where(SessionRow.run_id == run_id, SessionRow.launched)
    # By length first, so that RUN.10 comes after RUN.9.
    return sorted(db.exec(launched), key=lambda session: (len(session.id), session.id))


def _session(gateway: Gateway, session: SessionRow) -> Report:
    host = gateway.hosts.get(session.host)
    where = host.settings.join_options if host else ()
    live = session.slot is not None
    return {
        "id": session.id,
        "host": session.host,
        "live": live,
        "command": shlex.join(["aaau", *where, "-n" if live else "replay", session.id]),
    }


def entry(gateway: Gateway, row: HistoryRow) -> Report:
    """Report one entry of a timeline."""
    return {"seq": row.id, "at": row.at, "kind": row.kind, "text": gateway.mask(row.text)}
