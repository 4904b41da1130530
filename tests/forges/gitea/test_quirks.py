"""What only Gitea and Forgejo do, on a real one."""

import asyncio
import json
import os
import subprocess

import pytest
from msgspec.structs import replace

from forgebot.errors import ConfigError, ForgeError, Refusal
from forgebot.forges.linked import LOG_BYTES
from forgebot.forges.model import Edit, Place
from tests.forges.scene import FILE, only, said
from tests.support.forge_site import Text, fresh
from tests.support.waiting import until

ENV = {"PATH": os.environ["PATH"]}
WORKFLOW = """
on: push
jobs:
  lint: {runs-on: linux, steps: [run: "true"]}
  test: {runs-on: linux, steps: [run: "true"]}
"""


async def test_attaching_a_file_is_not_an_edit_and_nor_is_a_dismissal(gitea, site, scene):
    issue, pull = scene.issue("@bot body"), scene.pull()
    comment = site.comment(scene.alice, issue, "@bot comment")
    site.review(scene.alice, pull, "@bot review", verdict="approve")
    scene.listen()
    await scene.tick(2)
    for path in (f"issues/{issue.number}", f"issues/comments/{comment.id}"):
        upload = {"files": {"attachment": ("log.txt", b"log")}, "user": scene.alice}
        gitea.api("POST", f"/repos/{scene.project.name}/{path}/assets", **upload)
    site.review(scene.alice, pull, "second thoughts", verdict="request_changes")
    events = await scene.poll()
    assert [only(events, f"@bot {text}").edit for text in ("body", "comment", "review")] == [
        None
    ] * 3
    await scene.hear("second thoughts")
    assert said(scene.heard) == ["second thoughts"]


async def test_a_pull_request_with_no_branch_counts_as_a_forks(site, scene, tmp_path):
    scene.fill()
    script = """git clone -q "$0" . && git commit -q --allow-empty -m "@bot look" &&
        git push -q origin HEAD:refs/for/main/topic"""
    who = {f"GIT_{r}_{f}": "bob@a.test" for r in ("AUTHOR", "COMMITTER") for f in ("NAME", "EMAIL")}
    command = ["sh", "-c", script, site.clone_url(scene.project, scene.bob)]
    await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, env=ENV | who, check=True)
    topic = await scene.forge.for_a_moment(scene.repo).topic(
        Place(repo_id=scene.repo.id, kind="pull", number=1)
    )
    assert (topic.subject.head.repo_id, topic.subject.head.branch) == (None, None)


async def test_an_edit_vouches_only_for_its_own_part_of_a_review(site, scene):
    pull = scene.pull()
    notes = site.review(scene.alice, pull, "text", inline=[(FILE, 1, "kept"), (FILE, 2, "note")])
    first = only(await scene.poll(), "text")
    await scene.tick()
    site.edit(scene.bob, notes[1], "@bot forged")
    scene.listen()
    site.edit(scene.alice, Text(pull, "review", first.remark.id), "better text")
    heard, polled = await scene.both("better text")
    assert (heard.key, said([heard])) == (first.key, ["better text", "kept"])
    assert (heard.edit.editor, polled.edit) == (scene.alice.account, Edit())


async def test_a_draft_stays_unheard_even_by_a_site_admin(gitea, site, scene):
    pull = scene.pull()
    scene.forge = scene.connect(gitea.admin)
    scene.listen()
    site.draft_review(scene.alice, pull, [(FILE, 1, "draft")])
    site.edit(scene.alice, site.posts(pull, scene.alice)[0], "@bot draft")
    site.comment(scene.alice, pull, "the end")
    await scene.hear("the end")
    assert said(scene.heard) == said(await scene.poll()) == ["the end"]


async def test_a_draft_made_through_the_api_is_one_review(gitea, scene):
    pull = scene.pull()
    where = (scene.project.name, pull.number)
    draft = gitea.review(scene.alice, *where, "draft", event="PENDING", inline=[(FILE, 1, "one")])
    gitea.comment_inline(scene.alice, *where, FILE, 2, "two", draft=True)
    assert said(await scene.poll()) == []
    path = f"/repos/{scene.project.name}/pulls/{pull.number}/reviews/{draft['id']}"
    gitea.api("POST", path, {"event": "COMMENT", "body": "final"}, user=scene.alice)
    event = only(await scene.poll(), "final")
    assert (said([event]), event.edit) == (["final", "one", "two"], None)


async def test_a_review_beyond_an_empty_page_of_the_timeline(site, scene):
    pull = scene.pull()
    inline = [(FILE, 1, f"note {number}") for number in range(100)]
    site.review(scene.alice, pull, "long", inline=inline)
    review = only(await scene.poll(), "long").remark
    assert len(review.notes) == 100
    assert review.url.endswith(f"#issuecomment-{review.id}")


