"""`doctor` tries the bot's rights and finds its webhook, and `init` sets up what it needs."""

import json
import re
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from forgebot import forges
from forgebot.cli import app
from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.ops.doctor import webhook
from forgebot.ops.doctor.forge import check_forge
from forgebot.ops.install import answers, discovery, github_app
from forgebot.store.database import Database
from forgebot.store.tables import ForgeRow
from tests.forges.scene import adapter
from tests.support.fake_github.rights import GitHubWithRights
from tests.support.fake_gitlab import GitLabSite
from tests.support.forge_site import fresh

pytestmark = pytest.mark.slow
ALL = {"contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write"}
PUBLIC_URL = "https://bot.example.test"
HOOK_URL = f"{PUBLIC_URL}/webhooks/home"


@pytest.fixture
def github():
    with GitHubWithRights() as started:
        started.alice, started.bot = started.create_user("alice"), started.create_bot()
        started.org = started.create_org(started.alice)
        started.project = started.create_repo(started.org, started.bot)
        yield started


async def troubles(site, bot, repo, runs=None, **table):
    """Each finding that is not `ok`, in one line."""
    table = site.config(bot, allowed_users=[site.alice.login], allowed_repos=[repo], **table)
    settings = Settings.model_validate({"forges": {"home": table}, "runs": runs or {}})
    forge = forges.connect("home", settings.forges["home"])
    try:
        found = [each async for each in check_forge(forge, settings)]
    finally:
        await forge.close()
    return [f"{f.state} {f.check}: {f.text} -> {f.mend}" for f in found if f.state != "ok"]


def link_for(site, public_url=PUBLIC_URL):
    return re.search(
        r"http\S+/new\?\S+", github_app.instructions(site.url, "home", None, public_url)
    )[0]


def init(tmp_path, site, *options, feed=""):
    command = ["-c", str(tmp_path / "forgebot.toml"), "init", "--dry-run", "--url", site.url]
    options = ("--kind", site.kind, "--user", site.alice.login, *options)
    done = CliRunner().invoke(app, [*command, *options], input=feed)
    return f"{done.output}{done.exception}"


async def test_a_classic_tokens_workflow_scope_and_expiry(github):
    name = github.project.name
    github.create_repo(github.org, github.bot, name="attic")
    github.named_repo(f"{github.org.login}/attic").archived = True
    github.token_expiry = "2999-01-01 08:00:00 +0100"
    assert await troubles(github, github.bot, f"{github.org.login}/*") == []

    soon = datetime.fromtimestamp(time.time() + 5 * 86_400, UTC)
    github.scopes, github.token_expiry = "repo", f"{soon:%Y-%m-%d %H:%M:%S} UTC"
    expiry, workflows = await troubles(github, github.bot, name)
    assert expiry.startswith(f"warning expiry: the token expires on {soon:%Y-%m-%d %H:%M} UTC")
    assert workflows.startswith(f"warning rights: the bot may not change workflows in {name}")


async def test_a_fine_grained_token_is_tried_and_leaves_no_trace(github):
    async def with_token(owner, runs=None, **permissions):
        token = github.fine_grained_token(github.bot, owner, **permissions)
        return await troubles(github, github.bot, github.project.name, runs, token=token)

    assert await with_token(github.org, **ALL, actions="read") == []
    [collaborator] = await with_token(github.bot, **ALL)
    assert collaborator.startswith("broken repositories: the bot may not push")
    assert "never a collaborator" in collaborator
    github.create_repo(github.org, github.bot, name="attic")
    github.named_repo(f"{github.org.login}/attic").archived = True
    token = github.fine_grained_token(github.bot, github.bot, **ALL)
    assert await troubles(github, github.bot, "*", token=token) == [collaborator]

    lacking = [each.partition(" in ")[0] for each in await with_token(github.org, contents="write")]
    assert lacking == [
        "broken rights: the bot may not answer on issues",
        "broken rights: the bot may not open pull requests",
        "warning rights: the bot may not read checks and their logs",
        "warning rights: the bot may not set commit statuses",
    ]
    [checks] = await with_token(github.org, {"ci_fix_rounds": 1}, **ALL)
    assert checks.startswith("broken rights: the bot may not read checks")
    assert {each.status for each in github.requests if each.method != "GET"} == {403, 422}


