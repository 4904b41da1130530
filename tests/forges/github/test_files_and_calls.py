"""Attachments, logs and the agent's own calls, none of which may give a credential away."""

import json

import httpx
import pytest

from forgebot.errors import ForgeError, Refusal
from forgebot.forges.github import files
from forgebot.forges.github.rules import RULES
from forgebot.forges.model import Attachment, Place
from tests.forges.scene import adapter
from tests.support.fake_github import openapi
from tests.support.fake_github.repo_routes import DOWNLOAD_TOKEN
from tests.support.fake_github.shapes import CLONE_TOKEN

UUID = "0bec7adc-52c5-432f-bca7-c9a3186649b4"


async def fetch(forge, topic):
    (attachment,) = await forge.attachments(topic.place)
    return b"".join([chunk async for chunk in forge.download(topic.place, attachment)])


async def get(scene, target):
    call = RULES.vet("GET", target, None, repo_name=scene.repo.name, repo_id=scene.repo.id)
    return await (await scene.forge.call(scene.repo.id, call)).aread()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f'<img src="https://github.com/user-attachments/assets/{UUID}" />', UUID),
        (f"![../shot](https://github.com/a/b/assets/7/{UUID})", ".._shot"),
        ("See https://github.com/user-attachments/files/7/a%20b.log.", "a b.log"),
        ("![x](https://user-images.githubusercontent.com/7/8-ab.png)", "8-ab.png"),
        ("https://github.com/a/other/files/7/secret.txt", None),
        ("https://github.com.example.org/user-attachments/files/7/a.log", None),
        ("https://github.com/user-attachments/files/7/../../../settings", None),
    ],
)
def test_which_links_are_attachments(text, name):
    found = files.links("https://github.com", "a/b", text)
    assert [attachment.name for attachment in found] == ([name] if name else [])


async def test_the_token_is_not_passed_on_to_storage(site, scene):
    issue = scene.issue()
    site.attach(scene.alice, issue, "build.log", b"log")
    assert await fetch(scene.forge, issue) == b"log"
    assert ["authorization" in request.headers for request in site.storage.requests] == [False]


async def test_an_app_gets_a_private_image_by_its_signed_address(site, scene):
    issue = scene.issue()
    site.attach(scene.alice, issue, "shot.png", b"pixels")
    bot, settings = site.create_app(scene.alice)
    assert await fetch(scene.connect(bot, **settings), issue) == b"pixels"


async def test_a_link_pasted_in_public_opens_no_private_file(site, scene):
    link = site.attach(scene.alice, scene.issue(), "secret.txt", b"secret").text
    public = site.open_issue(scene.bob, site.create_repo(scene.alice, scene.bot), link)
    with pytest.raises(ForgeError, match="404"):
        await fetch(scene.forge, public)
    with pytest.raises(ForgeError, match="not a file of this issue"):
        await anext(scene.forge.download(public.place, Attachment("x", f"{site.url}/api/v3/user")))


async def test_github_com_takes_images():
    def answer(request):
        requests.append(request)
        return httpx.Response(201, json={"url": "https://github.com/user-attachments/assets/1"})

    requests, place = [], Place(repo_id="7", kind="issue", number=1)
    forge = adapter({"kind": "github", "url": "https://github.com", "token": "t"})
    await forge.client.http.aclose()
    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as forge.client.http:
        markdown = await forge.upload(place, "a].png", b"pixels")
        with pytest.raises(Refusal, match="only images and videos"):
            await forge.upload(place, "build.log", b"text")
    assert markdown == "![a .png](https://github.com/user-attachments/assets/1)"
    (request,) = requests
    assert (request.url.host, request.content) == ("uploads.github.com", b"pixels")
    wanted = {"name": "a].png", "content_type": "image/png", "repository_id": "7"}
    assert dict(request.url.params) == wanted


