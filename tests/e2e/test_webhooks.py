"""What reaches the public listener, and what of it starts a run."""

import hashlib
import hmac
import json
import socket

from tests.support.forge_site import WEBHOOK_SECRET
from tests.support.waiting import PATIENCE, until


def deliver(bot, body, secret=WEBHOOK_SECRET, forge="home", event="issue_comment"):
    headers = {"X-Gitea-Event-Type": event, "Content-Type": "application/json"}
    if secret:
        headers["X-Gitea-Signature"] = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return bot.http.post(f"/webhooks/{forge}", content=body, headers=headers).status_code


def payload(bot, comment):
    api, repo = bot.site.gitea.api, f"/repos/{bot.project.name}"
    event = {
        "action": "created",
        "repository": api("GET", repo),
        "issue": api("GET", f"{repo}/issues/{comment.topic.number}"),
        "comment": comment.extra,
        "sender": comment.extra["user"],
    }
    return json.dumps(event).encode()


def test_bad_deliveries_store_nothing_and_repeats_run_once(bot, site):
    bot.script("echo run >> $SHARED/runs; echo ok")
    bot.start(webhook=False)
    issue = site.open_issue(bot.alice, bot.project)
    body = payload(bot, bot.tell(issue, "go"))

    assert deliver(bot, body, secret="wrong") == deliver(bot, body, secret=None) == 401
    assert deliver(bot, body[:-9]) == deliver(bot, b"[" * 100_000) == deliver(bot, b"\xff") == 400
    assert deliver(bot, body, forge="work") == 404
    with socket.create_connection(("127.0.0.1", bot.http.base_url.port), PATIENCE) as link:
        link.sendall(b"POST /webhooks/home HTTP/1.1\r\nHost: x\r\nContent-Length: 26214401\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 413"
    with bot.database() as db:
        for table in ("deliveries", "messages"):
            assert db.execute(f"select count(*) from {table}").fetchone() == (0,)

    assert deliver(bot, b'{"action": "created", "comment": 7}') == 202
    assert [deliver(bot, body) for _ in range(3)] == [202] * 3
    bot.stop_gateway(kill=True)
    bot.start_gateway()
    assert bot.done(issue) == "ok"
    assert deliver(bot, body) == deliver(bot, payload(bot, bot.tell(issue, "/status"))) == 202
    assert "Idle" in bot.answer(issue, 2)
    assert (bot.shared / "runs").read_text() == "run\n"
    assert len(bot.statuses(issue)) == 1


def test_a_pull_request_not_yet_known_to_be_mergeable_starts_no_run(bot, site):
    bot.script("""
        echo run >> $SHARED/runs; git commit -q --allow-empty -m Work
        git push -q origin HEAD && forgebot-agent pr --title Work < /dev/null
    """)
    bot.start()
    issue = bot.ask()
    bot.done(issue)
    [pull] = site.pulls(bot.project).values()
    api, repo = site.gitea.api, f"/repos/{bot.project.name}"
    details = api("GET", f"{repo}/pulls/{pull.number}")

    for mergeable in (False, None, True):
        push = {
            "action": "synchronized",
            "repository": api("GET", repo),
            "pull_request": {**details, "mergeable": mergeable},
            "sender": api("GET", "/user", user=bot.alice),
        }
        assert deliver(bot, json.dumps(push).encode(), event="pull_request_sync") == 202
    bot.settle()

    assert (bot.shared / "runs").read_text() == "run\n"
    assert len(bot.statuses(issue)) == 1
    assert site.posts(pull, bot.bot) == []


def test_who_and_what_starts_no_run(bot, site):
    stranger, writer = site.create_user("stranger"), site.create_user("writer")
    elsewhere = site.create_repo(stranger, bot.bot)
    site.gitea.add_collaborator(bot.project.name, writer)
    bot.script(f"echo 'ask {bot.handle} again'")
    bot.start()
    site.add_webhook(elsewhere, f"{bot.url}/webhooks/home")
    silent = [
        site.open_issue(stranger, bot.project, f"{bot.handle} go"),
        bot.ask(project=elsewhere),
        site.open_issue(bot.alice, bot.project, f"> {bot.handle} go\n\nAgreed"),
        site.open_issue(bot.bot, bot.project, f"{bot.handle} go"),
    ]
    site.edit(writer, bot.say(silent[2], "Fine by me"), f"{bot.handle} go")
    issue = bot.ask()
    bot.done(issue)
    site.edit(bot.alice, issue, f"{bot.handle} go, with the typo mended")
    site.comment(stranger, issue, "A stranger's plain reply")
    bot.say(issue, f"@{writer.login} this one is for you")
    bot.tell(issue, "/help")
    bot.answer(issue, 2)
    site.comment(bot.alice, issue, f"{bot.handle}:cloud go")

    assert "There is no agent called `cloud`" in bot.answer(issue, 3)
    assert "`script`" in bot.answer(issue, 3)
    assert len(bot.statuses(issue)) == 1
    assert [thread["ref"] for thread in bot.state()["threads"]] == [bot.ref(issue)]
    assert all(site.posts(t, bot.bot) == site.reactions(t, bot.bot) == [] for t in silent)
    for reason in ("not in allowed_users", "not in allowed_repos", "who is not the author"):
        assert bot.log.count(reason) == 1

    site.edit(bot.alice, bot.say(silent[0], "fix it"), f"{bot.handle} fix it")
    assert bot.done(silent[0])


def test_a_dry_run_only_logs(bot, site):
    bot.script("touch $SHARED/ran")
    site.add_webhook(bot.project, f"{bot.url}/webhooks/home")
    bot.start_gateway("--dry-run")
    issue = bot.ask()
    until(lambda: "would run" in bot.log)
    assert bot.stop_gateway() == 0
    assert site.posts(issue, bot.bot) == site.reactions(issue, bot.bot) == []
    assert not (bot.private / "data").exists()


def test_hook_add_makes_one_working_webhook_and_keeps_no_token(bot, site):
    bot.script("echo ok")
    bot.start(webhook=False)
    refused = bot.forgebot("hook", "add", bot.project.name, input=bot.bot.token)
    assert refused.returncode == 1
    assert "403" in refused.stderr
    for expected in ("created", "repaired"):
        added = bot.forgebot("hook", "add", bot.project.name, input=f"{bot.alice.token}\r\n")
        assert expected in added.stdout, added.stderr
    assert len(site.gitea.api("GET", f"/repos/{bot.project.name}/hooks")) == 1
    assert bot.done(bot.ask()) == "ok"
    kept = [path.read_bytes() for path in bot.private.rglob("*") if path.is_file()]
    assert not any(bot.alice.token.encode() in content for content in kept)

    second = bot.forgebot("serve")
    assert second.stderr == f"forgebot: another gateway is using {bot.private}/data\n"
