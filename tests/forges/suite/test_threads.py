"""Reading and writing issues and pull requests."""

import pytest
from msgspec.structs import replace

from forgebot.errors import Refusal
from tests.forges.scene import FILE, only

MARKER = "<!-- forgebot:7 -->"


@pytest.mark.parametrize("kind", ["issue", "pull"])
async def test_a_post_is_found_again_and_edited(site, scene, kind):
    topic, forge, bot = getattr(scene, kind)(), scene.forge, scene.bot.account
    site.comment(scene.alice, topic, f"An imitation {MARKER}")
    await forge.post(topic.place, f"{MARKER} quoted, and not at the end")
    assert await forge.find_post(topic.place, MARKER, bot) is None
    post_id = await forge.post(topic.place, f"Queued\n\n{MARKER}")
    assert await forge.find_post(topic.place, MARKER, bot) == post_id
    longest = "修" * forge.max_comment_characters
    await forge.edit(topic.place, post_id, longest)
    assert [post.text for post in site.posts(topic, scene.bot)][1:] == [longest]


async def test_an_inline_question_is_answered_in_place(site, scene):
    pull, forge = scene.pull(), scene.forge
    site.review(scene.alice, pull, inline=[(FILE, 3, "@bot why?")])
    remark = only(await scene.poll(), "@bot why?").remark
    place = replace(pull.place, line=(remark.notes or [remark])[0].line)
    assert await forge.find_post(place, MARKER, scene.bot.account) is None
    post_id = await forge.post(place, f"Because.\n\n{MARKER}")
    assert await forge.find_post(place, MARKER, scene.bot.account) == post_id
    (post,) = site.posts(pull, scene.bot)
    assert (post.kind, post.path, post.line) == ("inline", FILE, 3)


async def test_reactions_may_be_repeated(site, scene):
    issue, pull = scene.issue("issue"), scene.pull("pull")
    (note,) = site.review(scene.alice, pull, "review", inline=[(FILE, 1, "note")])
    written = {
        "issue": issue,
        "pull": pull,
        "comment": site.comment(scene.alice, issue, "comment"),
        "reply": site.reply_inline(scene.alice, note, "reply"),
    }
    events = await scene.poll()
    for text in 2 * [*written, "review"]:
        event = only(events, text)
        await scene.forge.react(event.subject.place, event.remark.kind, event.remark.id)
    for target in written.values():
        assert site.reactions(target, scene.bot) == ["eyes"]


async def test_remarks_are_the_whole_thread_in_order(site, scene):
    pull = scene.pull("body")
    site.comment(scene.alice, pull, "before")
    await scene.tick()
    (note,) = site.review(scene.alice, pull, "fine", verdict="approve", inline=[(FILE, 1, "note")])
    site.reply_inline(scene.bob, note, "reply")
    site.draft_review(scene.bob, pull, [(FILE, 2, "unsent")])
    remarks = await scene.forge.remarks(pull.place)
    assert [(r.kind, r.text, [note.text for note in r.notes]) for r in remarks] == [
        ("body", "body", []),
        ("comment", "before", []),
        ("review", "fine", ["note"]),
        ("inline", "reply", []),
    ]
    assert remarks[2].verdict == "approve"


async def test_opening_a_pull_request_twice_gives_the_open_one(site, scene):
    branch = "修复/a#b+c%20d&e=f@g"
    closed = scene.pull(branch=branch)
    site.set_open(scene.alice, closed, False)
    wanted = (scene.project.id, branch, "main", "Mend it", "Closes #7")
    first, second = await scene.forge.open_pull(*wanted), await scene.forge.open_pull(*wanted)
    assert first.place == second.place == site.pulls(scene.project)[branch].place != closed.place
    subject = await scene.forge.subject(first.place)
    assert (subject.title, subject.author, subject.is_open) == ("Mend it", scene.bot.account, True)
    head = subject.head
    assert (head.branch, head.base_branch) == (branch, "main")
    assert (head.commit, head.repo_id) == (scene.commit, scene.project.id)


async def test_a_forks_branch_is_not_taken_for_ours(site, scene):
    scene.fill()
    fork = site.fork(scene.bob, scene.project)
    commit = site.commit(fork, FILE, "1\n")
    pull = site.open_pull(scene.bob, scene.project, "main", fork=fork)
    head = (await scene.forge.subject(pull.place)).head
    assert (head.commit, head.repo_id, head.branch) == (commit, fork.id, "main")
    assert head.ref.startswith("refs/")
    assert head.ref.endswith(f"/{pull.number}/head")


async def test_a_deleted_branch_is_no_branch(site, scene):
    pull = scene.pull()
    site.delete_branch(scene.project, "topic")
    head = (await scene.forge.subject(pull.place)).head
    assert (head.branch, head.commit) == (None, scene.commit)


async def test_attachments_are_listed_and_fetched(site, scene):
    issue, other = scene.issue(), scene.issue()
    content = bytes(range(256)) * 1000
    site.attach(scene.alice, issue, "shot.png", content)
    site.attach(scene.alice, other, "other.png", b"other")
    site.comment(scene.alice, issue, f"![elsewhere]({scene.inbox}/attachments/shot.png)")
    (attachment,) = await scene.forge.attachments(issue.place)
    assert attachment.name == "shot.png"
    chunks = [chunk async for chunk in scene.forge.download(issue.place, attachment)]
    assert b"".join(chunks) == content
    assert scene.webhooks == []


async def test_an_upload_shows_in_a_post_unless_the_api_has_none(site, scene):
    issue = scene.issue()
    if site.kind == "github":
        with pytest.raises(Refusal):
            await scene.forge.upload(issue.place, "shot.png", b"pixels")
        return
    markdown = await scene.forge.upload(issue.place, "shot.png", b"pixels")
    await scene.forge.post(issue.place, markdown)
    (attachment,) = await scene.forge.attachments(issue.place)
    assert markdown.startswith("![")
    assert attachment.url in markdown
    assert [chunk async for chunk in scene.forge.download(issue.place, attachment)] == [b"pixels"]


async def test_checks_show_the_latest_result_of_each(site, scene):
    scene.commit = site.commit(scene.project, FILE, "1\n")
    assert await scene.forge.checks(scene.project.id, scene.commit) == []
    results = [("tests", "pending"), ("lint", "success"), ("tests", "failure"), ("docs", "pending")]
    for name, state in results:
        site.set_check(scene.project, scene.commit, name, state, f"{name} said {state}")
    checks = await scene.forge.checks(scene.project.id, scene.commit)
    assert sorted((check.name, check.state) for check in checks) == sorted(dict(results).items())
    assert "tests said failure" in [check.summary for check in checks]


async def test_labels_are_listed_set_and_taken_off_any_number_of_times(site, scene):
    forge, pull = scene.forge, scene.pull()
    issue = site.open_issue(scene.alice, scene.project)
    site.label(scene.alice, site.open_issue(scene.alice, scene.project), "kind/bug é?")
    [label] = await forge.labels(scene.repo.id)
    for topic in (issue, pull):
        for remove in (False, False, True, True):
            await forge.label(topic.place, label, remove=remove)
            assert site.labels(topic) == ([] if remove else ["kind/bug é?"])
