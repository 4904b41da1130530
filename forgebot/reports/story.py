"""Reports what a run was asked, said, changed and pushed, with secrets masked."""

from dataclasses import dataclass

import msgspec
from sqlmodel import Session, col, func, select

from forgebot.gateway import Gateway
from forgebot.model.work import Work
from forgebot.reports import Report, runs
from forgebot.runs import inbox
from forgebot.store.story_tables import RunDiffRow, RunWorkRow, TranscriptRow
from forgebot.store.tables import AliasRow, HistoryRow, MessageRow, RunRow, ThreadRow
from forgebot_agents import wire

ITEMS = 100
MOST_PULLS, MOST_WAITING, MOST_LATER = 5, 10, 10


@dataclass(frozen=True)
class Stretch:
    """Which items of a transcript are wanted. With neither bound, they are the last ones."""

    after: int | None = None
    before: int | None = None
    words: str = ""
    """Only the items that contain this text."""


def told(db: Session, gateway: Gateway, run: RunRow) -> Report:
    """Report what a run's page shows besides the run's details."""
    thread = db.get_one(ThreadRow, run.thread_id)
    work = _work(db, run)
    own = select(HistoryRow).where(HistoryRow.run_id == run.id).limit(1)
    asked = own.where(HistoryRow.kind == "message").order_by(col(HistoryRow.id))
    answered = own.where(HistoryRow.kind == "answer").order_by(col(HistoryRow.id).desc())
    item = select(TranscriptRow.id).where(TranscriptRow.run_id == run.id).limit(1)
    is_latest = thread.run == run.id
    return {
        "exchange": [runs.entry(gateway, row) for q in (asked, answered) for row in db.exec(q)],
        "pushes": _pushes(gateway, work),
        "refused": [
            {"ref": gateway.mask(each.ref), "reason": gateway.mask(each.reason)}
            for each in work.refused
        ],
        "diff": diff(db, gateway, run),
        "has_transcript": db.exec(item).first() is not None,
        "can_steer": why_no_steering(thread, run.id) is None,
        "waiting": _waiting(db, gateway, thread) if is_latest else [],
        "later": _later(db, gateway, run) if is_latest and run.ended_at else [],
    }


def why_no_steering(thread: ThreadRow, run_id: str) -> str | None:
    """Say why a message cannot reach a run now, or return None if it can."""
    run = inbox.state_of(thread).run
    if run is None or run.id != run_id or run.outcome:
        return "Nothing was sent, since this run has ended. Write in the thread to start another."
    if run.options.isolated:
        return "Nothing was sent: a run that only reads, or runs commands, takes no messages."
    return None


def _work(db: Session, run: RunRow) -> Work:
    stored = db.get(RunWorkRow, run.id)
    return msgspec.json.decode(stored.work, type=Work) if stored else Work()


def _pushes(gateway: Gateway, work: Work) -> list[Report]:
    sizes = {size.push: size for size in work.sizes}
    return [
        {"branch": gateway.mask(push.branch), "commit": push.new, "size": sizes.get(push)}
        for push in work.pushes
    ]


def pulls(db: Session, run: RunRow) -> list[Report]:
    """List the thread's newest pull requests, first those that the run opened or pushed to."""
    work = _work(db, run)
    aliases = db.exec(select(AliasRow).filter_by(thread_id=run.thread_id, kind="pull")).all()
    numbers = {*work.pulls, *(alias.number for alias in aliases)}
    return [
        {"number": number, "url": work.pulls.get(number), "is_own": number in work.pulls}
        for number in sorted(numbers, key=lambda n: (n not in work.pulls, -n))[:MOST_PULLS]
    ]


def _waiting(db: Session, gateway: Gateway, thread: ThreadRow) -> list[Report]:
    """List the requests that wait for a later run than the current one."""
    waiting = [request for request in inbox.state_of(thread).requests if not request.joined]
    return [
        {
            "id": request.id,
            "author": request.author.login,
            "agent": request.agent,
            "url": request.url,
            "text": gateway.mask(db.get_one(MessageRow, request.texts[0]).text),
        }
        for request in waiting[:MOST_WAITING]
    ]


def _later(db: Session, gateway: Gateway, run: RunRow) -> list[Report]:
    """List the latest of what has happened in the thread since its last run, outside any run."""
    outside = select(HistoryRow).where(
        HistoryRow.thread_id == run.thread_id,
        col(HistoryRow.run_id).is_(None),
        HistoryRow.at >= (run.ended_at or 0),
        HistoryRow.kind != "state",
    )
    rows = db.exec(outside.order_by(col(HistoryRow.id).desc()).limit(MOST_LATER)).all()
    return [runs.entry(gateway, row) for row in reversed(rows)]


def next_run(db: Session, run: RunRow) -> str | None:
    """Return the id of the run that followed this one in its thread, if there is one."""
    later = select(RunRow.id).where(
        RunRow.thread_id == run.thread_id, RunRow.opened_at > run.opened_at
    )
    return db.exec(later.order_by(col(RunRow.opened_at)).limit(1)).first()


def diff(db: Session, gateway: Gateway, run: RunRow) -> Report | None:
    """Report the latest diff of a run's workspace, or None if none is kept."""
    if not (row := db.get(RunDiffRow, run.id)):
        return None
    changed = msgspec.json.decode(row.changed, type=wire.Changed)
    files = [
        msgspec.structs.asdict(file)
        | {name: gateway.mask(getattr(file, name)) for name in ("path", "remark", "patch")}
        for file in changed.files
    ]
    return {
        "at": row.at,
        "base": gateway.mask(changed.base),
        "files": files,
        "left_out": changed.left_out,
        "trouble": gateway.mask(changed.detail),
    }


def transcript(db: Session, gateway: Gateway, run: RunRow, wanted: Stretch) -> Report:
    """Report a stretch of a run's transcript, and whether there is more on either side."""
    number = col(TranscriptRow.id)
    chosen = [col(TranscriptRow.run_id) == run.id]
    if wanted.words:
        chosen.append(col(TranscriptRow.text).icontains(wanted.words, autoescape=True))
    query = select(TranscriptRow).where(*chosen).limit(ITEMS)
    if wanted.after is not None:
        rows = list(db.exec(query.where(number > wanted.after).order_by(number)))
    else:
        query = query.where(number < wanted.before) if wanted.before else query
        rows = list(db.exec(query.order_by(number.desc())))[::-1]
    any_one = select(TranscriptRow.id).where(*chosen).limit(1)
    count = select(func.count()).select_from(TranscriptRow).where(*chosen)
    return {
        "entries": [
            {"id": row.id, "at": row.at, "kind": row.kind, "text": gateway.mask(row.text)}
            for row in rows
        ],
        "has_earlier": bool(rows and db.exec(any_one.where(number < rows[0].id)).first()),
        "has_later": bool(rows and db.exec(any_one.where(number > rows[-1].id)).first()),
        "matches": db.exec(count).one() if wanted.words else None,
    }
