"""Two gateways on one database."""

import asyncio
import time

import pytest

from forgebot.store.presence import present
from tests.rooms.rig import running
from tests.soak.relay import Relay
from tests.support.faulty_forge import FaultyForge
from tests.support.waiting import until


@pytest.fixture
def database_url(postgres):
    return postgres.create()


def test_a_steer_sent_to_one_gateway_reaches_a_runner_attached_to_the_other(bot, site):
    heard = bot.shared / "heard"
    listening = 'cat 3>&1 >"$SHARED/heard"'
    bot.config["agents"]["listener"] = {"protocol": "claude", "command": ["sh", "-c", listening]}
    bot.runs["sequence"].append("listener")
    del bot.config["server"]["admin_token"]
    other = bot.another_gateway()
    with Relay(bot.url) as webhooks:
        site.add_webhook(bot.project, f"{webhooks.url}/webhooks/home")
        bot.start(webhook=False)
        issue = bot.ask("the first words")
        until(lambda: heard.exists() and "the first words" in heard.read_text())

        other.start_gateway()
        webhooks.aim_at(other.url)
        bot.tell(issue, "the second words")
        until(lambda: "the second words" in heard.read_text())
        token = (bot.private / "data/admin.token").read_text().strip()
        [thread] = other.api("GET", "/v1/state", token).json()["threads"]
        assert [thread] == bot.api("GET", "/v1/state", token).json()["threads"]
        bot.tell(issue, "/stop")
        bot.status(issue, "Cancelled")


def test_two_gateways_poll_as_one_and_the_survivor_carries_on(bot, site):
    bot.script("echo Found.")
    bot.forge["poll_seconds"] = 0.5
    gateways = [bot, bot.another_gateway()]
    with FaultyForge(site.url) as first, FaultyForge(site.url) as second:
        bot.bridge.start()
        forges = first, second
        for gateway, forge in zip(gateways, forges, strict=True):
            gateway.config["forges"] = {"home": bot.forge | {"url": forge.url}}
            gateway.start_gateway()

        def polls():
            return [
                sum(path.endswith("/issues/comments") for _, path in f.requests) for f in forges
            ]

        until(lambda: min(polls()), "each to make its first poll")
        before, began = sum(polls()), time.monotonic()
        until(lambda: sum(polls()) >= before + 8)
        # A slow machine only makes this truer. Two that polled apart would take half as long.
        assert time.monotonic() - began > 6 * 0.5

        before = polls()
        until(lambda: polls() != before)
        gateways[polls()[0] == before[0]].stop_gateway(kill=True)
        assert bot.done(bot.ask()) == "Found."


def test_a_dry_run_leaves_the_shared_database_alone(bot, postgres, database_url):
    bot.script("true")
    bot.start_gateway("--dry-run")
    assert postgres.sql("SELECT to_regclass('threads')", database_url) == [(None,)]


async def test_a_wait_in_a_room_is_woken_from_another_gateway(tmp_path, database_url):
    async with (
        running(tmp_path, database_url=database_url) as here,
        running(tmp_path, database_url=database_url) as there,
        present(there.gateway.db.server, there.gateway.db, None),
    ):
        ann = await here.join(secret := await here.create(), "Ann")
        await (bob := await there.join(secret, "Bob")).news()
        waiting = asyncio.create_task(bob.wait_for_update())
        await there.until_listening()
        await ann.send_message(text="Hello")
        woken = await waiting
        assert (woken["timedOut"], woken["messages"][0]["text"]) == (False, "Hello")
