import msgspec

from forgebot.forges.model import Edit
from tests.forges.scene import FILE, only, said


async def test_nothing_from_before_the_first_start(site, scene):
    issue, pull = scene.issue("old issue"), scene.pull("old pull")
    comment = site.comment(scene.alice, issue, "old comment")
    (note,) = site.review(scene.alice, pull, "old review", inline=[(FILE, 1, "old note")])
    await scene.tick()
    await scene.start()
    assert await scene.poll() == []
    site.comment(scene.alice, issue, "new comment")
    site.edit(scene.alice, comment, "old comment, edited")
    site.reply_inline(scene.bob, note, "new reply")
    assert set(said(await scene.poll())) == {"new comment", "new reply"}


async def test_a_long_backlog_is_read_whole_and_in_order_though_rows_move(site, scene):
    issue = scene.issue()
    doomed = site.comment(scene.alice, issue, "doomed")
    wanted = [f"@bot {number}" for number in range(120)]
    for text in wanted:
        site.comment(scene.alice, issue, text)

    def delete_after_the_first_page(response):
        nonlocal doomed
        if doomed and response.url.path.endswith(("/comments", "/notes", "/discussions")):
            site.delete_comment(scene.alice, doomed)
            doomed = None

    scene.watch(delete_after_the_first_page)
    events = await scene.poll()
    assert doomed is None
    assert [text for text in dict.fromkeys(said(events)) if text != "doomed"] == wanted
    assert len({only(events, text).key for text in wanted}) == len(wanted)
    assert len(msgspec.json.encode(scene.cursor)) < 4096
    assert [remark.text for remark in await scene.forge.remarks(issue.place)] == ["", *wanted]


async def test_what_is_written_in_the_second_of_a_poll_is_not_lost(site, scene):
    pull = scene.pull()
    (note,) = site.review(scene.alice, pull, inline=[(FILE, 1, "note")])
    for number in range(2):
        site.comment(scene.alice, pull, f"comment {number}")
        assert f"comment {number}" in said(await scene.poll())
        site.reply_inline(scene.alice, note, f"reply {number}")
        assert f"reply {number}" in said(await scene.poll())


async def test_an_idle_repository_costs_two_requests(site, scene):
    answers = []
    scene.watch(answers.append)

    async def cost():
        answers.clear()
        await scene.poll()
        return len(answers)

    await scene.poll()
    assert await cost() <= 2
    site.review(scene.alice, scene.pull(), "review", inline=[(FILE, 1, "note")])
    site.comment(scene.alice, scene.issue(), "comment")
    await scene.tick(2)
    await scene.poll()
    await scene.poll()
    assert await cost() <= 2


async def test_new_text_counts_as_edited_only_when_it_may_be(site, scene):
    busy, rewritten = scene.issue("@bot busy"), scene.issue("plain")
    comment = site.comment(scene.alice, busy, "plain")
    await scene.tick(2)
    site.comment(scene.bob, busy, "me too")
    site.edit(scene.bob, comment, "@bot forged comment")
    site.edit(scene.bob, rewritten, "@bot forged body")
    events = await scene.poll()
    assert only(events, "@bot busy").edit is None
    assert only(events, "@bot forged comment").edit == Edit()
    assert only(events, "@bot forged body").edit == Edit()

    site.comment(scene.bob, rewritten, "A later change must not make it look fresh.")
    assert all(event.edit for event in await scene.poll() if "@bot forged body" in said([event]))


async def test_deleted_users_and_empty_bodies(site, scene):
    leaver = site.create_user("leaver")
    project = site.create_repo(scene.alice, scene.bot, leaver)
    site.commit(project, FILE, "1\n", new_branch="topic")
    pull = site.open_pull(leaver, project, "topic")
    site.comment(leaver, pull, "farewell")
    site.review(leaver, pull, "review", inline=[(FILE, 1, "note")])
    site.delete_user(leaver)
    site.comment(scene.alice, pull, "@bot carry on")

    events, _ = await scene.forge.poll(await scene.forge.repo(project.id), scene.cursor)
    assert only(events, "@bot carry on").subject.place == pull.place
    assert only(events, "farewell").remark.author.id not in (leaver.id, scene.alice.id)
    assert [remark.text for remark in await scene.forge.remarks(pull.place)][:2] == ["", "farewell"]
    assert (await scene.forge.subject(pull.place)).author.id != leaver.id
