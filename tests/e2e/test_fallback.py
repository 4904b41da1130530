"""Steering, and the next agent taking over at a limit."""

import re
import time

import pytest

from tests.support.waiting import until

WAIT = 'touch "$SHARED/{0}.reached"; until [ -e "$SHARED/{0}" ]; do sleep .05; done'


def test_codex_takes_a_steer_and_hits_its_limit_and_claude_finishes(separated, site, offline):
    bot = separated
    codex = bot.real_agent(
        "codex",
        [
            {"shell": "echo by codex > edit.txt; " + WAIT.format("steer")},
            {"when": "BANANA", "shell": "echo heard"},
            {"limit": {"kind": "usage", "reset_in": 7200}},
        ],
    )
    finish = "echo BANANA >> edit.txt; git add -A; git commit -qm Both; git push -q"
    claude = bot.real_agent("claude", [{"when": "BANANA", "shell": finish}, {"say": "Finished."}])
    bot.start()
    issue = bot.ask("make the EDIT")
    bot.reached("steer")
    with bot.terminal(bot.aaau("-n", bot.ref(issue), "-r")) as watcher:
        bot.say(issue, "and add BANANA <!-- HIDDEN -->")
        watcher.expect("and add BANANA")
        bot.release("steer")
        watcher.expect("Finished.")

    assert bot.done(issue) == "Finished."
    assert bot.git("show", f"forgebot/{issue.number}:edit.txt") == "by codex\nBANANA"
    assert codex.saw("BANANA")
    for text in (
        "Title: A task",
        "How to work",
        "make the EDIT",
        "codex worked on this before you",
        "edit.txt",
    ):
        assert text in claude.turn_requests[0].latest
    assert not codex.saw("HIDDEN")
    assert not claude.saw("HIDDEN")
    [status] = bot.statuses(issue)
    assert "`codex` reached its usage limit" in status
    assert f"Steered by `{bot.alice.login}`" in status
    resting = next(agent for agent in bot.state()["agents"] if agent["name"] == "codex")
    assert 6000 < resting["cooldown_until"] - time.time() <= 7200

    bot.stop_gateway()
    bot.start_gateway()
    asked = len(codex.requests)
    claude.add({"when": "SECOND", "say": "Claude again."})
    second = bot.ask("a SECOND thread")
    assert bot.done(second) == "Claude again."
    assert len(codex.requests) == asked
    assert "`codex` reached its usage limit (until" in bot.statuses(second)[0]

    with bot.database() as db:
        spent = db.execute("select agent, input_tokens, cost_usd > 0 from attempts").fetchall()
    assert sorted(spent) == [("claude", 100, 1), ("claude", 200, 1), ("codex", 200, None)]


def test_with_no_agent_left_the_run_waits_and_resumes_by_itself(bot, offline):
    bot.host["capacity"] = 1
    limit = {"limit": {"kind": "usage", "reset_in": 10}, "times": 1}
    bot.real_agent("claude", [limit, {"history": "the TASK", "say": "After the reset."}])
    bot.script("exit 75", "busy")
    bot.script("echo free", "free", listed=False)
    bot.start()
    issue = bot.ask("the TASK")
    waiting = bot.status(issue, "Waiting")
    for reason in ("claude reached its usage limit", "busy is unavailable", "Work resumes at"):
        assert reason in waiting
    assert bot.done(issue) == "After the reset."
    assert len(bot.statuses(issue)) == 1


def test_a_waiting_run_holds_no_slot_and_stop_cancels_it(bot, site):
    bot.host["capacity"] = 1
    bot.script("exit 75", "busy")
    bot.script("echo added quota exceeded handling", "free", listed=False)
    bot.start()
    parked = bot.ask()
    bot.status(parked, "Waiting")
    assert bot.thread(parked)["state"] == "waiting"
    other = site.open_issue(bot.alice, bot.project, f"{bot.handle}:free go")
    assert bot.done(other) == "added quota exceeded handling"
    assert [a["name"] for a in bot.state()["agents"] if a["cooldown_until"]] == ["busy"]
    bot.tell(parked, "/stop")
    bot.status(parked, "Cancelled")


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_overflow_starts_anew_with_the_whole_task(bot, offline, agent):
    steps = [{"shell": "touch kept # OLD-TALK"}, {"say": "One."}, {"say": "That file stays."}]
    model = bot.real_agent(agent, steps)
    bot.start()
    issue = bot.ask("remember APPLE")
    bot.done(issue)
    pushes = "git add kept && git commit -qm Kept && git push -q origin HEAD && echo STILL-HERE"
    model.add({"when": "ran out of room", "shell": pushes}, {"when": "STILL-HERE", "say": "Two."})
    model.add({"limit": {"kind": "overflow"}})  # Also after the agent has tried to compact.
    bot.tell(issue, "add CHERRY")
    assert bot.done(issue, 2) == "Two."
    prompt = model.turn_requests[-1].history
    assert "OLD-TALK" not in prompt
    whole = "How to work.*Title: A task.*APPLE.*One\\..*ran out of room.*add CHERRY"
    assert re.search(whole, prompt, re.S)
    status = bot.statuses(issue)[1]
    assert status.startswith("✅ **Done**")
    assert re.search(r"Pushed 1 commit.*ran out of room.*began a new conversation", status, re.S)


def test_a_picked_model_does_not_outlast_its_request(bot, offline):
    model = bot.real_agent("claude", [{"say": "It is a RACE."}, {"say": "Mended."}])
    bot.config["agents"]["claude"]["models"] = ["opus"]
    bot.start()
    bot.done(issue := bot.ask("--model=opus find the fault"))
    bot.tell(issue, "mend it")
    assert bot.done(issue, 2) == "Mended."
    assert ["opus" in request.body["model"] for request in model.turn_requests] == [True, False]
    assert re.search("find the fault.*RACE.*mend it", model.turn_requests[-1].history, re.S)
    assert "would keep the model `opus`" in bot.statuses(issue)[1]


def test_a_lost_conversation_a_reset_and_a_daily_cap(bot, offline):
    bot.runs["daily_runs_per_user"] = 3
    steps = [{"shell": "touch left-over"}, {"say": "One."}, {"say": "That file stays."}]
    steps += [{"shell": "echo PLUM"}, {"say": "Two."}]
    model = bot.real_agent("claude", steps)
    bot.start()
    issue = bot.ask("remember APPLE")
    bot.done(issue)
    for path in (bot.bridge.home / ".claude/projects").rglob("*.jsonl"):
        path.unlink()
    bot.tell(issue, "remember CHERRY")
    assert bot.done(issue, 2) == "Two."
    assert "remember APPLE" in model.turn_requests[-1].history

    bot.tell(issue, "/reset")
    assert "forgotten" in bot.answer(issue, 3)
    model.add(
        # The thread is told again. What a tool printed was only in the conversation.
        {"history": "PLUM", "say": "It remembers."},
        {"history": "remember CHERRY", "shell": "test -e left-over || echo CLEAN"},
        {"when": "CLEAN", "say": "Afresh."},
    )
    bot.tell(issue, "look")
    assert bot.done(issue, 3) == "Afresh."
    bot.tell(issue, "/retry")
    bot.status(issue, "Waiting.*daily cap of 3 runs per user", 4)
    until(lambda: bot.thread(issue)["state"] == "waiting")
