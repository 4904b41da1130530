"""What git and LFS are told of a forge's answers."""

import json
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from starlette.exceptions import HTTPException
from structlog.testing import capture_logs

from forgebot.errors import StoreUnavailable
from forgebot.forges.base import GitAccess
from forgebot.masking import mask
from forgebot.proxy import app, git, lfs, upstream
from tests.forges.scene import adapter, serving

OBJECT = {"oid": "a" * 64, "size": 10}
BATCH = "/git/a/b.git/info/lfs/objects/batch"


@pytest.fixture
async def proxy(monkeypatch):
    """An agent's client, admitted to a forge that gives `answers` in turn."""
    answers, asked = [], []

    def answer(path, headers, body):
        asked.append((path, headers))
        return answers.pop(0)

    with serving(answer) as url:
        forge = adapter({"kind": "gitea", "url": url, "token": "the-token"})
        gateway = SimpleNamespace(
            signing_key=b"key",
            plugins=[],
            plugins_of=lambda kind: [],
            mask=partial(mask, secrets=["the-token"]),
        )
        caller = SimpleNamespace(gateway=gateway, forge=forge, session=SimpleNamespace(id="s"))

        def gives(value):
            async def give(*_, **__):
                return value

            return give

        for module in (git, lfs):
            monkeypatch.setattr(module, "calling_agent", gives(caller))
        monkeypatch.setattr(upstream, "target", gives(upstream.Target(None)))
        monkeypatch.setattr(forge, "git_access", gives(GitAccess(f"{url}/r.git", "Basic bot")))
        transport = httpx.ASGITransport(app.create(gateway))
        async with httpx.AsyncClient(transport=transport, base_url=url, auth=("x", "run")) as http:
            yield SimpleNamespace(http=http, answers=answers, asked=asked, url=url)
        await forge.close()


async def batch(proxy):
    return await proxy.http.post(BATCH, json={"operation": "download", "objects": [OBJECT]})


async def test_a_download_keeps_its_expiry_and_can_be_resumed(proxy):
    link = {"href": f"{proxy.url}/stored?signed", "header": {"Authorization": "Basic bot"}}
    offer = OBJECT | {"actions": {"download": link | {"expires_in": 900}}}
    proxy.answers.append((200, {}, json.dumps({"objects": [offer]}).encode()))
    offered = await batch(proxy)
    action = offered.json()["objects"][0]["actions"]["download"]
    assert action.keys() == {"href", "header", "expires_in"}
    assert action["expires_in"] == 900
    assert "signed" not in offered.text
    assert "Basic bot" not in offered.text

    proxy.answers.append((206, {"Content-Range": "bytes 6-9/10"}, b"rest"))
    rest = await proxy.http.get(action["href"], headers=action["header"] | {"Range": "bytes=6-"})
    assert (rest.status_code, rest.content) == (206, b"rest")
    assert rest.headers["content-range"] == "bytes 6-9/10"
    path, headers = proxy.asked[-1]
    assert path == "/stored?signed"
    assert (headers["range"], headers["authorization"]) == ("bytes=6-", "Basic bot")

    forged = await proxy.http.get(action["href"], headers={"Forgebot-Ticket": "made up"})
    assert (forged.status_code, len(proxy.asked)) == (403, 2)


@pytest.mark.parametrize(("given", "told"), [(401, 502), (500, 502), (413, 413), (507, 507)])
async def test_a_refusal_keeps_its_status_but_not_its_words(proxy, given, told):
    proxy.answers.append((given, {}, b'{"message": "the-token"}'))
    refused = await batch(proxy)
    assert refused.status_code == told
    assert str(given) in refused.json()["message"]
    assert "the-token" not in refused.text


async def test_one_objects_error_is_masked(proxy):
    offer = OBJECT | {"error": {"code": 403, "message": "not with the-token"}}
    proxy.answers.append((200, {}, json.dumps({"objects": [offer]}).encode()))
    [told] = (await batch(proxy)).json()["objects"]
    assert told["error"] == {"code": 403, "message": "not with ***"}


async def test_a_forge_that_breaks_off_is_one_line_in_the_log(proxy):
    proxy.answers += [(200, {"Content-Length": 99}, b"{")] * 2
    assert (await batch(proxy)).status_code == 502
    # The transport asserts that an answer is finished, which this one must not be.
    with capture_logs() as logged, pytest.raises(AssertionError):
        await proxy.http.post("/git/a/b.git/git-upload-pack", content=b"0000")
    assert [line["event"] for line in logged] == ["proxy failed"]


async def test_a_push_whose_token_dies_on_the_way_never_arrives_whole(proxy, monkeypatch):
    caller, arrived = await git.calling_agent(None), []
    caller.session.run_id = "r"
    target = upstream.Target(SimpleNamespace(default_branch="main"), ["b"], "b".__eq__)
    command = f"{'0' * 40} {'a' * 40} refs/heads/b".encode()
    commands = b"%04x%s0000" % (len(command) + 4, command)

    async def revoked(_):
        raise HTTPException(401)

    async def writable(*_):
        return target

    async def forge(caller, method, url, headers, content):
        async for chunk in content:
            arrived.append(chunk)

    async def body():
        yield commands
        monkeypatch.setattr(git, "calling_agent", revoked)
        yield b"the end of the pack"

    monkeypatch.setattr(upstream, "target", writable)
    monkeypatch.setattr(upstream, "send", forge)
    answer = await proxy.http.post(f"/git/a/b.git/{git.PUSH}", content=body())
    assert (answer.status_code, arrived) == (401, [commands])


@pytest.mark.parametrize(
    "name", ["a", "a/..", "a//b", "a/b?x", "a/b#x", "a/b%2Fc", "a/b/-/raw/c", "api/v4/user", "a/é"]
)
def test_what_is_no_repositorys_name_is_not_asked_for(name):
    assert not upstream.is_repo_name(name, may_nest=True)


def test_only_some_forges_have_nested_names():
    assert upstream.is_repo_name("A-1/.b_c", may_nest=False)
    assert upstream.is_repo_name("a/b/c", may_nest=True)
    assert not upstream.is_repo_name("a/b/c", may_nest=False)


async def test_a_full_database_in_the_middle_of_an_answer_is_one_line_in_the_log():
    async def chunks():
        yield b"0000"
        raise StoreUnavailable("the disk is full")

    async def send(message):
        sent.append(message)

    sent, relay = [], upstream.Relay(httpx.Response(200))
    relay.body_iterator = chunks()
    with capture_logs() as logs:
        await relay({"type": "http", "asgi": {"spec_version": "2.4"}}, None, send)
    assert [line["reason"] for line in logs] == ["the disk is full"]
    assert sent[-1]["more_body"]
