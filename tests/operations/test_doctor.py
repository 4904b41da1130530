"""Each check is sound on a whole installation, and broken when its link is."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from typer.testing import CliRunner

from forgebot.cli import app
from forgebot.ops.demo.gitea import free_port
from tests.support import agent_clis


class Diagnosis:
    def __init__(self, done):
        assert done.stdout.startswith("{"), done.stderr
        report = json.loads(done.stdout)
        self.checks = report["checks"]
        self.broken, self.warnings = self._in("broken"), self._in("warning")
        assert done.returncode == bool(self.broken) == (not report["ok"])
        assert all(check["mend"] for check in self.checks if check["state"] != "ok")

    def _in(self, state):
        found = {}
        for check in self.checks:
            if check["state"] == state:
                key = f"{check['check']} {check['subject']}".strip()
                found[key] = f"{found.get(key, '')}{check['text']} -> {check['mend']}\n"
        return found


@pytest.fixture
def doctor(sudo):
    def run(bot, *arguments, **variables):
        bot.write_config()
        if bot.gateway_account:
            return Diagnosis(sudo(bot, "doctor", "--json", *arguments, **variables))
        # With no account to change to, it needs no process of its own.
        command = bot.command("doctor", "--json", *arguments)[1:]
        done = CliRunner().invoke(app, command, env=variables, catch_exceptions=False)
        return Diagnosis(subprocess.CompletedProcess([], done.exit_code, done.stdout, done.stderr))

    return run


@pytest.fixture
def whole(separated):
    separated.script("echo fine")
    return separated


def test_a_whole_installation_is_sound_and_is_left_as_it_was(whole, site, doctor, sudo):
    bot = whole
    bot.config["server"]["public_url"] = bot.url
    bot.runs["sandbox"] = "sealed"
    bot.start()
    hooks = f"/repos/{bot.project.name}/hooks"
    [hook] = site.gitea.api("GET", hooks)
    events = ["issues_only", "issue_comment", "pull_request_only", "pull_request_comment"]
    events += ["issue_assign", "pull_request_assign", "pull_request_review_request"]
    events += ["pull_request_sync"]
    own = {"branch_filter": "release", "authorization_header": "Bearer proxy"}
    change = {"events": [*events, "pull_request_review"], **own}
    before = site.gitea.api("PATCH", f"{hooks}/{hook['id']}", change)

    found = doctor(bot, "--hook", bot.project.name, FORGEBOT_HOOK_TOKEN=bot.alice.token)
    assert found.broken == found.warnings == {}
    assert [check["check"] for check in found.checks] == [
        *("config", "secrets", "database", "disk", "gateway", "public_url"),
        *("token", "scopes", "users", "repositories", "webhook"),
        *("bridge", "python", "separation", "disk", "workspaces", "sandbox", "seal", "agent"),
    ]
    [after] = site.gitea.api("GET", hooks)
    assert sorted(after["events"]) == sorted(before["events"])
    assert {key: after[key] for key in own} == own

    text = sudo(bot, "doctor").stdout
    assert "ok      webhook home: the last one arrived" in text
    assert text.endswith("No link is broken.\n")
    assert {path.owner() for path in bot.private.rglob("*")} == {bot.gateway_account.name}
    assert list(bot.bridge.home.glob(".local/share/forgebot/*/*")) == []


def test_config(bot, doctor):
    bot.script("true")
    bot.runs["timeout_minuts"] = 3
    assert "did you mean timeout_minutes" in doctor(bot).broken["config"]


def test_secrets_python_disk_and_proxy(whole, doctor, public_tmp):
    bot = whole.start()
    for name, mode in (("open", 0o644), ("closed", 0o600)):
        (public_tmp / name).write_text("some-secret\n")
        (public_tmp / name).chmod(mode)
    bot.config["server"]["admin_token"] = {"file": str(public_tmp / "open")}
    bot.config["server"]["viewer_token"] = {"file": str(public_tmp / "closed")}
    bot.config["server"]["public_url"] = f"http://127.0.0.1:{free_port()}"
    bot.config["upkeep"] = {"min_free_gb": 1e9}
    (bot.private / "python").symlink_to(bot.installed.python)
    bot.config["hosts"]["private"] = bot.host | {"python": str(bot.private / "python")}
    bot.config["hosts"]["bare"] = bot.host | {"python": str(bot.installed.python.resolve())}
    assert bot.forgebot("pause").returncode == 0

    found = doctor(bot)
    assert set(found.broken) == {
        *("secrets", "separation local", "disk data_dir", "disk local"),
        *("python private", "python bare"),
    }
    assert f"sudo chmod o= {public_tmp}/open" in found.broken["secrets"]
    assert f"cannot read {public_tmp}/closed" in found.broken["secrets"]
    assert f"can read {public_tmp}/open ->" in found.broken["separation local"]
    assert "Permission denied" in found.broken["python private"]
    assert "forgebot_agents" in found.broken["python bare"]
    assert {"public_url", "pause"} <= set(found.warnings)


def test_gateway_bridge_and_database(whole, doctor, sudo, accounts):
    bot = whole.start()
    bot.stop_gateway()
    database = bot.private / "data/forgebot.sqlite3"
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    bot.config["hosts"]["gone"] = {"socket": str(bot.folder / "nothing.sock")}
    bot.gateway_account = accounts.user("outsider")

    found = doctor(bot)
    assert set(found.broken) == {"database", "gateway", "bridge local", "bridge gone"}
    assert "newer release" in found.broken["database"]
    assert "is not in the group" in found.broken["bridge local"]
    assert "no server is listening" in found.broken["bridge gone"]

    os.chown(database, 0, 0)
    assert "sudo chown -R" in Diagnosis(sudo(bot, "doctor", "--json")).broken["database"]


def test_the_forges_links(bot, site, doctor):
    bot.script("true")
    outsider = site.create_bot()

    def scoped(*scopes):
        return {"token": site.gitea.create_token(bot.bot.login, scopes)}

    cases = {
        "token away": ({"url": f"http://127.0.0.1:{free_port()}"}, "this machine reaches it"),
        "token revoked": ({"token": "0" * 40}, "wrong, expired or revoked"),
        "scopes reader": (
            scoped("read:user", "read:issue", "read:repository"),
            "lacks write:issue, write:repository ->",
        ),
        "scopes nameless": (scoped("write:issue", "write:repository"), "lacks read:user ->"),
        "scopes teams": (
            {"token": outsider.token, "allowed_teams": ["a/b"]},
            "lacks read:organization ->",
        ),
        "users typo": ({"allowed_users": ["nobody-here"]}, "called nobody-here"),
        "users self": ({"token": bot.alice.token}, "never answers itself"),
        "repositories none": ({"allowed_repos": ["nobody/*"]}, "sees no repository"),
        "repositories closed": ({"token": outsider.token}, f"not push to {bot.project.name}"),
    }
    for key, (change, _) in cases.items():
        bot.config["forges"][key.split()[1]] = bot.forge | change

    found = doctor(bot).broken
    assert set(found) == {*cases, "gateway", "bridge local"}
    for key, (_, cause) in cases.items():
        assert cause in found[key]


def test_the_webhook(bot, site, doctor):
    bot.script("true")
    bot.start(webhook=False, bridge=False)
    url = f"{bot.url}/webhooks/home"

    def trouble(token=bot.alice.token):
        found = doctor(bot, "--hook", bot.project.name, "--wait", "1", FORGEBOT_HOOK_TOKEN=token)
        return found.broken["webhook home"]

    assert "none has arrived yet" in doctor(bot).warnings["webhook home"]
    assert "has no active webhook" in trouble()
    assert "may manage the webhooks" in trouble(bot.bot.token)
    site.gitea.create_webhook(bot.project.name, url, events=["issues", "issue_comment"])
    assert "leaves out pull_request" in trouble()
    site.add_webhook(bot.project, url, secret="another")
    assert "did not arrive" in (words := trouble())
    assert "ALLOWED_HOST_LIST" in words
    assert "secrets differ" in words

    # One that was made by hand for release 0.2.0.
    events = ["issues_only", "issue_comment", "pull_request_only", "pull_request_comment"]
    for hook in site.gitea.api("GET", hooks := f"/repos/{bot.project.name}/hooks"):
        site.gitea.api("DELETE", f"{hooks}/{hook['id']}")
    site.add_webhook(bot.project, url)
    [hook] = site.gitea.api("GET", hooks)
    site.gitea.api("PATCH", f"{hooks}/{hook['id']}", {"events": [*events, "pull_request_review"]})
    asked = ("--hook", bot.project.name, "--wait", "60")
    words = doctor(bot, *asked, FORGEBOT_HOOK_TOKEN=bot.alice.token).warnings["webhook home"]
    assert "so the bot misses assigned issues, assigned pull requests, requests for a" in words
    assert f"forgebot hook add home:{bot.project.name}" in words


def test_the_runners_listener_a_session_and_guards_that_are_off(bot, doctor):
    bot.script("true")
    bot.start(webhook=False)
    bot.config["server"]["internal_listen"] = f"127.0.0.1:{free_port()}"
    (dying := bot.folder / "python").write_text("#!/bin/sh\necho no memory; exit 3\n")
    dying.chmod(0o755)
    bot.config["hosts"]["dying"] = bot.host | {"python": str(dying)}
    bot.runs["sandbox"] = False
    bot.forge["poll_seconds"] = 60
    del bot.forge["webhook_secret"]

    found = doctor(bot, "--hook", bot.project.name, FORGEBOT_HOOK_TOKEN=bot.alice.token)
    assert set(found.broken) == {"gateway", "webhook home", "session dying"}
    assert "runners get no answer" in found.broken["gateway"]
    assert "with no webhook_secret" in found.broken["webhook home"]
    assert "status 3: no memory" in found.broken["session dying"]
    assert "it is off" in found.warnings["sandbox local"]
    assert "the gateway's own account" in found.warnings["separation local"]


def test_sandbox_and_workspaces(bot, doctor):
    bot.script("true")
    tools = bot.folder / "tools"
    tools.mkdir()
    bot.bridge.env["PATH"] = str(tools)
    bot.config["agents"]["script"]["command"][0] = "/bin/bash"
    bot.bridge.start()
    assert "`git` is not on" in doctor(bot).broken["workspaces local"]

    (tools / "git").symlink_to("/usr/bin/git")
    assert "needs `bwrap`" in doctor(bot).broken["sandbox local"]

    (tools / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: denied' >&2; exit 1\n")
    (tools / "bwrap").chmod(0o755)
    found = doctor(bot)
    assert set(found.broken) == {"gateway", "sandbox local"}
    assert "uid map: denied" in found.broken["sandbox local"]


def test_what_a_careless_run_did_to_the_home_is_named_with_its_cure(whole, doctor):
    bot = whole.start()
    home = bot.bridge.home

    (home / ".gitconfig").write_text("[user\n")
    found = doctor(bot).broken
    assert set(found) == {"workspaces local"}
    assert "bad config line" in found["workspaces local"]
    assert f"Mend or remove {home}/.gitconfig" in found["workspaces local"]
    (home / ".gitconfig").unlink()

    for folder, cure in ((home / ".local", f"chmod -R u+rwX {home}/.local`"), (home, "u+rwX")):
        folder.chmod(0o600)
        found = doctor(bot).broken
        assert set(found) == {"workspaces local"}
        assert cure in found["workspaces local"]
        folder.chmod(0o700)


def test_the_seal_is_recommended_and_tried_from_inside(bot, doctor, offline):
    (tools := bot.folder / "tools").mkdir()
    (version := bot.bridge.home / "version").write_text("1.0\n")
    bot.bridge.env["PATH"] = f"{tools}:{bot.installed.path}"
    bot.config["agents"]["mine"] = {"protocol": "pi", "command": ["sh", "-c", "cat ~/version"]}
    bot.runs["sequence"] = ["mine"]
    bot.bridge.start()
    assert 'Set sandbox = "sealed"' in doctor(bot).warnings["seal local"]

    bot.runs["sandbox"] = "sealed"
    assert "mine does not start sealed: cat" in doctor(bot).broken["seal local"]
    bot.runs["visible"] = [str(version)]
    found = doctor(bot)
    assert "seal local" not in found.broken | found.warnings

    # One that joins no network leaves the run on the host's.
    (tools / "nsenter").write_text(
        '#!/bin/sh\nuntil [ "$1" = -- ]; do shift; done; shift; exec "$@"'
    )
    (tools / "nsenter").chmod(0o755)
    assert "reaches a port of the host's loopback" in doctor(bot).broken["seal local"]


def test_a_key_in_its_env_signs_codex_in_where_runs_are_sealed(bot, doctor, offline):
    bot.runs |= {"sequence": ["codex"], "sandbox": "sealed"}
    bot.bridge.start()
    assert "not signed in" in doctor(bot).broken["agent codex"]

    bot.config["agents"]["codex"] = {"env": {"OPENAI_API_KEY": agent_clis.KEY}}
    found = doctor(bot)
    assert "agent codex" not in found.broken | found.warnings

    bot.config["repos"] = {"home:alice/unsealed": {"sandbox": True}}
    assert "only in some repositories" in doctor(bot).warnings["agent codex"]


def test_each_agents_presence_version_and_login(bot, doctor, offline):
    agents = bot.config["agents"]
    bot.runs["sequence"] = ["claude", "codex", "pi", "absent", "damaged"]
    agents["absent"] = {"protocol": "command", "command": ["no-such-agent"]}
    agents["codex"] = {"env": {"OPENAI_API_KEY": agent_clis.KEY}}
    failing = ["sh", "-c", 'echo "no luck with $API_KEY" >&2; exit 3']
    agents["damaged"] = {"protocol": "claude", "command": failing, "env": {"API_KEY": "sesame-12"}}
    bot.bridge.start()
    found = doctor(bot).broken
    assert set(found) == {"gateway", *(f"agent {name}" for name in bot.runs["sequence"])}
    assert "finds no program no-such-agent" in found["agent absent"]
    assert "does not start: no luck with [masked]" in found["agent damaged"]
    for name in ("claude", "codex", "pi"):
        assert f"not signed in -> Run `sudo forgebot login {name}`" in found[f"agent {name}"]
    assert "codex login --with-api-key" in found["agent codex"]
    assert "a key in agents.pi.env" in found["agent pi"]

    # Of the default sequence, one that works is enough.
    del bot.runs["sequence"], agents["absent"], agents["damaged"]
    for name in agent_clis.AGENTS:
        agents[name] = agent_clis.configure(name, bot.bridge.home, "http://127.0.0.1:9")
    agents["uninstalled"] = {"protocol": "pi", "command": ["no-such-agent"]}
    found = doctor(bot)
    assert set(found.broken) == {"gateway"}
    states = {c["subject"]: c["state"] for c in found.checks if c["check"] == "agent"}
    unsure = dict.fromkeys(("codex", "opencode", "uninstalled"), "warning")
    assert states == dict.fromkeys(("claude", "pi", "gemini"), "ok") | unsure
    assert all(c["text"][0].isdigit() for c in found.checks if c["subject"] in ("claude", "pi"))
