"""A driver may come from a plug-in, so an attempt must outlast any fault in one."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from forgebot_agents import drivers, wire
from forgebot_agents.masking import Secrets
from forgebot_agents.profiles import Profile
from forgebot_agents.runner import attempt as attempts
from forgebot_agents.runner.transcript import Transcript


class Quiet(drivers.Driver):
    async def run(self):
        self.stopped = asyncio.Event()
        await self.stopped.wait()

    def send(self, prompt):
        pass

    async def stop(self):
        self.stopped.set()


class RaisesInRun(Quiet):
    async def run(self):
        raise KeyError("oops")


class RaisesInSend(Quiet):
    def send(self, prompt):
        raise KeyError("oops")


class RaisesWhenMade(Quiet):
    def __init__(self, setting, listener):
        raise KeyError("oops")


class JustReturns(Quiet):
    async def run(self):
        pass


class EndsTwiceAndNeverStops(Quiet):
    async def run(self):
        self.listener.ended("usage_limit", "oops", 1234.0)
        self.listener.ended("crash", "later")
        await super().run()

    async def stop(self):
        self.listener.spent(wire.Usage(output_tokens=3))
        await asyncio.Future()


class NoSite:
    homes = SimpleNamespace(conversing=lambda conversation: None)

    def note_tool_call(self):
        pass

    def setting(self, profile, conversation):
        return None

    async def clear_processes(self):
        pass

    async def describe_work(self):
        return "Clean."


@pytest.fixture
def begin(monkeypatch):
    monkeypatch.setattr(attempts, "STOP_SECONDS", 0.05)

    def begin(driver, stall_seconds=0):
        monkeypatch.setattr(drivers, "load", lambda protocol: driver)
        agents = {"a": Profile(protocol="plug-in", command=("a",))}
        launch = SimpleNamespace(read_only=False, agents=agents, stall_seconds=stall_seconds)
        first = wire.Prompt("p1", "Hello")
        start = wire.Start(attempt=1, agent="a", conversation=None, note="", prompt=first)
        transcript = Transcript(Secrets(["hunter2-secret"]), lambda text: None, lambda: 80)
        events, failures = [], asyncio.Queue()
        made = attempts.Attempt(
            start, launch, NoSite(), transcript, events.append, failures.put_nowait
        )
        made.begin("")
        return made, events, failures

    return begin


@pytest.mark.parametrize(
    ("driver", "ending", "detail"),
    [
        (RaisesInRun, "crash", "oops"),
        (RaisesInSend, "crash", "oops"),
        (RaisesWhenMade, "launch", "oops"),
        (JustReturns, "crash", "without a word"),
        (EndsTwiceAndNeverStops, "usage_limit", "oops"),
    ],
)
async def test_each_fault_ends_the_attempt_once(begin, driver, ending, detail):
    attempt, _, failures = begin(driver)
    assert await failures.get() is attempt
    ended = await attempt.conclude()
    assert ended.ending == ending
    assert detail in ended.detail
    assert failures.empty()


async def test_usage_counts_until_the_attempt_is_gone_and_nothing_does_after(begin):
    attempt, events, failures = begin(EndsTwiceAndNeverStops)
    await failures.get()
    assert (await attempt.conclude()).reset_at == 1234.0
    attempt.taken("p1")
    attempt.conversing("late")
    attempt.spent(wire.Usage(output_tokens=9))
    attempt.completed(["p1"], "late")
    assert events == [wire.Spent(attempt=1, usage=wire.Usage(output_tokens=3))]


async def test_an_idle_agent_does_not_stall_until_it_is_asked_again(begin):
    attempt, _, failures = begin(Quiet, stall_seconds=0.01)
    attempt.completed(["p1"], "Done")
    await asyncio.sleep(0.05)
    assert failures.empty()
    attempt.deliver(wire.Prompt("p2", "More"))
    await failures.get()
    assert (await attempt.conclude()).ending == "stall"


async def test_a_runner_that_was_frozen_does_not_blame_its_agent(begin):
    attempt, _, failures = begin(Quiet, stall_seconds=1.5)
    time.sleep(1.6)
    await asyncio.sleep(0.001)
    assert failures.empty()
    await failures.get()
    assert (await attempt.conclude()).ending == "stall"


async def test_a_checklist_is_masked_and_bounded(begin):
    attempt, events, _ = begin(Quiet)
    text = "\x1b[31mUse\nhunter2-secret " + "x" * 1000
    attempt.checklist([wire.ChecklistItem(text=text, state="pending")] * 1000)
    item = wire.ChecklistItem(text="Use [masked] ".ljust(200, "x"), state="pending")
    assert events == [wire.Checklist(attempt=1, items=(item,) * 100)]
    await attempt.stop()
