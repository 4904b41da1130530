"""How many of the hosts' slots rules may take."""

from contextlib import closing

import pytest

from forgebot.config.hosts import HostSettings
from forgebot.features.rules import dispatch, timetable
from forgebot.features.rules.tables import JobRow
from forgebot.store.database import Database
from forgebot.store.host_tables import HostRow

REPO = "home:alice/widgets"
RULE = f"""
[[rules]]
name = "triage"
when = {{ source = "alerts" }}
repo = "{REPO}"
prompt = "Look."
"""


@pytest.mark.parametrize(
    ("one", "two", "expected"),
    [
        ({}, {"absence": "silent"}, 6),
        ({}, {"absence": "lost"}, 3),
        ({"draining": True}, {}, 3),
        ({"draining": True}, {"absence": "lost"}, 0),
    ],
)
async def test_drained_and_lost_hosts_have_no_places(read, tmp_path, one, two, expected):
    hosts = dict.fromkeys(["one", "two"], HostSettings(capacity=4))
    settings = read(RULE).model_copy(update={"hosts": hosts})

    def fill(tx):
        timetable.tick(settings, tx, 1)
        tx.add_all([HostRow(name="one", **one), HostRow(name="two", **two)])
        for topic in "abcdefgh":
            tx.add(JobRow(rule="triage", event=b"", repo=REPO, topic=topic, at=0, due_at=0))
        dispatch.dispatch(settings, tx, 1)
        return len(dispatch.at_work(tx))

    with closing(Database(tmp_path)) as db:
        assert await db.write(fill) == expected
