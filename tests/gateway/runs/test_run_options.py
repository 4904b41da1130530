"""Work that the gateway asks for itself, on terms other than a mention's."""

import pytest

from forgebot.forges.model import Account
from forgebot.model import effects as fx
from forgebot.model import status
from forgebot.model.facts import PluginStatus
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot_agents import wire
from tests.support.thread_world import PULL, World

pytestmark = pytest.mark.usefixtures("stored")

JOB = {"origin": "job", "author": Account("job:nightly", "nightly")}
TRIAGE = RunOptions(owner="rule:triage", label="triage", access="reply")
VERIFY = RunOptions(commands=(("make", "lint"), ("make", "test")), quiet=True)


def ran(status, detail=""):
    return wire.Executed(status=status, seconds=1, detail=detail)


def result(world, message):
    return [settle for settle in world.all(fx.Settle) if settle.message_id == message][-1]


def test_a_read_only_run_shares_neither_its_conversation_nor_its_turn():
    world = World()
    world.begin()
    world.finish()
    triage = world.write(options=TRIAGE, **JOB)
    world.boot()
    world.report(wire.Conversing(agent="first", conversation="tainted"))
    mention = world.write()
    assert "For `triage`" in world.status(2)
    world.finish()
    world.boot()
    assert world.handed[1:] == [[triage], [mention]]
    assert [s.conversation for s in world.all(fx.StartAttempt)] == [None, None, "first-talk"]


def test_a_plain_reply_during_a_read_only_run_starts_nothing():
    world = World()
    world.begin(options=TRIAGE, **JOB)
    assert world.endings[world.write(addressed=False)] == "ignored"


def test_a_typed_line_steers_a_read_only_run():
    world = World()
    first = world.begin(options=TRIAGE, **JOB)
    typed = world.write(origin="terminal", place=None)
    assert world.handed == [[first], [typed]]


def test_a_retry_keeps_the_terms_and_never_lends_them():
    world = World()
    world.begin(options=TRIAGE, **JOB)
    world.end("failure")
    world.exit()
    world.write(directive="retry")
    assert world.run.options == TRIAGE

    world = World()
    mention = world.begin()
    world.write(options=TRIAGE, **JOB)
    world.write(directive="stop")
    world.exit()
    world.write(directive="retry")
    world.boot()
    assert (world.run.options, world.handed[-1]) == (PLAIN, [mention])


def test_a_sequel_resumes_its_own_conversation_past_a_fresh_one():
    world, options = World(), RunOptions(owner="rule:alerts", fresh=True)
    world.begin(options=options, **JOB)
    resume_point = world.run.resume_point
    world.finish()
    world.write(options=options, **JOB)
    world.boot()
    world.report(wire.Conversing(agent="first", conversation="another"))
    world.write(options=resume_point.options, follows=resume_point, agent=resume_point.agent, **JOB)
    world.finish()
    world.boot()
    assert [s.conversation for s in world.all(fx.StartAttempt)] == [None, None, "first-talk"]


def test_a_sequel_steers_its_run_while_that_lasts():
    world = World()
    first = world.begin(options=TRIAGE, **JOB)
    second = world.write(options=TRIAGE, follows=world.run.resume_point, **JOB)
    assert world.handed == [[first], [second]]


def test_commands_need_no_agent_and_give_their_evidence():
    world = World(daily_runs_per_repo=1)
    world.feed(steers={})
    message = world.write(options=VERIFY, place=PULL, **JOB)
    world.boot()
    assert [i.command for i in world.all(fx.Instruct)] == [wire.Execute(commands=VERIFY.commands)]
    world.report(ran(0), ran(2, "1 failed"))
    settled = result(world, message)
    assert (settled.state, settled.commit) == ("failed", "c0ffee")
    assert [(e.status, e.detail) for e in settled.executed] == [(0, ""), (2, "1 failed")]
    assert (world.said, world.agents) == ([], [])


def test_commands_start_over_after_a_crash_and_admit_nobody():
    world = World()
    message = world.write(options=VERIFY, **JOB)
    world.boot()
    world.report(ran(0))
    world.exit()
    world.boot()
    world.write(directive="shell")
    typed = world.write(origin="terminal")
    world.report(ran(0), ran(0))
    assert (result(world, message).state, len(result(world, message).executed)) == ("done", 2)
    assert world.endings[typed] == "open"
    assert "checkout of its own" in world.said[0]


def test_a_layer_keeps_an_idle_thread_waiting():
    world = World()
    world.feed(
        world.message(directive="status"), plugin_statuses=[PluginStatus(words="Question x: @all?")]
    )
    summary = status.summary(world.state, world.facts, None)
    assert (summary.status, summary.reason) == ("waiting", "Question x: @all?")
    assert world.said[-1] == "⏸️ **Waiting.**\n\n`Question x: @all?`"
