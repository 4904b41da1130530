"""The registry of job kinds, the sweep over it, and the policy for retries."""

import time
from dataclasses import replace

import pytest

from forgebot import clock
from forgebot.app import plugins, workers
from forgebot.config.load import load
from forgebot.engine import Engine
from forgebot.engine.jobs import JobKind
from forgebot.features.rules.tables import JobRow
from forgebot.gateway import Gateway
from forgebot.retry import RetryPolicy
from tests.support.waiting import eventually
from tests.web import stage

HOUR = 3600
CONFIG = """
[server]
data_dir = "{folder}"

[forges.home]
kind = "gitea"
url = "http://127.0.0.1:9"
token = "t0ken"
allowed_users = ["alice"]
allowed_repos = ["alice/*"]

[sources.alerts]
token = "the-alerts-token"

[[rules]]
name = "look"
when = {{ source = "alerts" }}
repo = "home:alice/widgets"
prompt = "Look into it."
"""


@pytest.fixture
async def gateway(tmp_path):
    (path := tmp_path / "forgebot.toml").write_text(CONFIG.format(folder=tmp_path))
    gateway = Gateway(load(path))
    gateway.plugins = plugins.assemble(gateway)
    yield gateway
    await gateway.close()


async def test_an_unknown_or_repeated_kind_raises():
    engine = Engine()
    engine.start([JobKind("idle", None)])
    engine.wake("idle:a")
    with pytest.raises(KeyError, match="idel"):
        engine.wake("idel:a")
    with pytest.raises(ValueError, match="two kinds of job are called idle"):
        engine.start([JobKind("idle", None)])


async def test_a_clock_that_steps_back_delays_no_held_rule_job_and_no_checks(gateway, monkeypatch):
    started = set()

    def watched(kind):
        async def record(name):
            started.add(f"{kind.kind}:{name}")

        handlers = {"cron": kind.handler, "rules": kind.handler}
        handlers |= {"rule_job": record, "checks": record}
        return replace(kind, handler=handlers.get(kind.kind))

    gateway.engine.start(map(watched, workers.job_kinds(gateway)))
    sweeper = workers.Sweeper(gateway)
    await sweeper.sweep("")
    # Both were due in a moment, by a clock that was six hours ahead.
    due_at = time.time() + 6 * HOUR
    held = JobRow(id=7, rule="look", repo="home:alice/widgets", topic="t", at=1, due_at=due_at)
    await gateway.db.write(lambda tx: tx.add_all([held, *stage.thread(1, checks_due_at=due_at)]))
    await sweeper.sweep("")
    assert await gateway.db.read(lambda db: db.get_one(JobRow, 7).due_at) == due_at
    before = clock.epoch()
    monkeypatch.setattr(clock, "epoch", lambda: clock.Epoch(before.boot, before.began - 6 * HOUR))
    await sweeper.sweep("")
    await eventually(lambda: started == {"rule_job:7", "checks:t1"})


def test_waits_double_up_to_the_longest_and_either_limit_gives_up():
    policy = RetryPolicy(1, 5, max_tries=6, max_age=HOUR)
    assert [policy.next_try(100, n) for n in range(1, 7)] == [101, 102, 104, 105, 105, None]
    assert policy.next_try(100, 1, retry_after=30) == 130
    assert policy.next_try(100, 1, age=HOUR + 1) is None
