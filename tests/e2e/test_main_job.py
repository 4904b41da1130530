"""From a mention to a pull request, with every part real but the model."""

import asyncio
import re
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import pexpect
import pytest

from tests.agents.drivers.test_takeover import Person
from tests.support.agent_clis import AGENTS
from tests.support.waiting import PATIENCE, eventually, until

FIRST = """
id -u > uid && git add uid && git commit -qm 'First change' && git push -q origin HEAD &&
echo 'It does the first thing.' | forgebot-agent pr --title 'First change'
"""
SECOND = "git commit -q --allow-empty -m 'Second change' && git push -q"


@pytest.mark.both_databases
def test_claude_opens_a_pull_request_and_resumes_on_it(separated, offline):
    bot = separated
    model = bot.real_agent("claude", [{"shell": FIRST}, {"say": "I opened it."}])
    issue = bot.start().ask("make the ORIGINAL change")
    check_the_pull_request_and_resume_on_it(bot, "claude", model, issue)
    assert len(bot.answers(issue)) == 1


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_does_that_sealed_whatever_interrupts_it(separated, offline, agent):
    bot, killed, steered, never = separated, Event(), Event(), Event()
    dear = 200_000 if agent == "gemini" else 60_000  # Past the budget, but no cause to compact.
    model = bot.real_agent(
        agent,
        [
            {"shell": FIRST},
            {"hold": killed, "shell": "echo alive-$((1+1))"},
            {"when": "alive-2", "hold": steered, "shell": "true"},
            {"history": "KIWI", "tokens_in": dear, "shell": "echo kept-$((1+1)) | tee by-hand"},
            {"when": "kept-2", "hold": never, "say": "Never said."},
        ],
    )
    if agent == "codex":
        bot.config["agents"][agent]["model"] = "gpt-5"  # One that has a price.
    bot.runs |= {"sandbox": "sealed", "max_usd_per_run": 0.06}
    issue = bot.start().ask("make the ORIGINAL change")

    until(lambda: len(model.turn_requests) >= 2, "the pull request", 2 * PATIENCE)
    bot.stop_gateway(kill=True)
    killed.set()
    until(lambda: model.saw("alive-2"), "the model to be reached without the gateway")
    bot.start_gateway()
    # The reaction comes too early: the runner may not have found the gateway again by then.
    with closing(bot.terminal(bot.aaau("-n", bot.ref(issue)))) as watching:
        steer = bot.tell(issue, "use KIWI")
        if agent == "gemini":  # It takes no steer, so the gateway keeps this for its next turn.
            until(lambda: bot.site.reactions(steer, bot.bot), "the reaction", pause=0.2)
        else:
            watching.expect("KIWI", timeout=2 * PATIENCE)
    steered.set()

    # That turn never ends, so only a stop within it leads to the question.
    bot.status(issue, "Waiting.*spending limit")
    [question] = until(lambda: [text for text in bot.answers(issue) if "❓" in text], pause=0.3)
    assert "May this run spend another $0.06?" in question
    model.clear()
    model.add(
        {"when": "allowed more", "history": "ORIGINAL", "shell": "echo resumed-$((1+1))"},
        {"when": "resumed-2", "hold": never, "say": "Never said."},
    )
    bot.say(issue, "yes")
    until(lambda: model.saw("resumed-2"), "the conversation to be resumed", 2 * PATIENCE)

    asyncio.run(take_over_and_hand_back(bot, issue, agent, model))
    check_the_pull_request_and_resume_on_it(bot, agent, model, issue)
    [by_hand] = bot.bridge.home.glob(".local/*/*/workspaces/*/by-hand")
    assert by_hand.read_text().split()[-1] == "typed"
    assert f"Taken over by `{bot.person.name}`" in bot.statuses(issue)[0]
    if agent != "claude":  # Its rough figures stand if it is slow to obey the stop.
        marks = ["(estimate)" in text for text in (question, bot.forgebot("usage").stdout)]
        assert marks == [agent in ("codex", "gemini")] * 2


async def take_over_and_hand_back(bot, issue, agent, model):
    setting = SimpleNamespace(confine=list, workspace="/", env=bot.installed.env())
    person = Person(setting, bot.aaau("-n", bot.ref(issue)))
    try:
        await person.see("Type to steer")
        person.terminal.type(b"/takeover\r")
        await person.work(agent, model, "The word is PAPAYA.")
        await person.leave(agent, lambda: "What now?" in person.terminal.visible)
        model.add({"history": "PAPAYA", "say": "I opened it."})
        person.terminal.type(b"hand back")
        await person.see("> hand back")  # So the last Enter for the agent has been read.
        person.terminal.type(b"\r")
        await eventually(lambda: person.terminal.status() is not None, timeout=2 * PATIENCE)
    finally:
        await person.terminal.close()


def check_the_pull_request_and_resume_on_it(bot, agent, model, issue):
    site = bot.site
    assert bot.done(issue) == "I opened it."
    assert re.search("How to work.*Title: A task.*ORIGINAL", model.turn_requests[0].latest, re.S)
    assert site.reactions(issue, bot.bot) == ["eyes"]
    assert f"with `{agent}`" in bot.statuses(issue)[0]
    branch = f"forgebot/{issue.number}"
    pull = site.pulls(bot.project)[branch]
    assert bot.git("show", f"{branch}:uid") == str(bot.agent_account.uid)
    assert bot.git("log", "-1", "--format=%an", branch) == bot.bot.login

    model.add(
        {"when": "once more", "history": "ORIGINAL", "shell": SECOND},
        {"history": "I opened it.", "say": "I remembered, and pushed."},
    )
    site.retitle(bot.alice, issue, "RENAMED")
    before = len(model.turn_requests)
    comment = bot.tell(pull, "once more")
    assert bot.done(pull) == "I remembered, and pushed."
    news = model.turn_requests[before].latest
    assert re.search("RENAMED.*It does the first thing.*Changed files.*uid.*once more", news, re.S)
    assert not re.search("How to work|ORIGINAL|I opened it", news)
    assert site.reactions(comment, bot.bot) == ["eyes"]
    assert bot.git("log", "-2", "--format=%s", branch) == "Second change\nFirst change"
    assert len(bot.statuses(issue)) == 1
    [thread] = bot.state()["threads"]
    assert (thread["ref"], thread["state"]) == (bot.ref(issue), "idle")
    assert (thread["agent"], thread["last_result"]) == (agent, "done")


def test_a_person_watches_the_run_by_its_threads_name(separated):
    bot = separated
    bot.script("echo early words; await one; echo later words; await two")
    bot.start()
    issue = bot.ask()
    bot.reached("one")
    session = until(lambda: bot.thread(issue)["session"])
    assert f"aaau -n {session} -r" in bot.status(issue, "Running.*`script`")

    with bot.terminal(bot.aaau("-n", bot.ref(issue), "-r")) as watcher:
        watcher.expect("early words")
        watcher.sendline("a watcher cannot steer")
        bot.release("one")
        watcher.expect("later words")
        bot.release("two")
        watcher.expect(pexpect.EOF)
    assert bot.done(issue) == "early words\nlater words"
    assert len(bot.answers(issue)) == 1
