"""Reviews out of notes, and notes that leave no trace on their thread."""

from forgebot.forges.model import Edit, Written
from tests.forges.scene import FILE, only, said, texts


async def test_a_note_that_does_not_touch_its_thread_is_found(site, scene):
    site.pace = 0
    issue = scene.issue()
    updated = site.thread_of(issue).updated
    site.advance(35)
    await scene.poll()
    site.comment(scene.alice, issue, "@bot quiet")
    assert site.thread_of(issue).updated == updated
    site.advance(3600)
    assert "@bot quiet" in said(await scene.poll())


async def test_polling_holds_back_a_review_that_is_half_published(site, scene):
    thread, alice = site.thread_of(scene.pull()), site.user_of(scene.alice)
    first = site.add_note(thread, "inline", alice, "@bot first", path=FILE, line=1)
    # However slow this machine is, the note is still brand new at the poll.
    first.created = first.updated = site.now() + 30
    assert said(await scene.poll()) == []
    second = site.add_note(thread, "inline", alice, "second", path=FILE, line=-2)
    second.created = second.updated = first.created + 1
    site.advance(60)
    review = only(await scene.poll(), "@bot first").remark
    assert [(note.line.number, note.line.old_side) for note in review.notes] == [
        (1, False),
        (2, True),
    ]


async def test_a_webhook_waits_for_the_rest_of_its_review(site, scene):
    thread, alice = site.thread_of(scene.pull()), site.user_of(scene.alice)
    scene.listen()
    first = site.add_note(thread, "inline", alice, "@bot first", path=FILE, line=1)
    first.created = first.updated = site.now() + 30

    def publish_the_rest(response):
        if response.url.path.endswith("/discussions") and len(thread.notes) == 1:
            for kind, text in [("comment", "summary"), ("system", "requested changes")]:
                note = site.add_note(thread, kind, alice, text)
                note.created = note.updated = first.created + 1

    scene.watch(publish_the_rest)
    event = await scene.hear("@bot first")
    assert (texts(event), event.remark.verdict) == (["summary", "@bot first"], "request_changes")


async def test_quick_comments_stay_apart(site, scene):
    site.pace = 0
    pull = scene.pull()
    for text in ("one", "two"):
        site.comment(scene.alice, pull, text)
    assert [texts(event) for event in await scene.poll() if texts(event)] == [["one"], ["two"]]


async def test_a_bare_request_for_changes(site, scene):
    pull = scene.pull()
    scene.listen()
    site.review(scene.alice, pull, verdict="request_changes")
    heard = await scene.hear_until(lambda event: event.remark.verdict == "request_changes")
    assert (heard.remark.text, heard.remark.author) == ("", scene.alice.account)
    assert heard.key in [event.key for event in await scene.poll() if isinstance(event, Written)]
    await scene.forge.react(pull.place, "review", heard.remark.id)


async def test_choosing_reviewers_does_not_bring_up_an_old_review(site, scene):
    pull = scene.pull()
    site.review(scene.alice, pull, "@bot old", verdict="request_changes")
    scene.listen()
    site.touch(site.thread_of(pull))
    site.announce_thread(site.thread_of(pull), "reviewed", site.user_of(scene.alice))
    site.comment(scene.alice, pull, "the end")
    await scene.hear("the end")
    assert said(scene.heard) == ["the end"]


async def test_an_edit_that_ticks_a_box_is_an_edit(site, scene):
    thread = site.thread_of(scene.issue("- [ ] task"))
    thread.body = "- [x] task\n\n@bot forged"
    trace = "marked the checklist item **task** as completed"
    site.add_note(thread, "system", site.user_of(scene.bob), trace)
    assert only(await scene.poll(), thread.body).edit == Edit()


async def test_an_issue_and_a_merge_request_may_share_a_number(scene):
    assert scene.issue("issue").number == scene.pull("pull").number
    events = await scene.poll()
    assert only(events, "issue").key != only(events, "pull").key


async def test_a_project_with_merge_requests_switched_off(site, scene):
    scene.issue("@bot hello")
    site.fail(403, "403 Forbidden", path="/merge_requests")
    assert said(await scene.poll()) == ["@bot hello"]
