"""Addresses, limits and paging."""

import pytest

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.github.client import default_api_url
from forgebot.forges.github.limits import WritePace
from tests.forges.scene import FILE, said, serving
from tests.support.fake_forge.web import Reply, Request
from tests.support.fake_github import openapi


@pytest.mark.parametrize(
    ("url", "api_url"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://www.github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://notgithub.com", "https://notgithub.com/api/v3"),
        ("https://git.example.org:8443", "https://git.example.org:8443/api/v3"),
    ],
)
def test_where_the_api_is(url, api_url):
    assert default_api_url(url) == api_url


async def test_an_api_on_its_own_host(site, scene):
    forge = scene.connect(api_url=site.api_host.url)
    scene.issue("@bot hello")
    site.requests.clear()
    assert said((await forge.poll(scene.repo, scene.cursor))[0]) == ["@bot hello"]
    assert "/graphql" in [request.path for request in site.api_host.requests]
    assert site.requests == []
    assert (await forge.git_access(scene.repo)).url == site.clone_url(scene.project)


async def test_an_idle_repository_costs_two_304s_however_long_it_idles(site, scene):
    site.review(scene.alice, scene.pull(), "review", inline=[(FILE, 1, "note")])
    await scene.poll()
    for seconds in (0, 60, 86_400):
        site.advance(seconds)
        site.requests.clear()
        assert await scene.poll() == []
        assert [request.status for request in site.requests] == [304, 304]


async def test_a_review_that_leaves_the_listing_unchanged_is_found(site, scene):
    pull = scene.pull()
    # However slow this machine is, the change is still brand new at the poll.
    updated = site.thread_of(pull).updated = site.now() + 60
    await scene.poll()
    site.review(scene.alice, pull, "@bot in the same second")
    site.thread_of(pull).updated = updated
    assert "@bot in the same second" in said(await scene.poll())


async def test_old_pages_are_not_read(site, scene):
    issue = scene.issue()
    for number in range(105):
        site.comment(scene.alice, issue, f"old {number}")
    await scene.start()
    site.comment(scene.alice, issue, "new")
    site.requests.clear()
    assert said(await scene.poll()) == ["new"]
    assert not any("page" in request.query for request in site.requests)


async def test_the_primary_limit_is_waited_out_on_githubs_clock_and_git_goes_on(site, scene):
    site.advance(86_400)
    site.spent_until[int(scene.bot.id)] = site.now() + 1800
    site.requests.clear()
    for _ in range(2):
        with pytest.raises(ForgeUnavailable) as failure:
            await scene.poll()
        assert 1700 < failure.value.retry_after <= 1802
    assert (await scene.forge.git_access(scene.repo)).url == site.clone_url(scene.project)
    assert len(site.requests) == 1


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(("headers", "wait"), [({"Retry-After": "17"}, 17), ({}, 60)])
async def test_a_secondary_limit(site, scene, status, headers, wait):
    issue = scene.issue()
    site.fail(status, "You have exceeded a secondary rate limit.", headers=headers)
    with pytest.raises(ForgeUnavailable) as failure:
        await scene.forge.post(issue.place, "hello")
    assert failure.value.retry_after == wait
    assert site.posts(issue, scene.bot) == []


async def test_secondary_limits_in_a_row_are_waited_out_longer(site, scene):
    async def wait():
        site.fail(403, "You have exceeded a secondary rate limit.")
        with pytest.raises(ForgeUnavailable) as failure:
            await scene.forge.me()
        scene.forge.client._paused_until = 0
        return failure.value.retry_after

    assert [await wait(), await wait(), await wait()] == [60, 120, 240]
    await scene.forge.me()
    assert await wait() == 60


def test_writes_are_spaced_only_when_there_are_many():
    pace = WritePace()
    assert [pace.delay(100) for _ in range(23)] == [0] * 20 + [1, 2, 3]
    assert pace.delay(200) == 0


async def test_a_blip_is_ridden_out_but_a_post_is_not_repeated(site, scene):
    issue = scene.issue()
    site.fail(502)
    assert (await scene.forge.subject(issue.place)).is_open
    site.fail(502)
    with pytest.raises(ForgeUnavailable):
        await scene.forge.post(issue.place, "hello")
    assert site.posts(issue, scene.bot) == []


async def test_a_refusal_gives_githubs_reason(scene):
    with pytest.raises(ForgeError, match="No such branch"):
        await scene.forge.open_pull(scene.project.id, "missing", "main", "Title", "")


async def test_a_link_to_another_host_gets_no_request(scene):
    asked = []

    def answer(path, headers, body):
        asked.append(path)
        return 200, {"Link": f'<{scene.inbox}?page=2>; rel="next"'}, b"[]"

    with serving(answer) as url, pytest.raises(ForgeUnavailable, match="circle"):
        await scene.connect(api_url=url).repos()
    assert asked == ["/user/repos?per_page=100", "/user/repos?per_page=100&page=2"]
    assert scene.webhooks == []


def test_the_fake_is_held_to_the_description():
    with pytest.raises(AssertionError, match="describes no GET"):
        openapi.operation("GET", "/repos/a/b/nothing")
    described = openapi.operation("POST", "/repos/a/b/issues/1/comments")
    for query, body in [("", b"{}"), ("", b'{"body": 1}'), ("x=1", b'{"body": ""}')]:
        with pytest.raises(AssertionError):
            openapi.check_request(described, Request("POST", "", query, {}, body))
    for reply in (Reply(201, {"id": "1"}), Reply(201, {"made_up": 1}), Reply(200, {"message": ""})):
        with pytest.raises(AssertionError):
            openapi.checked_reply(described, reply)
