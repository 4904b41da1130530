from contextlib import closing

from forgebot.reports import usage
from forgebot.spans import DAY
from forgebot.store.database import Database
from forgebot.store.tables import AttemptRow, RunRow
from tests.web import stage

NOON = 20_000.5 * DAY


async def test_the_week_follows_open_runs_and_sums_finished_days_once(tmp_path):
    week = usage.WeeklyUsage()

    async def cost(now=NOON):
        shown = await db.read(lambda s: week.summary(s, now))
        assert shown == await db.read(lambda s: usage.summary(s, now, 7))
        return shown["total"]["cost_usd"]

    async def steps():
        with stage.counting_steps() as counted:
            await db.read(lambda s: week.summary(s, NOON))
        return len(counted)

    def end(tx):
        tx.get_one(AttemptRow, ("t1-1", 1)).cost_usd = 5
        tx.get_one(RunRow, "t1-1").result = "failed"

    rows = stage.run("t1-1", ("pi", 1, 1, 2), at=NOON - 3 * DAY, result=None, ended_at=None)
    for number in range(200):
        rows += stage.run(f"t2-{number}", ("pi", 1, 1, 1), at=NOON - 6 * DAY)
    with closing(Database(tmp_path)) as db:
        await db.write(lambda tx: tx.add_all(rows))
        assert await cost() == 202
        await db.write(end)
        assert await cost() == 205
        assert 0 < await steps() < 200
        assert await cost(NOON + DAY) == 5
