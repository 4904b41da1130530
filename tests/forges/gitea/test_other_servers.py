"""Answers that the real Gitea of these tests does not give, from a scripted server."""

import json
from contextlib import aclosing, asynccontextmanager

import msgspec
import pytest

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges import checkup
from forgebot.forges.gitea.payloads import Inline
from forgebot.forges.model import Attachment, Check, Cursor, Line, Place
from forgebot.intake import reading
from tests.forges.scene import adapter, serving

PLACE = Place(repo_id="1", kind="issue", number=1)
REPO = {"id": 1, "full_name": "a/b", "owner": {"id": 2}, "html_url": "/a/b"}
FILE = f"/attachments/{'0' * 36}"
JOB = "/a/b/actions/runs/3/jobs/1"


@asynccontextmanager
async def forgejo(answers):
    """Yields the adapter and the paths that it asks for. A tuple is sent as it is."""
    asked = []

    def answer(path, headers, body):
        asked.append(path)
        known = {"/repositories/1": REPO, **answers}
        found = known.get(path.partition("?")[0].removeprefix("/api/v1"), (404, {}, b""))
        return found if isinstance(found, tuple) else (200, {}, json.dumps(found).encode())

    with serving(answer) as url:
        forge = adapter({"kind": "forgejo", "url": url, "token": "secret"})
        try:
            yield forge, asked
        finally:
            await forge.close()


async def download(forge, url):
    async with aclosing(forge.download(PLACE, Attachment("a.png", url))) as chunks:
        return b"".join([chunk async for chunk in chunks])


async def test_object_storage_gets_no_credential():
    seen = []

    def storage(path, headers, body):
        seen.append((path, headers.keys() & {"authorization", "cookie"}))
        return 200, {}, b"pixels"

    with serving(storage) as url:
        redirect = (303, {"Location": f"{url}/o?sig=a%2Fb", "Set-Cookie": "session=1; Path=/"}, b"")
        async with forgejo({FILE: redirect}) as (forge, _):
            assert await download(forge, url + FILE) == b"pixels"
    assert seen == [("/o?sig=a%2Fb", set())]


async def test_the_sign_in_page_is_not_a_file():
    answers = {FILE: (303, {"Location": "/user/login"}, b""), "/user/login": "a page"}
    async with forgejo(answers) as (forge, _):
        with pytest.raises(ForgeError, match="303"):
            await download(forge, FILE)


async def test_forgejo_lists_jobs_without_links():
    answers = {
        "/repos/a/b/actions/runs": {"workflow_runs": [{"id": 70, "html_url": "/actions/runs/3"}]},
        "/repos/a/b/actions/runs/70/jobs": [{"id": 91}, {"id": 90}],
        "/repos/a/b/actions/jobs/91/logs": (200, {}, b"the second job"),
    }
    check = Check(name="ci", state="failure", log_id="abc/actions/runs/3/jobs/1")
    async with forgejo(answers) as (forge, _):
        assert await forge.check_log("1", check) == "the second job"


@pytest.mark.parametrize("leads_to", [f"{JOB}/attempt/2", "/user/login"])
async def test_later_forgejo_has_a_log_for_each_attempt(leads_to):
    answers = {"/user": {}, JOB: (307, {"Location": leads_to}, b"")}
    if is_public := "attempt" in leads_to:
        answers |= {f"{JOB}/attempt/{n}/logs": (200, {}, b"attempt %d" % n) for n in (1, 2)}
    check = Check(name="ci", state="failure", url=JOB, log_id="abc/actions/runs/3/jobs/1")
    async with forgejo(answers) as (forge, _):
        log = await forge.check_log("1", check)
    assert log.endswith("attempt 2" if is_public else f"read it at {JOB}")


def test_an_inline_comment_keeps_its_range_and_the_code_that_it_was_written_on():
    """Later Forgejo releases number the line as in an older commit, so only the hunk is sure."""
    at, hunk = "2026-01-01T00:00:00Z", "@@ -0,0 +3,2 @@\n+first\n+second"
    comment = {"id": 1, "created_at": at, "updated_at": at, "path": "a.py", "body": "Fix this."}
    comment |= {"position": 3, "extra_lines_count": 1, "diff_hunk": hunk}
    note = msgspec.convert(comment, Inline).note
    assert (reading.render(note), note.hunk) == ("On a.py, lines 3 to 4:\nFix this.", hunk)


async def test_a_token_for_specific_repositories_is_told_why_it_cannot_work():
    refusal = b'{"message": "token does not have at least one of required scope(s): [read:user]"}'
    async with forgejo({"/user": (403, {}, refusal)}) as (forge, _):
        asking = checkup.of(forge)
        assert await asking.missing_scopes() == ["read:user"]
    assert "Choose all repositories" in asking.token_advice


async def test_a_proxys_page_is_an_error_and_not_an_empty_listing():
    async with forgejo({"/repos/a/b/issues": (200, {}, b"<html>")}) as (forge, _):
        with pytest.raises(ForgeUnavailable, match="not the expected JSON"):
            await forge.poll(await forge.repo("1"), Cursor(floor=0, since=0))


async def test_paging_ends_when_a_server_ignores_it_and_gives_no_total():
    async with forgejo({"/user/repos": [REPO]}) as (forge, asked):
        assert [repo.name for repo in await forge.repos()] == ["a/b"]
    assert len(asked) <= 4


async def test_doctor_misses_a_hooks_reviews_and_edits_no_hook_that_it_cannot_restore():
    events = ["issues", "issue_comment", "issue_assign", "pull_request", "pull_request_comment"]
    events += ["pull_request_assign", "pull_request_review_request", "pull_request_sync"]
    events += ["pull_request_review_comment"]
    listed = json.dumps([{"id": 1, "active": True, "config": {}, "events": events}]).encode()
    async with forgejo({"/repos/a/b/hooks": (200, {"X-Total-Count": "1"}, listed)}) as both:
        asking, asked = checkup.of(both[0]), both[1]
        [hook] = await asking.hooks("a/b", "admin")
        assert hook.missing_events == ["pull_request_review"]
        asked.clear()
        assert not await asking.send_test(hook, "admin")
        assert asked == []


@pytest.mark.parametrize(
    ("route", "first"),
    [("comments/8/replies", "Why?"), ("reviews/5/comments", "F1\n\n<!-- forgebot:review:r:F1 -->")],
)
async def test_an_answer_joins_its_discussion_where_the_server_has_a_route(route, first):
    when = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
    comment = {"id": 8, "body": first, "path": "a", "position": 3, "commit_id": "c", **when}
    review = {"id": 5, "state": "COMMENT", "comments_count": 1, **when}
    pull = "/repos/a/b/pulls/1"
    answers = {
        "/user": {},
        f"{pull}/{route}": {"id": 9},
        f"{pull}/reviews": [review],
        f"{pull}/reviews/5/comments": [comment | {"html_url": "/8"}],
        "/repos/a/b/issues/1/timeline": [],
    }
    line = Line(path="a", number=3, discussion="c")
    async with forgejo(answers) as (forge, asked):
        await forge.post(Place(repo_id="1", kind="pull", number=1, line=line), "Because.")
    assert asked[-1] == f"/api/v1{pull}/{route}"
    assert sum(path.endswith(route) for path in asked) == 1 + route.startswith("reviews")