@pytest.mark.parametrize("prefix", ["ghp_", "github_pat_"])
async def test_jobs_and_their_logs(site, scene, prefix):
    site.user_of(scene.bot).token = token = prefix + "token"
    forge = scene.connect(token=token)
    site.set_check(scene.project, "abc", "tests", "failure", log="noise\n" * 50_000 + "it broke")
    site.set_check(scene.project, "abc", "slow", "pending", log="")
    site.set_check(scene.project, "abc", "outside", "success")
    checks = await forge.checks(scene.repo.id, "abc")
    assert [check.state for check in checks] == ["failure", "pending", "success"]
    failed, *others = [await forge.check_log(scene.repo.id, check) for check in checks]
    assert (len(failed), failed[-8:], others) == (65_536, "it broke", ["", ""])
    scene.forge, job = forge, checks[0].log_id.partition(":")[2]
    assert await get(scene, f"actions/jobs/{job}/logs") == b"noise\n" * 50_000 + b"it broke"
    assert not any("authorization" in request.headers for request in site.storage.requests)


@pytest.mark.parametrize(
    ("target", "secret"), [("", CLONE_TOKEN), ("contents/README.md", DOWNLOAD_TOKEN)]
)
async def test_keys_that_hold_credentials_are_listed_as_hidden(site, scene, target, secret):
    site.commit(scene.project, "README.md", "Hello")
    holders = {
        key for key, value in json.loads(await get(scene, target)).items() if secret in str(value)
    }
    assert holders
    assert holders <= RULES.hidden_keys


def test_every_rule_is_a_call_that_github_describes():
    for rule in RULES.rules:
        # The top folder is described as a path that may be left out.
        path = "contents/{path}" if rule.path == "contents" else rule.path
        within = path.format(id=1, name="x", ref="x", path="x")
        described = openapi.operation(rule.method, f"/repos/a/b/{within}".rstrip("/"))
        schema = json.dumps(described.get("requestBody"))
        assert [field for field in rule.fields if f'"{field}"' not in schema] == []


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("PUT", "pulls/1/merge", {}),
        ("POST", "merges", {}),
        ("POST", "pulls/1/reviews", {"event": "APPROVE"}),
        ("POST", "pulls/1/reviews", {"body": "A draft, to be approved later"}),
        ("POST", "pulls/1/reviews/2/events", {"event": "APPROVE"}),
        ("POST", "pulls", {"head": "x", "head_repo": "b/fork"}),
        ("POST", "pulls", {"head": "x", "issue": 1}),
        ("PUT", "contents/README.md", {}),
        ("GET", "actions/secrets", None),
        ("GET", "actions/variables", None),
        ("GET", "keys", None),
        ("GET", "branches/main/protection", None),
        ("GET", "compare/main...b:private", None),
    ],
)
def test_refusals(method, target, body):
    with pytest.raises(Refusal):
        RULES.vet(method, target, body, repo_name="a/b", repo_id="1")


@pytest.mark.parametrize("prefix", ["ghp_", "github_pat_"])
async def test_jobs_of_one_name_are_told_apart_by_their_workflows(site, scene, prefix):
    site.user_of(scene.bot).token = token = prefix + "token"
    forge = scene.connect(token=token)

    async def states():
        return [check.state for check in await forge.checks(scene.repo.id, "abc")]

    for number, state in enumerate(("failure", "pending", "success")):
        site.set_check(scene.project, "abc", "test", state, log="", workflow=number, suite=number)
    assert await states() == ["failure", "pending", "success"]
    site.set_check(scene.project, "abc", "test", "success", log="", workflow=0, suite=3)
    assert await states() == ["pending", "success", "success"], "a later run supersedes"
    assert [request.status for request in site.requests].count(403) == (prefix != "ghp_")
    if prefix == "ghp_":
        site.fail(403, path="/actions/runs")
        assert "failure" in await states(), "in doubt, no failure is hidden"


async def test_an_upload_that_is_not_for_this_credential_is_refused_with_advice():
    def answer(request):
        return httpx.Response(403, json={"message": "Resource not accessible by integration"})

    forge = adapter({"kind": "github", "url": "https://github.com", "token": "t"})
    await forge.client.http.aclose()
    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as forge.client.http:
        with pytest.raises(Refusal, match="commit the file and link to it"):
            await forge.upload(Place(repo_id="7", kind="issue", number=1), "a.png", b"pixels")
