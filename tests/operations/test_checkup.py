"""What is asked of GitHub and GitLab, against answers in the shape that their manuals give."""

from contextlib import asynccontextmanager

import httpx
import pytest

from forgebot import forges
from forgebot.config.settings import ForgeSettings
from forgebot.forges import checkup
from forgebot.forges.model import Repo

REPO = Repo(id="7", name="a/b", owner_id="1", default_branch="main", url="")


@asynccontextmanager
async def asking(kind, answers, **settings):
    def answer(request):
        found = answers.get(f"{request.method} {request.url.raw_path.decode().partition('?')[0]}")
        return found or httpx.Response(404, json={"message": "404 Not Found"})

    table = {"kind": kind, "url": "http://forge.test", "token": "t", "allowed_users": ["a"]}
    forge = forges.connect("home", ForgeSettings(**table, allowed_repos=["a/b"], **settings))
    await forge.client.close()
    forge.client.http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    try:
        yield checkup.of(forge)
    finally:
        await forge.close()


def ok(body, **headers):
    return httpx.Response(200, json=body, headers=headers)


@pytest.mark.parametrize(
    ("headers", "missing"),
    [
        ({"x-oauth-scopes": "admin:org, repo"}, []),
        ({"x-oauth-scopes": "gist, repo:status"}, ["repo", "read:org"]),
        ({}, None),
    ],
)
async def test_githubs_scopes(headers, missing):
    answers = {"GET /api/v3/user": ok({}, **headers)}
    async with asking("github", answers, allowed_teams=["a/b"]) as forge:
        assert await forge.missing_scopes() == missing


async def test_githubs_rights_and_ping():
    hook = {"id": 3, "active": True, "events": ["issues"], "config": {"url": "http://bot"}}
    answers = {
        "GET /api/v3/repositories/7": ok({"permissions": {"push": False}}),
        "GET /api/v3/repos/a/b/hooks": ok([hook]),
        "POST /api/v3/repos/a/b/hooks/3/pings": httpx.Response(204),
    }
    async with asking("github", answers) as forge:
        assert await forge.may_push(REPO) is False
        [found] = await forge.hooks("a/b", "admin")
        assert "issue_comment" in found.missing_events
        assert await forge.send_test(found, "admin")


async def test_gitlabs_scopes_rights_and_test():
    roles = {"project_access": None, "group_access": {"access_level": 20}}
    hook = {"id": 3, "url": "http://bot", "issues_events": True, "note_events": True}
    answers = {
        "GET /api/v4/personal_access_tokens/self": ok({"scopes": ["read_api"]}),
        "GET /api/v4/projects/7": ok({"permissions": roles}),
        "GET /api/v4/groups/a%2Fb/hooks": ok([hook | {"alert_status": "disabled"}]),
    }
    async with asking("gitlab", answers) as forge:
        assert await forge.missing_scopes() == ["api"]
        assert await forge.may_push(REPO) is False
        [found] = await forge.hooks("a/b", "admin")
        assert (found.is_active, found.missing_events) == (False, ["merge_requests"])
        assert not await forge.send_test(found, "admin"), "an older release has no such route"
        answers["POST /api/v4/groups/a%2Fb/hooks/3/test/push_events"] = httpx.Response(201)
        assert await forge.send_test(found, "admin")


def test_githubs_cloud_is_known_by_its_name():
    assert checkup.recognise("https://github.com") == "github"
