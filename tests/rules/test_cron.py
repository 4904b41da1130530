"""The clock is passed in."""

from datetime import datetime
from itertools import islice

import pytest
from sqlmodel import delete, select

from forgebot.cli.rule_views import moment_in
from forgebot.config import cron
from forgebot.errors import ForgebotError
from forgebot.features.rules import jobs, timetable
from forgebot.features.rules.tables import JobRow, RuleRow

NIGHTLY = """
[[rules]]
name = "nightly"
when = { cron = "30 2 * * *", timezone = "Europe/Oslo" }
repo = "alice/widgets"
prompt = "Tidy."
"""


def at(text):
    return datetime.fromisoformat(f"2027-{text}").timestamp()


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "03-27T12:00Z", "03-28T03:00+02 03-29T02:30+02"),
        ("0,30 2,3 * * *", "03-27T12:00Z", "03-28T03:00+02 03-28T03:30+02 03-29T02:00+02"),
        ("30 2 * * *", "10-30T12:00Z", "10-31T02:30+02 11-01T02:30+01"),
        ("30 2 * * *", "10-31T02:10+01", "11-01T02:30+01"),
        ("@hourly", "10-31T01:30+02", "10-31T02:00+02 10-31T02:00+01 10-31T03:00+01"),
        ("@hourly", "03-28T00:30+01", "03-28T01:00+01 03-28T03:00+02 03-28T04:00+02"),
        ("0 9 * * mon-fri", "01-01T09:00+01", "01-04T09:00+01"),
    ],
)
def test_daylight_saving_neither_skips_nor_doubles(expression, start, expected):
    times = [at(each) for each in expected.split()]
    assert list(islice(cron.times_after(expression, "Europe/Oslo", at(start)), len(times))) == times


@pytest.fixture
def db(open_database):
    return open_database()


@pytest.fixture
def tick(db, read):
    """Gives the cron times that started work, and takes that work away."""

    async def tick(now, text=NIGHTLY):
        def look(tx):
            timetable.tick(read(text), tx, at(now))
            started = [jobs.event_of(job).data["time"][5:16] for job in tx.exec(select(JobRow))]
            tx.exec(delete(JobRow))
            return started

        return await db.write(look)

    return tick


async def test_times_that_were_missed_run_once(tick):
    assert await tick("01-01T12:00Z") == []
    assert await tick("01-02T02:29:59+01") == []
    assert await tick("01-02T02:30+01") == ["01-02T02:30"]
    assert await tick("01-09T12:00Z") == ["01-03T02:30"]
    assert await tick("01-09T12:01Z") == []
    assert await tick("01-10T02:30+01") == ["01-10T02:30"]


async def test_a_clock_that_is_set_back_repeats_nothing(tick):
    await tick("01-01T12:00Z")
    assert await tick("01-02T02:31+01") == ["01-02T02:30"]
    assert await tick("01-02T01:00+01") == await tick("01-02T02:31+01") == []
    assert await tick("01-03T02:31+01") == ["01-03T02:30"]


async def test_a_changed_or_returning_rule_has_missed_nothing(tick):
    await tick("01-01T12:00Z")
    assert await tick("01-05T12:00Z", NIGHTLY.replace("30 2", "0 4")) == []
    await tick("01-05T13:00Z", "")
    assert await tick("01-09T12:00Z") == []


async def test_a_pause_leaves_out_its_own_times_only(tick, db):
    def pause(tx):
        row = tx.get_one(RuleRow, "nightly")
        row.paused_by, row.paused_until = "olive", at("01-04T12:00Z")

    await tick("01-01T12:00Z")
    await db.write(pause)
    assert await tick("01-02T12:00Z") == []
    assert await tick("01-06T12:00Z") == ["01-05T02:30"]


def test_the_end_of_a_pause_as_people_type_it():
    now = at("01-01T12:00Z")
    assert moment_in(" 1H 30m ", now) == now + 5400
    assert moment_in("2027-05-01T09:00+02:00", now) == at("05-01T07:00Z")
    assert now < moment_in("7:05", now) <= now + 86_400
    for text in ("", "soon", "25:00", "5"):
        with pytest.raises(ForgebotError, match="--until takes"):
            moment_in(text, now)
