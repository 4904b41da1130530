from contextlib import closing

import pytest
from sqlmodel import select

from forgebot.app.upkeep import history
from forgebot.features.rules.tables import EventRow
from forgebot.store.tables import IgnoredRow, InboundEventRow, MessageRow, PostRow, ThreadRow

OLD, CUTOFF, NEW = 1, 2, 3


def rows():
    for status in ("idle", "waiting"):
        where = {"forge": "home", "repo_id": "1", "kind": "issue", "number": 1, "ref": "r"}
        yield ThreadRow(id=status, status=status, title="", state=b"", updated_at=OLD, **where)
    for name, at, due_at in (("stale", OLD, None), ("owed", OLD, 0), ("recent", NEW, None)):
        yield InboundEventRow(forge="home", kind=name, payload=b"", received_at=at, due_at=due_at)
        yield PostRow(key=name, thread_id="idle", place=b"", owed_since=at, due_at=due_at)
    yield PostRow(key="status", thread_id="waiting", place=b"", owed_since=OLD)
    for key, at in (("stale", OLD), ("recent", NEW)):
        yield IgnoredRow(key=key, at=at, is_mention=True, ref="r", url="u", author="a", reason="no")
        yield EventRow(key=key, at=at, source="s", type="t", subject="s", rules=b"[]")
    yield MessageRow(
        id="m", key="said", thread_id="idle", author="a", text="t", url="", addressed=True, at=OLD
    )


@pytest.mark.both_databases
async def test_only_what_is_old_and_settled_goes_and_every_key_stays(open_database):
    with closing(open_database()) as db:

        async def column(*fields):
            return set(await db.read(lambda session: session.exec(select(*fields)).all()))

        await db.write(lambda tx: tx.add_all(rows()))
        planned = await db.read(lambda session: history.count(session, CUTOFF))
        found = {kind: count for kind, count in planned.items() if count}
        assert found == {"deliveries": 1, "ignored_mentions": 1, "posts": 1, "events": 1}
        assert await db.write(lambda tx: history.forget(tx, CUTOFF)) == planned

        assert await column(InboundEventRow.kind) == {"owed", "recent"}
        assert await column(PostRow.key) == {"owed", "recent", "status"}
        assert await column(IgnoredRow.key, IgnoredRow.reason) == {("stale", ""), ("recent", "no")}
        assert await column(EventRow.key, EventRow.subject) == {("stale", ""), ("recent", "s")}
        assert await column(MessageRow.key) == {"said"}
        left = await db.read(lambda session: history.count(session, CUTOFF))
        assert left == dict.fromkeys(planned, 0)