async def test_the_app_of_the_manifest_has_every_right_and_a_missing_one_is_named(github):
    bot, settings = github.register(link_for(github))

    async def found(**table):
        return await troubles(github, bot, github.project.name, **settings, **table)

    [nowhere] = await found()
    assert "not installed on any account -> Check app_id and app_key, and install" in nowhere
    installation = github.install(settings["app_id"], github.org)
    assert await found() == []

    installation.unaccepted = ("statuses",)
    github.repo_of(github.project).rules["main"] = [{"type": "merge_queue"}]
    statuses, queue = await found()
    assert "may not set commit statuses" in statuses
    assert "may not merge into the default branch" in queue
    installation.app.permissions["issues"] = "read"
    del installation.app.permissions["members"]
    [scopes] = await found(allowed_teams=["a/b"])
    assert scopes.startswith("broken scopes: the App lacks issues: write, members: read")


async def test_gitlabs_expiry_and_protected_branch():
    with GitLabSite() as site:
        site.alice, bot = site.create_user("alice"), site.create_bot()
        project = site.create_repo(site.alice, bot)
        assert await troubles(site, bot, project.name) == []
        site.token_expiry = f"{datetime.fromtimestamp(time.time() + 3 * 86_400, UTC):%Y-%m-%d}"
        repo = site.repo_of(project)
        repo.settings = {"permissions": {"project_access": {"access_level": 30}}}
        repo.protections["main"] = {"protected": True, "developers_can_merge": False}
        expiry, merge = await troubles(site, bot, project.name)
        assert expiry.startswith(f"warning expiry: the token expires on {site.token_expiry} 00:00")
        assert merge.startswith("warning rights: the bot may not merge into the default branch")


@pytest.fixture
def organisation(site, monkeypatch):
    """On a real Gitea: the bot's team may write to an organisation's private repository."""
    monkeypatch.setattr(site, "alice", site.create_user("alice"), raising=False)
    bot, org = site.create_bot(), site.gitea.create_org(site.alice, fresh("org"))
    team = site.gitea.create_team(org, "Crew", [bot])
    return bot, team, site.gitea.create_repo(site.alice, "widgets", private=True, org=org)


async def test_a_teams_units_and_a_protected_branch_on_gitea(site, organisation):
    bot, team, repo = organisation
    assert await troubles(site, bot, repo) == []
    rule = {"rule_name": "main", "enable_merge_whitelist": True}
    site.gitea.api("POST", f"/repos/{repo}/branch_protections", rule)
    change = {"name": "Crew", "permission": "write", "units_map": {"repo.code": "write"}}
    site.gitea.api("PATCH", f"/teams/{team}", change)
    assert [each.partition(" in ")[0] for each in await troubles(site, bot, repo)] == [
        "broken rights: the bot may not answer on issues",
        "broken rights: the bot may not open pull requests",
        "warning rights: the bot may not merge into the default branch",
    ]


async def hook_finding(forge, tmp_path, target, token, *, has_arrived):
    with closing(Database(tmp_path)) as db:
        row = ForgeRow(name="home", first_start=0, delivered_at=86_400 * has_arrived)
        await db.write(lambda tx: tx.merge(row))
        found = await webhook.check_test_webhook(
            forge, db, webhook.WebhookTest("home", target, token, 0)
        )
    return f"{found.state}: {found.text}"


async def test_an_organisations_webhook_counts_for_its_repositories(site, organisation, tmp_path):
    bot, _, repo = organisation
    org, token, forge = repo.partition("/")[0], site.alice.token, adapter(site.config(bot))
    try:
        assert "has no active" in await hook_finding(forge, tmp_path, repo, token, has_arrived=True)
        await forge.ensure_hook(org, "http://127.0.0.1:9/webhooks/home", token)
        for target in (repo, org):
            for has_arrived, state in ((False, "warning"), (True, "ok")):
                said = await hook_finding(forge, tmp_path, target, token, has_arrived=has_arrived)
                assert said.startswith(f"{state}: {org} has the webhook")
    finally:
        await forge.close()


