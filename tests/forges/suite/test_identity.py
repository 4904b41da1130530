"""Names change hands. Ids do not."""

import httpx
import pytest

from forgebot.errors import ForgeError, ForgeUnavailable
from tests.forges.scene import only
from tests.support.forge_site import fresh


async def test_the_bot_knows_itself(scene):
    me = await scene.forge.me()
    assert (me.account, me.handle) == (scene.bot.account, scene.bot.login)
    assert "@" in me.email


async def test_a_freed_name_is_someone_elses(site, scene):
    carol = site.create_user("carol")
    old_name = carol.login
    assert await scene.forge.user(old_name.upper()) == carol.account
    site.rename_user(carol)
    assert await scene.forge.user(old_name) is None
    assert await scene.forge.user(carol.login) == carol.account
    newcomer = site.create_user(login=old_name)
    assert await scene.forge.user(old_name) == newcomer.account != carol.account


async def test_unknown_and_odd_names_are_nobody(scene):
    for name in (fresh("nobody"), "..", "a/b", "a?b", "search"):
        assert await scene.forge.user(name) is None
    for name in (f"{scene.alice.login}/nothing", "../user", f"{scene.project.name}/issues"):
        assert await scene.forge.find_repo(name) is None


async def test_team_members(site, scene):
    bot, carol = site.create_bot(teams=True), site.create_user("carol")
    name = site.create_team(scene.alice, [carol, bot])
    forge = scene.connect(bot)
    team = await forge.team(name)
    assert await forge.team(f"{name}-other") is None
    assert await forge.is_member(team, carol.account)
    assert not await forge.is_member(team, scene.bob.account)
    old_name = carol.login
    site.rename_user(carol)
    assert await forge.is_member(team, carol.account)
    assert not await forge.is_member(team, site.create_user(login=old_name).account)


async def test_repositories_are_discovered(site, scene):
    carol = site.create_user("carol")
    empty = site.create_repo(carol, scene.bot, default_branch="trunk", empty=True, private=True)
    public, hidden = (site.create_repo(carol, private=p, empty=True) for p in (False, True))
    for glob in (f"{carol.login}/*", public.name):
        found = {repo.id: repo for repo in await scene.connect(allowed_repos=[glob]).repos()}
        assert {empty.id, public.id} <= found.keys()
        assert hidden.id not in found
    repo = found[empty.id]
    assert (repo.name, repo.owner_id, repo.default_branch) == (empty.name, carol.id, "trunk")
    assert await scene.forge.find_repo(empty.name.upper()) == repo
    assert await scene.forge.find_repo(hidden.name) is None
    assert (await scene.forge.poll(repo, scene.cursor))[0] == []


async def test_an_owner_that_bars_the_bot_hides_no_other_repository(scene):
    forge, status = scene.connect(allowed_repos=["barred/*", "barred/one"]), 403

    async def bar(response):
        if "barred" in response.request.url.path:
            response.status_code = status

    forge.client.http.event_hooks["response"].append(bar)
    assert scene.project.id in {repo.id for repo in await forge.repos()}
    # A passing fault is no reason to take a repository for absent.
    status = 429
    with pytest.raises(ForgeUnavailable):
        await forge.repos()


@pytest.mark.parametrize("move", ["rename", "transfer"])
async def test_a_moved_repository_keeps_working(site, scene, move):
    issue, old_name = scene.issue(), scene.project.name
    poster, reader, caller, cloner = forges = [scene.connect() for _ in range(4)]
    for forge in forges:
        await forge.repo(scene.project.id)
    if move == "rename":
        site.rename_repo(scene.project)
    else:
        site.transfer_repo(scene.project, scene.bob)

    await poster.post(issue.place, "posted")
    call = caller.api_rules.vet("GET", "issues", None, repo_name=old_name, repo_id=scene.repo.id)
    answer = await caller.call(scene.project.id, call)
    await answer.aclose()
    assert answer.status_code == 200
    assert [post.text for post in site.posts(issue, scene.bot)] == ["posted"]
    assert scene.project.name in (await reader.subject(issue.place)).url
    assert (await cloner.git_access(scene.repo)).url == site.clone_url(scene.project)
    assert only(await scene.poll(), "posted").repo.name == scene.project.name
    assert await scene.forge.find_repo(old_name) is None


async def test_a_new_repository_under_the_old_name_gets_nothing(site, scene):
    issue, old_name = scene.issue("ours"), scene.project.name
    site.rename_repo(scene.project)
    name = old_name.rpartition("/")[2]
    newcomer = site.create_repo(scene.alice, scene.bot, name=name, empty=True)
    theirs = site.open_issue(scene.alice, newcomer, "theirs")
    await scene.forge.post(issue.place, "posted")
    assert site.posts(theirs, scene.bot) == []
    assert [post.text for post in site.posts(issue, scene.bot)] == ["posted"]
    events = await scene.poll()
    assert only(events, "ours").repo.id == scene.project.id
    assert {event.subject.url for event in events} == {only(events, "ours").subject.url}


async def test_git_access_opens_a_private_repository(scene):
    scene.fill()
    access = await scene.forge.git_access(scene.repo)
    assert scene.bot.token not in repr(access)
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        for service in ("git-upload-pack", "git-receive-pack"):
            url = f"{access.url}/info/refs?service={service}"
            assert (await client.get(url)).status_code in (401, 404)
            signed = await client.get(url, headers={"Authorization": access.authorization})
            assert "refs/heads/main" in signed.text


async def test_failures_say_whether_to_try_again_and_hide_the_token(site, scene):
    with pytest.raises(ForgeUnavailable, match="401") as failure:
        await scene.connect(token="revoked-token").me()
    assert "revoked-token" not in str(failure.value)

    issue = scene.issue()
    site.archive(scene.project)
    with pytest.raises(ForgeError) as failure:
        await scene.forge.post(issue.place, "too late")
    assert not isinstance(failure.value, ForgeUnavailable)

    issue.number += 1
    with pytest.raises(ForgeError) as failure:
        await scene.forge.subject(issue.place)
    assert failure.value.status == 404
