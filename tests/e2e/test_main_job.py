"""From a mention to a pull request, with every part real but the model."""

import re

import pexpect
import pytest

from tests.support.waiting import until

FIRST = """
id -u > uid && git add uid && git commit -qm 'First change' && git push -q origin HEAD &&
echo 'It does the first thing.' | forgebot-agent pr --title 'First change'
"""
SECOND = "git commit -q --allow-empty -m 'Second change' && git push -q"


@pytest.mark.both_databases
def test_claude_opens_a_pull_request_and_resumes_on_it(separated, site, offline):
    bot = separated
    model = bot.real_agent("claude", [{"shell": FIRST}, {"say": "I opened it."}])
    bot.start()
    issue = bot.ask("make the ORIGINAL change")

    assert bot.done(issue) == "I opened it."
    assert re.search("How to work.*Title: A task.*ORIGINAL", model.turn_requests[0].latest, re.S)
    assert site.reactions(issue, bot.bot) == ["eyes"]
    assert "with `claude`" in bot.statuses(issue)[0]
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
    assert len(bot.answers(issue)) == len(bot.statuses(issue)) == 1
    [thread] = bot.state()["threads"]
    assert (thread["ref"], thread["state"]) == (bot.ref(issue), "idle")
    assert (thread["agent"], thread["last_result"]) == ("claude", "done")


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
