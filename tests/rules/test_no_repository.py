"""Rules that work in a folder of their own."""

import pytest

from forgebot.errors import ConfigError
from tests.rules.rig import Ruled
from tests.support.waiting import until

NOTES = """Keep notes.
$ echo run >> notes; echo "Kept $(wc -l < notes) notes."
$ forgebot-agent view 2>&1; forgebot-agent api GET issues 2>&1
$ git ls-remote "$FORGEBOT_GATEWAY/git/{repo}.git" 2>&1
"""
COUNT = 'echo x >> count; echo "{\\"type\\": \\"counted-$(wc -l < count)\\"}"'


@pytest.mark.parametrize("sandbox", [True, "sealed"])
def test_a_folder_lasts_between_runs_and_gives_no_rights(installed, gitea, receiver, sandbox):
    with Ruled.made(installed, gitea) as bot:
        bot.runs |= {"sandbox": sandbox, "setup": ["false"], "room": True}
        bot.config["channels"] = {"ops": {"url": receiver.url}}
        prompt = NOTES.format(repo=bot.project.name)
        bot.config["rules"] = [
            {"name": "notes", "when": {"types": ["note"]}, "prompt": prompt, "tell": True},
            {"name": "count", "when": {"types": ["count"]}, "command": ["sh", "-c", COUNT]},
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
        for page in ("/", "/rules", f"/runs/{runs[0]['id']}", "/v1/usage?by=repo"):
            assert bot.api("GET", page).status_code == 200
        assert "a folder of its own" in bot.cli("rules", "explain", "notes")
        assert "Traceback" not in bot.log


def test_a_skill_needs_a_repository(read):
    with pytest.raises(ConfigError, match="name the repository of the skill"):
        read('[[rules]]\nname = "a"\nwhen = { cron = "@daily" }\nskill = "a.md"')
