"""Has each decision of a `World` also written to a real database, and read back from it."""

from contextlib import closing

import msgspec
import pytest

from forgebot.model import inputs
from forgebot.model.grant import Grant
from forgebot.runs import inbox
from forgebot.runs.effect_writer import EffectWriter
from forgebot.store.database import Database, Transaction, postgres_at
from forgebot.store.tables import MessageRow, SessionRow, ThreadRow
from tests.support.thread_world import ISSUE, World
from tests.web import stage

GRANT = Grant(
    forge="home", repo_id="1", repo_name="a/b", default_branch="main", place=ISSUE, number=1
)


@pytest.fixture(
    scope="session", params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)]
)
def writer(request, tmp_path_factory):
    is_shared = request.param == "postgres"
    server = postgres_at(request.getfixturevalue("postgres").create()) if is_shared else None
    with closing(Database(tmp_path_factory.mktemp("data"), server=server)) as db:
        yield db._writer


@pytest.fixture
def stored(writer, monkeypatch):
    """All in one transaction, which is dropped for the next `World`."""
    begin, feed = World.__init__, World.feed

    def begin_stored(world, **policy):
        begin(world, **policy)
        tx.rollback()
        tx.expunge_all()
        tx.add(stage.thread(1, id="t")[0])

    def feed_stored(world, *given, **facts):
        feed(world, *given, **facts)
        for each in given:
            if isinstance(each, inputs.Message) and not tx.get(MessageRow, each.id):
                inbox.add_message(tx, "t", each.id, each, "Some words.")
        ledger = EffectWriter(tx, thread := tx.get_one(ThreadRow, "t"), world.facts.now)
        for effect in world.decision.effects:
            ledger.apply(effect)
            if session := tx.get(SessionRow, getattr(effect, "session", "")):
                session.grant = msgspec.json.encode(GRANT)
        thread.state = msgspec.json.encode(world.state)
        tx.flush()
        tx.refresh(thread)
        world.state = inbox.state_of(thread)

    monkeypatch.setattr(World, "__init__", begin_stored)
    monkeypatch.setattr(World, "feed", feed_stored)
    with Transaction(writer) as tx:
        yield
