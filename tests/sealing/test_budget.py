"""Prices, and a run's stop at `max_usd_per_run`, in the state machine."""

import json

import pytest

from forgebot.model import effects as fx
from forgebot.model.facts import Spending
from forgebot.model.inputs import SpendingDecided
from forgebot.proxy import prices
from forgebot.reports import words
from forgebot_agents import wire
from forgebot_agents.drivers.acp.gemini_record import ChatRecord
from tests.support.thread_world import ALICE, World


def tokens(model, read=100_000, cached=0):
    return wire.Usage(input_tokens=read, output_tokens=1000, cache_read_tokens=cached, model=model)


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        # GPT-5 costs $1.25 for a million tokens in, a tenth of that if cached, and $10 out.
        (tokens("gpt-5"), 0.135),
        (tokens("gpt-5", cached=80_000), 0.045),
        (tokens("openai/gpt-5"), 0.135),
        (tokens("our-proxy/openai/GPT-5"), 0.135),
        (tokens("gpt-5", cached=10**9), 0.0225),
        (tokens("gpt-5", read=-5), 0.01),
        (tokens("scripted"), None),
        (tokens("/"), None),
    ],
)
def test_tokens_are_priced_by_their_models_name(usage, usd):
    assert prices.estimate(usage) == pytest.approx(usd)


async def test_only_a_missing_cost_is_estimated_and_it_is_marked():
    given = [tokens("gpt-5"), wire.Usage(cost_usd=2, model="gpt-5"), tokens("scripted")]
    reports = [wire.Report(1, wire.Spent(attempt=1, usage=usage)) for usage in given]
    priced = [report.event.usage for report in await prices.with_estimates(reports)]
    shown = [words.cost({"cost_usd": u.cost_usd, "estimated_usd": u.estimated_usd}) for u in priced]
    assert shown == ["$0.14 (estimate)", "$2.00", "unknown"]


def spend(world, usd, *, is_interim=False, **fields):
    usage = wire.Usage(input_tokens=10, cost_usd=usd, **fields)
    world.report(wire.Spent(attempt=world.run.attempts, usage=usage, is_interim=is_interim))


def answer(world, *, allows=True, remark=""):
    world.feed(SpendingDecided(run_id="t-1", person="bob", allows=allows, remark=remark))


def stopped(**policy):
    world = World(max_usd_per_run=5, **policy)
    world.begin()
    spend(world, 6, estimated_usd=6)
    world.exit()
    return world


def test_a_run_stops_across_fallbacks_and_each_yes_gives_one_more_allowance():
    world = World(max_usd_per_run=5)
    message = world.begin()
    spend(world, 3)
    world.end("usage_limit")
    world.take()
    spend(world, 1.99)
    assert world.run.phase == "working"
    spend(world, 0.51, estimated_usd=0.51)
    assert isinstance(world.all(fx.Instruct)[-1].command, wire.Finish)
    world.exit()
    world.wait(86_400 * 3)
    [question] = world.all(fx.AskToSpend)
    assert question.text.startswith("May this run spend another $5.00?")
    assert "$5.50 (estimate)" in question.text
    assert "**Waiting.** It has reached its spending limit" in world.status()
    assert (world.endings[message], world.run.session) == ("open", None)
    assert world.all(fx.EndAttempt)[-1].ending == "budget"

    answer(world, remark="Skip the docs")
    answer(world)
    world.boot()
    start = world.all(fx.StartAttempt)[-1]
    assert (start.agent, start.conversation) == ("second", "second-talk")
    assert (start.brief.allowed_more, world.handed[-1]) == ("Skip the docs", [message])
    spend(world, 4.9)
    assert world.run.phase == "working"
    spend(world, 0.2)
    world.exit()
    answer(world, allows=False)
    assert len(world.all(fx.AskToSpend)) == 2
    assert (world.endings[message], world.run) == ("cancelled", None)
    assert "bob allowed no more" in world.status()


def test_an_answer_that_the_last_request_paid_for_is_posted_and_nothing_is_asked():
    world = World(max_usd_per_run=5)
    message = world.begin()
    spend(world, 6)
    assert world.run.phase == "ending"
    world.finish("All done.")
    assert (world.said, world.endings[message]) == (["All done."], "done")
    assert (world.run, world.all(fx.AskToSpend)) == (None, [])


def test_interim_figures_bind_and_count_only_if_no_exact_ones_follow():
    world = World(max_usd_per_run=5)
    world.begin()
    spend(world, 4, is_interim=True)
    spend(world, 2)
    spend(world, 2, is_interim=True)
    assert world.run.phase == "working"
    spend(world, 1.5, is_interim=True)
    assert world.run.phase == "ending"
    world.exit()
    assert [each.usage.cost_usd for each in world.all(fx.AddUsage)] == [2, 3.5]


def test_a_new_request_is_told_why_it_waits_and_a_higher_limit_frees_both():
    world = stopped()
    later = world.write(url="https://forge.test/1#2")
    assert world.said == ["This waits until someone answers whether the run may spend more."]
    world.feed(policy=world.facts.policy.model_copy(update={"max_usd_per_run": 50}))
    world.boot()
    assert not world.run.budget.is_asking
    assert world.handed[-1] == ["m1", later]


def test_a_yes_does_not_get_around_a_daily_dollar_cap():
    world = stopped(daily_usd_per_user=10, daily_runs_per_user=1)
    world.feed(users_today={ALICE.id: Spending(1, 11)})
    answer(world)
    assert "The daily cap of $10 per user is reached" in world.status()
    world.feed(users_today={ALICE.id: Spending(1, 6)})
    assert world.run.phase == "starting"


@pytest.mark.parametrize(("policy", "count"), [({"daily_usd_per_repo": 5}, 1), ({}, 0)])
def test_a_model_with_no_price_is_named_once_where_a_cap_would_miss_it(policy, count):
    world = World(**policy)
    world.begin()
    spend(world, None, model="home-made")
    spend(world, None, model="home-made")
    assert world.status().count("No price is known for `home-made`") == count


def test_geminis_record_gives_each_request_once_and_only_whole_lines(tmp_path):
    path = tmp_path / "tmp/project/chats/session-today-12345678.jsonl"
    path.parent.mkdir(parents=True)
    figures = {"input": 100, "output": 5, "thoughts": 2, "cached": 60}
    first, second = (json.dumps({"id": n, "model": "m", "tokens": figures}) + "\n" for n in "ab")
    usage = wire.Usage(input_tokens=100, output_tokens=7, model="m", cache_read_tokens=60)
    record = ChatRecord(tmp_path, "12345678-90")
    path.write_text(first + first + second[:30])
    assert list(record.new_requests()) == [usage]
    path.write_text(first + first + second)
    assert list(record.new_requests()) == [usage]
    assert list(record.new_requests()) == []
