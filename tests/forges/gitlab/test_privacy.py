"""Nothing private can end up in a public answer."""

import json

import pytest

from forgebot.errors import ForgeError, Refusal
from forgebot.forges.gitlab.rules import RULES
from forgebot.forges.model import Attachment
from tests.forges.scene import said
from tests.support.fake_gitlab.shapes import RUNNERS_TOKEN, discussion_id


async def call(scene, target, method="GET", body=None):
    vetted = RULES.vet(method, target, body, repo_name=scene.repo.name, repo_id=scene.repo.id)
    response = await scene.forge.call(scene.repo.id, vetted)
    return response.status_code, (await response.aread()).decode()


@pytest.mark.parametrize(("kind", "path"), [("issue", "issues/1"), ("pull", "merge_requests/1")])
async def test_an_internal_note_is_neither_heard_nor_shown(site, scene, kind, path):
    topic = getattr(scene, kind)()
    scene.listen()
    text = f"@bot hush ![a](/uploads/{'0' * 32}/a.png)"
    note = site.comment(scene.alice, topic, text, internal=True)
    site.reply_inline(scene.bob, note, "@bot hush too")
    site.edit(scene.alice, note, f"{text} again")
    site.comment(scene.alice, topic, "public")
    await scene.hear("public")
    assert said(scene.heard) == said(await scene.poll()) == ["public"]
    assert [remark.text for remark in await scene.forge.remarks(topic.place)] == ["", "public"]
    assert await scene.forge.attachments(topic.place) == []
    for listing in ("notes", "discussions"):
        _, answer = await call(scene, f"{path}/{listing}")
        assert ("public" in answer, "hush" in answer) == (True, False)
    assert (await call(scene, f"{path}/notes/{note.id}"))[0] == 403
    assert discussion_id(note.extra) not in answer


async def test_a_confidential_issue_is_answered_in_itself_and_shown_to_no_other_run(site, scene):
    scene.listen()
    issue = site.open_issue(scene.alice, scene.project, "@bot hush", confidential=True)
    site.comment(scene.alice, issue, "@bot hush more")
    for text in ("@bot hush", "@bot hush more"):
        assert (await scene.both(text))[0].subject.place == issue.place
    assert await call(scene, "issues") == (200, "[]")
    for target in ("issues/1", "issues/1/notes", "issues/1/discussions"):
        status, answer = await call(scene, target)
        assert (status, "hush" in answer) == (403, False)


async def test_the_runners_token_is_listed_as_hidden(scene):
    project = json.loads((await call(scene, ""))[1])
    (holder,) = (key for key, value in project.items() if value == RUNNERS_TOKEN)
    assert holder in RULES.hidden_keys


async def test_only_this_projects_uploads_are_fetched_and_storage_gets_no_token(site, scene):
    issue, elsewhere = scene.issue(), site.create_repo(scene.alice, scene.bot, private=True)
    site.attach(scene.alice, issue, "ours.log", b"ours")
    pasted = site.attach(scene.alice, site.open_issue(scene.alice, elsewhere), "b.log", b"theirs")
    site.comment(scene.bob, issue, pasted.text)
    ours, theirs = await scene.forge.attachments(issue.place)
    assert [chunk async for chunk in scene.forge.download(issue.place, ours)] == [b"ours"]
    assert ["authorization" in request.headers for request in site.storage.requests] == [False]
    for attachment in (theirs, Attachment("x", f"/uploads/{'0' * 32}/..%2F..%2Fvariables")):
        with pytest.raises(ForgeError):
            await anext(scene.forge.download(issue.place, attachment))


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("PUT", "merge_requests/1/merge", {}),
        ("POST", "merge_requests/1/approve", {}),
        ("PUT", "merge_requests/1", {"target_branch": "release"}),
        ("POST", "merge_requests", {"source_branch": "x", "target_project_id": 2}),
        ("POST", "issues/1/notes", {"body": "x", "sudo": "root"}),
        ("POST", "issues/1/notes", {"body": "x", "created_at": "2020-01-01"}),
        ("GET", "repository/compare?from_project_id=2", None),
        ("GET", "pipelines/1/variables", None),
        ("GET", "variables", None),
        ("GET", "deploy_keys", None),
        ("GET", "triggers", None),
    ],
)
def test_refusals(method, target, body):
    with pytest.raises(Refusal):
        RULES.vet(method, target, body, repo_name="a/b", repo_id="1")