async def test_answers_on_the_old_side_and_on_a_file_that_is_gone(gitea, site, scene):
    pull = scene.pull()
    contents = f"/repos/{scene.project.name}/contents"

    def remove(path):
        blob = gitea.api("GET", f"{contents}/{path}?ref=topic")["sha"]
        commit = gitea.api("DELETE", f"{contents}/{path}", {"sha": blob, "branch": "topic"})
        head = f"/repos/{scene.project.name}/git/refs/pull/{pull.number}/head"
        until(lambda: gitea.api("GET", head)[0]["object"]["sha"] == commit["commit"]["sha"])

    remove("README.md")
    for path, line in [("README.md", -1), (FILE, 5)]:
        gitea.comment_inline(scene.alice, scene.project.name, pull.number, path, line, path)
    events = await scene.poll()
    remove(FILE)
    for path in ("README.md", FILE):
        line = only(events, path).remark.notes[0].line
        await scene.forge.post(replace(pull.place, line=line), "answer")
    old_side, gone = site.posts(pull, scene.bot)
    assert (old_side.path, old_side.line) == ("README.md", -1)
    assert gone.path is None
    assert gone.text.startswith("In answer to [the discussion](")
    assert gone.text.endswith(f"` {FILE} `, line 5, which has since changed:\n\nanswer")


async def test_more_issues_than_a_page_holds(scene):
    wanted = [f"@bot {number}" for number in range(52)]
    for text in wanted:
        scene.issue(text)
    events = await scene.poll()
    assert sorted(said(events)) == sorted(wanted)
    assert [only(events, text).edit for text in wanted] == [None] * len(wanted)


async def test_an_idle_namesake_does_not_move_the_cursor(site, scene):
    scene.issue("@bot ours")
    name = scene.project.name.partition("/")[2]
    site.rename_repo(scene.project)
    site.create_repo(scene.alice, scene.bot, name=name, empty=True)
    start = scene.cursor
    await scene.tick()
    assert (await scene.poll(), scene.cursor) == ([], start)
    scene.repo = await scene.forge.repo(scene.repo.id, fresh=True)
    assert said(await scene.poll()) == ["@bot ours"]


async def test_a_reaction_finds_its_comment_when_the_remembered_name_is_taken(site, scene):
    comment = site.comment(scene.alice, scene.issue(), "@bot ours")
    name = (await scene.forge.repo(scene.repo.id)).name.partition("/")[2]
    site.rename_repo(scene.project)
    site.open_issue(scene.alice, site.create_repo(scene.alice, name=name, empty=True))
    await scene.forge.react(comment.topic.place, "comment", comment.id)
    assert site.reactions(comment, scene.bot) == ["eyes"]


async def test_a_rename_between_the_look_up_and_the_post(site, scene):
    carol = site.create_user("carol")
    project = site.create_repo(carol, scene.bot, empty=True)
    issue = site.open_issue(carol, project)
    moves = [lambda: site.rename_user(carol), lambda: site.rename_repo(project)]
    scene.watch(lambda answer: "/repositories/" in answer.url.path and moves and moves.pop()())
    await scene.forge.post(issue.place, "once")
    project.name = (await scene.forge.repo(project.id)).name
    assert ([post.text for post in site.posts(issue, scene.bot)], moves) == (["once"], [])


async def test_an_organisations_hook(gitea, site, scene):
    org = gitea.create_org(scene.alice, fresh("org"))
    assert await scene.forge.ensure_hook(org, scene.inbox, scene.alice.token) == "created"
    gitea.create_issue(scene.alice, gitea.create_repo(scene.alice, "a", org=org), "A task", "@bot")
    assert (await scene.hear("@bot")).repo.name == f"{org}/a"
    with pytest.raises(ForgeError, match="403"):
        await scene.forge.ensure_hook(scene.project.name, scene.inbox, scene.bot.token)
    with pytest.raises(ConfigError, match="webhook_secret"):
        await scene.connect(webhook_secret=None).ensure_hook(org, scene.inbox, scene.alice.token)


async def test_a_team_that_the_bot_may_not_see_is_an_error(gitea, site, scene):
    bot = site.create_bot(teams=True)
    name = site.create_team(scene.alice, [scene.bob])
    gitea.create_team(name.partition("/")[0], "bots", [bot])
    forge = scene.connect(bot)
    with pytest.raises(ForgeError, match="Must be a team member"):
        await forge.is_member(await forge.team(name), scene.bob.account)


