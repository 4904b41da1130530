"""Acting as a GitHub App."""

import asyncio
import base64
import subprocess

import pytest

from forgebot.errors import ConfigError, ForgeError, ForgeUnavailable
from tests.forges.scene import FILE, only
from tests.support.fake_forge.git import ENV


@pytest.fixture
def app(site, scene):
    """The scene's bot becomes an App that Alice has installed."""
    scene.bot, settings = site.create_app(scene.alice)
    scene.forge = scene.connect(**settings)
    return settings


def token_in(access):
    return base64.b64decode(access.authorization.split()[1]).decode().partition(":")[2]


async def test_people_mention_the_slug(scene, app):
    me = await scene.forge.me()
    assert (me.account, f"{me.handle}[bot]") == (scene.bot.account, scene.bot.login)
    assert me.email == f"{scene.bot.id}+{scene.bot.login}@users.noreply.127.0.0.1"


async def test_it_hears_polls_and_answers(site, scene, app):
    scene.listen()
    pull = scene.pull()
    site.review(scene.alice, pull, "@app look", inline=[(FILE, 1, "here"), (FILE, 2, "there")])
    heard, _ = await scene.both("@app look")
    await scene.forge.react(pull.place, "review", heard.remark.id)
    post_id = await scene.forge.post(pull.place, "Done <!-- 1 -->")
    assert await scene.forge.find_post(pull.place, "<!-- 1 -->", scene.bot.account) == post_id
    (review,) = (note for note in site.thread_of(pull).notes if note.kind == "review")
    assert [(user.login, name) for user, name in review.reactions] == [(scene.bot.login, "eyes")]


async def test_each_account_has_its_own_token_and_limit(site, scene, app):
    theirs = site.create_repo(scene.bob, private=True)
    ours, issue = scene.issue(), site.open_issue(scene.bob, theirs)
    bobs = site.install(app["app_id"], scene.bob)
    assert {repo.id for repo in await scene.forge.repos()} == {theirs.id, scene.project.id}
    await asyncio.gather(*(scene.forge.post(each.place, "hi") for each in (ours, issue) * 3))
    assert len(site.app_tokens) == 2

    site.spent_until[bobs.id] = site.now() + 600
    with pytest.raises(ForgeUnavailable, match="rate limit"):
        await scene.forge.post(issue.place, "hi")
    await scene.forge.post(ours.place, "hi")
    assert (len(site.posts(ours, scene.bot)), len(site.posts(issue, scene.bot))) == (4, 3)


async def test_a_token_is_renewed_before_it_expires_and_all_stay_secret(site, scene, app):
    first = token_in(await scene.forge.git_access(scene.repo))
    site.advance(3300)
    second = token_in(await scene.forge.git_access(scene.repo))
    assert first != second
    assert {first, second, app["app_key"].strip()} <= set(scene.forge.secrets())
    assert 401 not in [request.status for request in site.requests]


async def test_a_revoked_token_costs_no_post(site, scene, app):
    issue = scene.issue()
    await scene.forge.post(issue.place, "one")
    site.app_tokens.clear()
    await scene.forge.post(issue.place, "two")
    assert [post.text for post in site.posts(issue, scene.bot)] == ["one", "two"]


async def test_a_push_works_hours_after_the_clone(site, scene, app, tmp_path):
    async def git(*arguments):
        access = await scene.forge.git_access(scene.repo)
        header = f"http.extraHeader=Authorization: {access.authorization}"
        command = ["git", "-c", header, *(access.url if a == "URL" else a for a in arguments)]
        subprocess.run(command, cwd=tmp_path, env=ENV, check=True, capture_output=True)

    pull = scene.pull()
    await git("clone", "URL", ".")
    site.advance(3 * 3600)
    await git("fetch", "URL", (await scene.forge.subject(pull.place)).head.ref)
    site.advance(3 * 3600)
    await git("push", "URL", "FETCH_HEAD:refs/heads/forgebot/1")
    assert site.repo_of(scene.project).git.branches()["forgebot/1"] == scene.commit


@pytest.mark.parametrize("skew", [-7200, 7200])
async def test_our_clock_may_be_wrong(site, scene, app, skew):
    site.advance(skew)
    assert (await scene.forge.me()).account == scene.bot.account


async def test_it_follows_a_transfer_and_a_new_installation(site, scene, app):
    issue = scene.issue()
    await scene.forge.post(issue.place, "before")
    site.install(app["app_id"], scene.bob)
    site.transfer_repo(scene.project, scene.bob)
    await scene.forge.post(issue.place, "moved")
    site.installations.clear()
    site.app_tokens.clear()
    site.install(app["app_id"], scene.bob)
    await scene.forge.post(issue.place, "installed anew")
    assert len(site.posts(issue, scene.bot)) == 3
    assert only(await scene.poll(), "moved").repo.name == scene.project.name


async def test_it_reads_what_is_public_elsewhere_and_its_organisations_teams(site, scene, app):
    public, private = site.create_repo(scene.bob), site.create_repo(scene.bob, private=True)
    assert (await scene.forge.repo(public.id)).name == public.name
    assert await scene.forge.find_repo(private.name) is None
    org = site.create_org(scene.alice)
    name = site.create_team(scene.alice, [scene.bob], org=org)
    assert await scene.forge.team(name) is None
    site.install(app["app_id"], org)
    assert await scene.forge.is_member(await scene.forge.team(name), scene.bob.account)


async def test_a_hook_is_set_up_with_the_admins_token(site, scene, app):
    org = site.create_org(scene.alice)
    for outcome in ("created", "repaired"):
        assert await scene.forge.ensure_hook(org.login, scene.inbox, org.token) == outcome
    site.open_issue(scene.alice, site.create_repo(org), "in the organisation")
    assert (await scene.hear("in the organisation")).remark.kind == "body"
    assert not site.app_tokens


async def test_mistakes_are_named(site, scene):
    bot, settings = site.create_app()
    with pytest.raises(ForgeError, match="not installed on any account"):
        await scene.connect(bot, **settings).me()
    with pytest.raises(ConfigError, match="PEM"):
        await scene.connect(bot, app_id=1, app_key=settings["app_key"][:500]).me()


async def test_a_key_saved_on_windows_works(site, scene, tmp_path):
    bot, settings = site.create_app(scene.alice)
    (tmp_path / "key.pem").write_text(settings["app_key"], "utf-8-sig", newline="\r\n")
    forge = scene.connect(bot, **settings | {"app_key": {"file": str(tmp_path / "key.pem")}})
    assert (await forge.me()).account == bot.account


async def test_a_fork_is_reached_through_the_installation_on_its_parent(site, scene):
    bot, settings = site.create_app(site.create_user("unrelated"))
    ours = site.install(settings["app_id"], scene.alice)
    fork = site.fork(scene.bob, site.create_repo(scene.alice))
    forge = scene.connect(bot, **settings)
    access = await forge.git_access(await forge.repo(fork.id))
    assert site.holder(token_in(access)) is ours
