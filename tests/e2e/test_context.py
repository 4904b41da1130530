"""What a prompt holds besides the request, from a real forge."""

import re

import pytest

from forgebot.config.repo_file import FILE
from tests.delivery.rig import PLAN
from tests.support.waiting import until

RECORD = 'printf "%s\\0" "$PROMPT" >> "$SHARED/prompts"; echo ok'


def prompts(bot):
    return (bot.shared / "prompts").read_text().split("\0")[:-1]


def test_a_program_gets_the_thread_only_if_asked_and_a_failing_forge_loses_no_run(
    bot, site, faulty
):
    bot.script(RECORD, "plain")
    bot.script(RECORD, "informed", listed=False)
    bot.config["agents"]["informed"]["context"] = True
    bot.runs["instructions"] = "Use the CHANGELOG."
    site.commit(bot.project, FILE, '\ufeffinstructions = "agents.md"\r\n')
    bot.start()
    issue = site.open_issue(bot.alice, bot.project, "The BODY", "The TITLE")

    bot.tell(issue, "ONE")
    bot.done(issue)
    assert "Use the CHANGELOG." in prompts(bot)[0]
    assert not re.search("The (BODY|TITLE)", prompts(bot)[0])

    faulty.fail("GET", f"/issues/{issue.number}$", 502)
    bot.say(issue, f"{bot.handle}:informed TWO")
    bot.done(issue, 2)
    assert re.search("Could not read its title.*answered 502.*TWO$", prompts(bot)[1], re.S)
    [complaint] = [text for text in bot.answers(issue) if FILE in text]
    assert "agents.md: There is no such file on main" in complaint

    faulty.heal()
    site.commit(bot.project, "agents.md", "Write in FRENCH.\r\n")
    site.comment(site.create_user("eve"), issue, "A STRANGER")
    bot.tell(issue, "--agent=informed THREE")
    bot.done(issue, 3)
    whole = "CHANGELOG.*FRENCH.*The TITLE.*BODY.*ONE.*TWO.*not allowed users: 1.*THREE$"
    assert re.search(whole, prompts(bot)[2], re.S)
    assert "STRANGER" not in prompts(bot)[2]
    assert prompts(bot)[2].count("THREE") == 1


def test_the_thread_is_read_during_the_setup_and_only_once(bot, site, faulty):
    bot.script(RECORD)
    bot.config["agents"]["script"]["context"] = True
    bot.runs["setup"] = ["sh", "-c", 'until [ -e "$SHARED/setup" ]; do sleep .05; done']
    site.commit(bot.project, "app.py", "1\n", new_branch="topic")
    pull = site.open_pull(bot.alice, bot.project, "topic", "The BODY")
    bot.start()
    bot.tell(pull, "go")

    def reads(ending):
        return sum(
            m == "GET" and path.split("?")[0].endswith(ending) for m, path in faulty.requests
        )

    until(lambda: reads("/files") and reads(FILE), "the reads")
    bot.release("setup")
    bot.done(pull)
    assert re.search("The BODY.*app.py.*go$", prompts(bot)[0], re.S)
    assert reads(FILE) == 1


@pytest.mark.timeout(600)
def test_a_bare_deliver_plans_from_the_issue(separated, site, offline):
    bot = separated
    steps = [{"when": "planning step", "history": "It must GREET.", "say": PLAN}]
    models = {name: bot.real_agent(name, steps) for name in ("claude", "codex")}
    site.commit(bot.project, FILE, '[delivery]\nverify = [["true"]]\n')
    bot.start()
    for name, model in models.items():
        issue = site.open_issue(bot.alice, bot.project, "It must GREET.", "Manners")
        bot.say(issue, "In FRENCH.")
        bot.say(issue, f"{bot.handle}:{name} /deliver")
        until(lambda issue=issue: "Write src/app." in "".join(bot.answers(issue)), name, 240, 0.5)
        first = model.turn_requests[0].latest
        assert re.search("Manners.*It must GREET.*In FRENCH.*planning step", first, re.S)