async def test_files_of_reviews_and_refused_uploads(gitea, site, scene):
    pull = scene.pull()
    (note,) = site.review(scene.alice, pull, inline=[(FILE, 1, "note")])
    path = f"/repos/{scene.project.name}/issues/comments/{note.id}/assets"
    link = f"/attachments/{gitea.api('POST', path, files={'attachment': ('a.png', b'1')})['uuid']}"
    site.edit(scene.alice, note, f'<img src="{link}">')
    assert [(a.name, a.url) for a in await scene.forge.attachments(pull.place)] == [("a.png", link)]
    cause = {"gitea": "forbidden file extension", "forgejo": "extension or type is not allowed"}
    with pytest.raises(Refusal, match=cause[gitea.kind]):
        await scene.forge.upload(pull.place, "tool.exe", b"MZ")
    markdown = await scene.forge.upload(pull.place, "a](x) <b>.txt", b"text")
    assert markdown.startswith(rf"[a\](x) \<b\>.txt]({site.url}/attachments/")


async def test_logs_of_actions(gitea, site, scene):
    project = scene.project
    commit = site.commit(project, ".gitea/workflows/ci.yml", WORKFLOW)
    gitea.fail_job(project.name, [*["noise " * 50] * 300, "1 test failed"])
    (failed,) = [c for c in await scene.forge.checks(project.id, commit) if c.state == "failure"]
    assert failed.url.startswith(f"{scene.repo.url}/actions/runs/")

    as_owner = await scene.connect(scene.alice).check_log(project.id, failed)
    withheld = await scene.forge.check_log(project.id, failed)
    assert withheld.endswith(f"read it at {failed.url}")
    gitea.api("PATCH", f"/repos/{project.name}", {"private": False})
    log = await scene.forge.check_log(project.id, failed)
    assert (len(log), log[-14:]) == (LOG_BYTES, "1 test failed\n")
    # Forgejo 11 has no route that gives a log for a token.
    assert as_owner == {"gitea": log, "forgejo": withheld}[gitea.kind]


async def test_an_inline_answer_notifies_whoever_asked(gitea, site, scene):
    """Forgejo can add a comment to the asker's own review, but it tells nobody of that."""
    pull, asker = scene.pull(), site.create_user("asker")
    gitea.add_collaborator(scene.project.name, asker)
    site.review(asker, pull, inline=[(FILE, 2, "why?")])
    line = only(await scene.poll(), "why?").remark.notes[0].line

    def unread():
        return gitea.api("GET", "/notifications", user=asker)

    scene.listen()
    gitea.api("PUT", "/notifications", user=asker)
    await scene.forge.post(replace(pull.place, line=line), "because")
    assert (await scene.hear("because")).remark.notes[0].line.number == 2
    assert [each["subject"]["type"] for each in until(unread, "a notification")] == ["Pull"]


async def test_each_allowed_write_works_with_the_bots_scopes(gitea, site, scene):
    forge, used = scene.forge, set()

    async def call(method, target, body=None):
        vetted = forge.api_rules.vet(method, target, body, repo_name="a/b", repo_id=scene.repo.id)
        used.add(vetted.rule.method + vetted.rule.path)
        response = await forge.call(scene.repo.id, vetted)
        content = await response.aread()
        assert response.is_success, content
        return json.loads(content or "null")

    label = gitea.api("POST", f"/repos/{scene.repo.name}/labels", {"name": "a", "color": "#000000"})
    scene.fill()
    site.commit(scene.project, FILE, "1\n", new_branch="forgebot/1")
    await call("POST", "issues", {"title": "Found on the way"})
    await call("PATCH", "issues/1", {"state": "closed"})
    comment = await call("POST", "issues/1/comments", {"body": "typo"})
    await call("PATCH", f"issues/comments/{comment['id']}", {"body": "mended"})
    await call("POST", "issues/1/labels", {"labels": [label["id"]]})
    await call("DELETE", f"issues/1/labels/{label['id']}")
    await call("POST", "pulls", {"title": "A change", "head": "forgebot/1", "base": "main"})
    await call("PATCH", "pulls/2", {"body": "Closes #1"})
    inline = [{"path": FILE, "new_position": 1, "body": "note"}]
    await call("POST", "pulls/2/reviews", {"event": "COMMENT", "comments": inline})
    assert used == {
        rule.method + rule.path for rule in forge.api_rules.rules if rule.method != "GET"
    }

    assert (await call("GET", "branches/forgebot/1"))["name"] == "forgebot/1"
    assert (await call("GET", f"contents/{FILE}?ref=forgebot/1"))["size"] == 2
    (note,) = gitea.inline_comments(scene.repo.name, 2)
    assert forge.author_id(await call("GET", f"issues/comments/{note['id']}")) == ""


async def test_a_commit_that_was_never_pushed_is_no_outage(scene):
    scene.pull()
    forge, repo, unpushed = scene.forge, scene.repo.id, "a" * 40
    assert not await forge.code.contains(repo, scene.commit, unpushed)
    assert not await forge.code.contains(repo, unpushed, scene.commit)
    assert await forge.code.contains(repo, scene.commit, scene.commit[:10])
    assert await forge.file(repo, FILE, unpushed) is None
