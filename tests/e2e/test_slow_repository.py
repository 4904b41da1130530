"""One repository hangs on a real Gitea. The others are served, and it can still be stopped."""

import pytest

from tests.support.waiting import until

HANG = {"status": None, "delay": 3600}


def last_result(bot, topic):
    return bot.thread(topic).get("last_result")


@pytest.mark.both_databases
def test_a_hanging_repository_gives_up_its_slot_and_obeys_a_stop(bot, site, faulty):
    bot.host["capacity"] = 2
    bot.script('case "$PROMPT" in *SLOW*) await slow;; esac; echo ok')
    sick = site.create_repo(bot.alice, bot.bot)
    bot.start()
    site.add_webhook(sick, f"{bot.url}/webhooks/home")
    site.commit(sick, "new.txt", "New.\n", new_branch="topic")
    pull = site.open_pull(bot.alice, sick, "topic")
    bot.tell(pull, "SLOW")
    bot.reached("slow")

    faulty.fail("", f"/repositories/{sick.id}$|/{sick.name}", **HANG)
    waiting = bot.ask(project=sick)
    until(lambda: bot.thread(waiting).get("state") in ("queued", "waiting"), "its launch")
    assert bot.done(bot.ask()) == "ok"
    until(lambda: any(sick.name in each["subject"] for each in bot.state()["problems"]))

    bot.tell(pull, "and more")
    for topic in (pull, waiting):
        bot.tell(topic, "/stop")
        until(lambda topic=topic: last_result(bot, topic) == "cancelled", "the stop")


def test_the_gateway_stops_beside_a_hanging_fetch(bot, faulty):
    bot.script("echo ok")
    faulty.fail("GET", "/info/refs", **HANG)
    bot.start()
    bot.ask()
    until(lambda: any(path.endswith("/info/refs") for _, path in faulty.requests), "the fetch")
    assert bot.stop_gateway() == 0
    assert "request abandoned" in bot.log
    assert "graceful shutdown exceeded" not in bot.log
