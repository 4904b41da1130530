"""Each file of config/recipes, with only its names changed. The agent is a script."""

import tomllib

from tests.rules.rig import TOKEN, data_in
from tests.support.receiver import Receiver
from tests.support.tools import CHECKOUT
from tests.support.waiting import until


def cook(bot, name, url=""):
    text = (CHECKOUT / f"config/recipes/{name}.toml").read_text()
    text = text.replace("home:alice/widgets", bot.repo).replace("https://widgets.example.org", url)
    text = text.replace('{ env = "ALERTS_TOKEN" }', f'"{TOKEN}"').replace("*/5 * * *", "0 0 29 2")
    (draft := bot.folder / "draft.toml").write_text(text)
    assert "is valid" in bot.cli("check", str(draft))
    bot.use(*tomllib.loads(text)["rules"])


def test_morning_brief(bot, receiver):
    cook(bot, "morning-brief")
    assert bot.rules()["morning brief"]["next"][0][10:16] == "T08:30"
    bot.cli("rules", "run", "morning brief")
    assert "finished" in receiver.wait_for("morning brief")
    assert "The checkout is read-only" in bot.prompts("morning brief")[0]


def test_issue_triage(bot):
    cook(bot, "issue-triage")
    issue = bot.site.open_issue(bot.site.create_user("bob"), bot.project, "It crashes.")
    assert bot.done(issue) == "finished"
    [prompt] = bot.prompts("Triage this issue.")
    assert "may only reply and set labels" in prompt
    assert data_in(prompt)["data"]["text"] == "It crashes."


def test_production_alert(bot, receiver):
    cook(bot, "production-alert")
    for _ in range(2):
        bot.send("alert.fired", "checkout-errors")
    until(lambda: len(receiver.having("checkout-errors")) == 2)
    bot.drained()
    assert [run["result"] for run in bot.runs_of("event/checkout-errors")] == ["done", "done"]


def test_site_watch_starts_one_run_for_each_outage(bot):
    with Receiver() as site:
        cook(bot, "site-watch", f"http://{site.address}")
        for status, runs in ((200, 0), (404, 1), (404, 1), (200, 1), (404, 2)):
            site.status = status
            bot.api("POST", "/v1/rules/site probe/run").raise_for_status()
            bot.drained()
            assert len(bot.prompts("has stopped answering")) == runs


def test_deployment_watch_opens_one_issue_when_the_health_turns_bad(bot):
    opening = """\n$ forgebot-agent api POST issues --data '{"title": "Unhealthy"}'\n"""
    with Receiver() as site:
        cook(bot, "deployment-watch", f"http://{site.address}")
        bot.config["rules"][1]["prompt"] += opening
        bot.reload()
        for reply, count in ((b'{"ok": true}', 0), (b'{"ok": false}', 1), (b"", 1)):
            site.reply = reply
            bot.api("POST", "/v1/rules/deployment probe/run").raise_for_status()
            bot.drained()
            issues = bot.site.gitea.api("GET", f"/repos/{bot.project.name}/issues")
            assert [issue["title"] for issue in issues].count("Unhealthy") == count
