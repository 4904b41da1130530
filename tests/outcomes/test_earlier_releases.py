"""The pull requests that an earlier release opened are counted too."""

import time

from alembic import command
from sqlalchemy import insert

from forgebot.features.outcomes import looking
from forgebot.features.outcomes.reports import Period
from forgebot.forges.code import PullState
from forgebot.forges.model import Account, Subject
from forgebot.gateway import Gateway
from forgebot.reports.sight import EVERYTHING
from forgebot.store import migrate
from forgebot.store.database import DATABASE_NAME, open_sqlite
from forgebot.store.tables import AliasRow
from tests.web import stage

DAY = 86_400


async def test_they_are_read_a_few_at_a_time_and_dated_by_the_forge(tmp_path, monkeypatch):
    engine, then = open_sqlite(tmp_path / DATABASE_NAME, writes=True), time.time() - 10 * DAY
    with engine.begin() as connection:
        command.upgrade(migrate.alembic_config(connection), "0004")
        for number in range(7):
            alias = stage.thread(number, kind="pull")[1].model_dump()
            connection.execute(insert(AliasRow).values(alias | {"opened_by_bot": number > 0}))
    engine.dispose()

    async def pull(_, place):
        subject = Subject(place=place, title="", url="", author=Account("2", "bot"), is_open=False)
        merged_as = "c0ffee" if place.number % 2 else None
        return PullState(subject=subject, merged_as=merged_as, opened_at=then, closed_at=then + DAY)

    gateway = Gateway(stage.settings(tmp_path))
    monkeypatch.setattr(type(gateway.forges["home"].code), "pull", pull)
    runs = [stage.run(f"t{n}-1", ("claude", 1, 1, 2.0), at=then - 60) for n in range(7)]

    def summary(days=30, by="agent"):
        return gateway.db.read(lambda db: Period(db, EVERYTHING, time.time(), days).summary(by))

    try:
        await gateway.db.write(lambda tx: tx.add_all(row for run in runs for row in run))
        for unread in (6, 6 - looking.AT_A_TIME):
            assert (await summary())["unread"] == unread
            assert await looking.look(gateway, "home") is None
        [row] = (report := await summary())["rows"]
        assert (report["unread"], row["key"], row["opened"], row["merged"]) == (0, "claude", 6, 3)
        assert (row["seconds_to_merge"], row["cost_per_merge_usd"]) == (DAY, 2)
        assert [row["key"] for row in (await summary(by="model"))["rows"]] == ["unknown"]
        assert (await summary(days=7))["rows"] == []
    finally:
        await gateway.close()
