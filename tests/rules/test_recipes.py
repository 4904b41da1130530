"""Each file of config/recipes, with only its names changed. The agent is a script."""

import hmac
import json
import re
import tomllib
from functools import partial

import httpx
import pytest

from forgebot.config.rules import EventMap
from forgebot.features.rules.mapping import mapped
from tests.rules.rig import TOKEN, data_in
from tests.support.receiver import Receiver
from tests.support.tools import CHECKOUT
from tests.support.waiting import until


def cook(bot, name, url=""):
    text = (CHECKOUT / f"config/recipes/{name}.toml").read_text()
    text = text.replace("home:alice/widgets", bot.repo).replace("https://widgets.example.org", url)
    text = text.replace('{ env = "ALERTS_TOKEN" }', f'"{TOKEN}"').replace("*/5 * * *", "0 0 29 2")
    text = re.sub(r'\{ env = "\w+" }', f'"{name}-secret"', text)
    (draft := bot.folder / "draft.toml").write_text(text)
    assert "is valid" in bot.cli("check", str(draft))
    recipe = tomllib.loads(text)
    bot.config["sources"] |= recipe.get("sources", {})
    bot.use(*recipe["rules"])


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


def group(status, *starts):
    """A notification as Alertmanager documents it. Grafana's has these fields too."""
    alerts = [
        {
            "status": status,
            "labels": {"alertname": "DiskFull", "instance": f"db{number}"},
            "annotations": {"summary": "2% of the disk is free"},
            "startsAt": f"2031-05-01T{start}:00.000Z",
            "endsAt": "0001-01-01T00:00:00Z",
            "generatorURL": "http://prometheus.example.org/graph",
            "fingerprint": f"{number:016x}",
        }
        for number, start in enumerate(starts)
    ]
    shared = {"alertname": "DiskFull"}
    about = {"groupKey": '{}:{alertname="DiskFull"}', "groupLabels": shared, "commonLabels": shared}
    return {"version": "4", "receiver": "bot", "status": status, "alerts": alerts, **about}


def post(bot, name, payload, header=None, secret=None):
    body, secret = json.dumps(payload).encode(), secret or f"{name.lower()}-secret"
    signed = {header: hmac.digest(secret.encode(), body, "sha256").hex()}
    headers = signed if header else {"Authorization": f"Bearer {secret}"}
    return httpx.post(f"{bot.url}/v1/sources/{name}", content=body, headers=headers)


@pytest.mark.parametrize(
    ("name", "header"), [("alertmanager", None), ("grafana", "X-Grafana-Alerting-Signature")]
)
def test_a_group_of_alerts_starts_a_run_only_when_it_has_news(bot, name, header):
    cook(bot, name)
    before = len(bot.prompts("These alerts are firing."))
    assert post(bot, name, group("firing", "09:00"), header, "wrong").status_code == 401
    sent = [("firing", "09:00"), ("firing", "09:00"), ("resolved", "09:00"), ("firing", "11:00")]
    taken = [post(bot, name, group(*each), header).json()["rules"] for each in sent]
    assert taken == [[name], [], [], [name]]
    bot.drained()
    first, _ = map(data_in, bot.prompts("These alerts are firing.")[before:])
    assert (first["type"], first["subject"]) == ("alert.firing", "DiskFull")
    assert first["data"]["alerts"][0]["annotations"] == {"summary": "2% of the disk is free"}


@pytest.mark.parametrize("name", ["alertmanager", "grafana"])
def test_the_newest_alert_of_a_large_group_reaches_the_run(name):
    recipe = tomllib.loads((CHECKOUT / f"config/recipes/{name}.toml").read_text())
    body = json.dumps(group("firing", *["09:00"] * 25, "11:00", "08:00"))
    alerts = mapped(body, name, EventMap(**recipe["sources"][name]["map"])).data["alerts"]
    assert (len(alerts), alerts[-1]["labels"]["instance"]) == (20, "db25")


def test_sentry_and_a_body_that_does_not_map(bot):
    cook(bot, "sentry")
    frames = [{"filename": "app.js", "lineno": n, "function": "run", "vars": {}} for n in range(40)]
    error = {"type": "TypeError", "value": "x is undefined", "stacktrace": {"frames": frames}}
    event = {"event_id": "e4874d66", "issue_id": "1117", "exception": {"values": [error]}}
    event["breadcrumbs"] = "x" * 300_000
    alert = {"action": "triggered", "data": {"event": event, "triggered_rule": "Any error"}}
    rehearsal = bot.cli("emit", "--source=sentry", "--dry-run", "--data=-", input=json.dumps(alert))
    assert '"subject": "sentry-1117"' in rehearsal
    assert "Would run sentry" in rehearsal

    assert post(bot, "Sentry", alert, "Sentry-Hook-Signature").json()["rules"] == ["sentry"]
    bot.drained()
    [prompt] = bot.prompts("This error has happened")
    [told] = data_in(prompt)["data"]["errors"]
    assert (told["value"], told["frames"][-1]["line"]) == ("x is undefined", 39)

    refused = post(bot, "sentry", {"action": "created", "data": {}}, "Sentry-Hook-Signature")
    reason = 'map.id = "data.event.event_id" finds nothing'
    assert (refused.status_code, reason in refused.json()["error"]) == (400, True)
    assert reason in bot.problems()
    assert post(bot, "nobody", alert).status_code == 404
    bot.config["sources"]["sentry"]["map"]["id"] = "data.event.event_id || action"
    bot.reload()
    assert "Source sentry" not in bot.problems()


def test_a_signatures_secret_can_be_changed_in_its_file(bot):
    (file := bot.folder / "signing.secret").write_text("first-secret")
    signature = {"header": "X-Sig", "secret": {"file": str(file)}}
    bot.config["sources"]["signed"] = {"signature": signature}
    bot.use()
    # A new file to watch causes a reload of its own, so only the second change proves anything.
    for secret in ("second-secret", "third-secret"):
        file.write_text(secret)
        signed = partial(post, bot, "signed", {"id": secret, "type": "ping"}, "X-Sig", secret)
        # Seldom enough that the wrong tries lock nobody out.
        until(lambda signed=signed: signed().is_success, "the new secret", pause=3.5)
