"""Rules that work in a folder of their own."""

import pytest

from forgebot.errors import ConfigError
from forgebot.forges.model import Place
from forgebot.model import folder
from forgebot.model.run_options import RunOptions
from tests.rules.rig import Ruled
from tests.support.waiting import until

NOTES = """Keep notes.
$ echo run >> notes; echo "Kept $(wc -l < notes) notes."
$ forgebot-agent view 2>&1; forgebot-agent api GET issues 2>&1
$ git ls-remote "$FORGEBOT_GATEWAY/git/{repo}.git" 2>&1
"""
ASKS = """Ask first.
$ forgebot-agent allow docs.example.test "For its manual"
"""
COUNT = 'echo x >> count; echo "{\\"type\\": \\"counted-$(wc -l < count)\\"}"'


@pytest.mark.parametrize("sandbox", [True, "sealed"])
def test_a_folder_lasts_between_runs_and_gives_no_rights(installed, gitea, receiver, sandbox):
    with Ruled.made(installed, gitea) as bot:
        bot.runs |= {"sandbox": sandbox, "setup": ["false"], "room": True}
        bot.runs["network_requests"] = True
        bot.config["channels"] = {"ops": {"url": receiver.url}}
        prompt = NOTES.format(repo=bot.project.name)
        bot.config["rules"] = [
            {"name": "notes", "when": {"types": ["note"]}, "prompt": prompt, "tell": True},
            {"name": "count", "when": {"types": ["count"]}, "command": ["sh", "-c", COUNT]},
            {"name": "asks", "when": {"types": ["ask"]}, "prompt": ASKS},
        ]
        before = len(receiver.having("Kept 2 notes."))
        bot.start()
        for subject in ("one", "two"):
            bot.send("note", subject)
            bot.send("count", subject)
        bot.drained()

        assert {"counted-1", "counted-2"} <= {event["type"] for event in bot.events()}
        [told] = until(lambda: receiver.having("Kept 2 notes.")[before:], "the second answer")
        assert (told.count("no rights on any forge"), "has no issue" in told) == (2, True)
        runs = bot.api("GET", "/v1/runs", params={"thread": "local#rule/notes"}).json()["runs"]
        assert [run["result"] for run in runs] == ["done", "done"]
        for page in ("/", "/rules", f"/runs/{runs[0]['id']}"):
            assert bot.api("GET", page).status_code == 200
        for by, name in (("repo", "local"), ("user", "local:rule notes")):
            rows = bot.api("GET", "/v1/usage", params={"by": by}).json()["rows"]
            assert name in [row["name"] for row in rows]
        if sandbox == "sealed":
            a_host_is_opened_for_one_rule_alone(bot)
        assert "a folder of its own" in bot.cli("rules", "explain", "notes")
        assert "Traceback" not in bot.log


def a_host_is_opened_for_one_rule_alone(bot):
    bot.send("ask")
    [question] = until(lambda: bot.api("GET", "/v1/questions").json()["questions"], "the question")
    assert question["options"] == ["Yes", "No"]
    bot.drained()
    bot.cli("answer", question["id"], "Yes")

    def results():
        runs = bot.api("GET", "/v1/runs", params={"thread": "local#rule/asks"}).json()["runs"]
        return [run["result"] for run in runs]

    until(lambda: results() == ["done", "done"], "the run after the answer", pause=0.2)
    [grant] = bot.api("GET", "/v1/grants").json()["grants"]
    assert (grant["repo"], grant["thread"]) == ("local", "local#rule/asks")


def test_a_strangers_event_gets_neither_the_folder_nor_a_shell():
    place = Place(repo_id="", kind="issue", number=0)
    grant, checkout = folder.plan("t", place, RunOptions(access="reply"), (), 0, "")
    assert (checkout.workspace, checkout.disposable, grant.shell) == ("t-apart", True, False)


def test_only_a_thread_with_no_forge_is_exempt_from_the_repos_tables(read):
    settings = read('[runs]\nsandbox = false\n[repos."*:*"]\nsandbox = true')
    assert not settings.policy("", "").sandbox
    assert settings.policy("removed", "alice/widgets").sandbox


def test_a_skill_needs_a_repository(read):
    with pytest.raises(ConfigError, match="name the repository of the skill"):
        read('[[rules]]\nname = "a"\nwhen = { cron = "@daily" }\nskill = "a.md"')