async def test_an_apps_own_webhook_counts(github, tmp_path):
    bot, settings = github.register(link_for(github), github.org)
    forge = adapter(github.config(bot, **settings))
    try:
        said = await hook_finding(forge, tmp_path, github.project.name, "any", has_arrived=True)
        assert said.startswith("ok: the App has the webhook")
        github.apps[settings["app_id"]].events.remove("issue_comment")
        assert (await webhook.check_record(forge, None)).text.endswith("leaves out issue_comment")
    finally:
        await forge.close()


def test_init_finds_an_organisations_repositories(site, organisation, tmp_path):
    bot, _, repo = organisation
    said = init(tmp_path, site, "--token-file", "-", feed=bot.token)
    assert f"allowed_repos will be {repo.partition('/')[0]}/*." in said
    assert f"the bot works in {repo}" in said


@pytest.mark.parametrize(
    ("seen", "is_confirmed", "proposed"),
    [
        ([], True, ["Al/*", "bo/*"]),
        (["al/*"], True, ["Al/*", "bo/*"]),
        (["acme/*"], False, ["acme/*"]),
        (["acme/*", "al/*"], True, ["Al/*", "acme/*"]),
        (["acme/*", "al/*"], False, ["Al/*", "bo/*"]),
    ],
)
def test_which_repositories_are_proposed(seen, is_confirmed, proposed):
    assert discovery.proposal(["@Al", "bo"], seen, is_confirmed=is_confirmed) == proposed


def test_init_prints_a_manifest_and_then_takes_the_app(github, tmp_path):
    public = ("--public-url", PUBLIC_URL)
    said = init(tmp_path, github, "--app", "--org", github.org.login, *public)
    manifest = json.loads(said[said.index("{") : said.rindex("}") + 1])
    assert manifest["hook_attributes"] == {"url": HOOK_URL, "active": True}
    assert said.endswith("give --app-id and --app-key-file")
    link = re.search(rf"{github.url}/organizations/{github.org.login}/settings/apps/new\S+", said)
    bot, made = github.register(link[0], github.org)
    registered = github.apps[made["app_id"]]
    assert registered.permissions == manifest["default_permissions"]
    assert registered.events == manifest["default_events"]

    (key := tmp_path / "key.pem").write_text(made["app_key"], "utf-8-sig", newline="\r\n")
    options = ("--app-id", str(made["app_id"]), "--app-key-file", str(key), *public)
    said = init(tmp_path, github, *options)
    assert f"the bot is @{bot.login.removesuffix('[bot]')} " in said
    assert f"the bot works in {github.project.name}" in said
    assert f"Would write {tmp_path}/home.pem" in said
    assert "Would give the App's webhook" in said
    assert "secret" not in registered.hook

    assert "not the Client ID" in init(tmp_path, github, *options, "--app-id", "Iv23li")
    assert "only for GitHub" in init(tmp_path, github, *options, "--kind", "gitea")
    assert "PEM" in init(tmp_path, github, *options, "--app-key-file", "-", feed="ghp_token")


@pytest.mark.parametrize("public_url", [PUBLIC_URL, "https://another.example.test", None])
def test_only_a_webhook_to_this_gateway_is_given_the_secret(github, tmp_path, public_url):
    _, made = github.register(link_for(github, public_url), github.org)
    lists, server = (["alice"], ["a/*"], []), {"public_url": PUBLIC_URL}
    given = answers.Answers("home", "github", github.url, "", *lists, server, made["app_id"])
    (config := tmp_path / "forgebot.toml").write_text(given.text())
    (tmp_path / given.token_file).write_text(made["app_key"])
    for name in (given.webhook_secret_file, answers.ADMIN_TOKEN, answers.VIEWER_TOKEN):
        (tmp_path / name).write_text(f"the secret of {name}".replace(" ", "-"))
    said = []
    [step] = github_app.signing_steps(config, load(config), said.append)
    step.take()
    secret = github.apps[made["app_id"]].hook.get("secret")
    if public_url == PUBLIC_URL:
        assert (secret, said) == ("the-secret-of-home.webhook-secret", [])
    else:
        assert secret is None
        assert f"activate the webhook with the address {HOOK_URL}" in said[0]
