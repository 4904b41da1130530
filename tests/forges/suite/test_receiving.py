"""Each way to mention the bot is one event, the same by webhook and by polling."""

import pytest

from forgebot.errors import BadSignature
from forgebot.forges.model import Edit, StateChanged, Written
from tests.forges.scene import FILE, only, said, texts

ODD_TEXT = '@bot 修复 <b>a+b</b> & 100% = "q" 🙂\nnext_line'


async def test_bodies_and_comments(site, scene):
    scene.listen()
    issue, pull = scene.issue("@bot issue"), scene.pull("@bot pull")
    expected = {
        "@bot issue": ("body", issue, scene.alice),
        "@bot pull": ("body", pull, scene.bob),
        ODD_TEXT: ("comment", issue, scene.bob),
        "@bot on the pull": ("comment", pull, scene.alice),
    }
    keys = set()
    for text, (kind, topic, author) in expected.items():
        if kind == "comment":
            site.comment(author, topic, text)
        for event in await scene.both(text):
            assert (event.remark.kind, event.remark.author) == (kind, author.account)
            assert (event.edit, event.remark.line) == (None, None)
            assert (event.subject.place, event.subject.is_open) == (topic.place, True)
            assert event.repo.name == scene.project.name
            assert scene.cursor.floor <= event.remark.created_at <= await scene.forge.clock() + 1
            keys.add(event.key)
    assert len(keys) == len(expected)


async def test_keys_differ_between_repositories(site, scene):
    other = site.create_repo(scene.alice, scene.bot, empty=True)
    scene.listen()
    site.add_webhook(other, scene.inbox)
    scene.issue("here")
    site.open_issue(scene.alice, other, "there")
    assert (await scene.hear("here")).key != (await scene.hear("there")).key


async def test_a_review_is_one_event_and_a_reply_is_another(site, scene):
    scene.listen()
    pull = scene.pull()
    inline = [(FILE, 2, "first"), (FILE, 4, "second")]
    notes = site.review(scene.alice, pull, "@bot mend", verdict="request_changes", inline=inline)
    await scene.hear("@bot mend")
    site.reply_inline(scene.bob, notes[1], "@bot recheck")
    site.reply_inline(scene.alice, notes[0], "@bot and this")

    for event in await scene.both("@bot mend"):
        review = event.remark
        assert (review.kind, review.verdict, event.edit) == ("review", "request_changes", None)
        assert [(note.line.path, note.line.number, note.text) for note in review.notes] == inline
    keys = {event.key}
    for text, author, line in [("@bot recheck", scene.bob, 4), ("@bot and this", scene.alice, 2)]:
        for event in await scene.both(text):
            reply = event.remark
            assert (reply.kind, reply.author, event.edit) == ("inline", author.account, None)
            assert (reply.line.path, reply.line.number) == (FILE, line)
            keys.add(event.key)
    assert len(keys) == 3


async def test_an_inline_comment_alone(site, scene):
    scene.listen()
    site.review(scene.alice, scene.pull(), inline=[(FILE, 3, "@bot why?")])
    for event in await scene.both("@bot why?"):
        (note,) = event.remark.notes or [event.remark]
        assert (note.line.path, note.line.number, event.edit) == (FILE, 3, None)


async def test_a_drafted_review_counts_when_it_is_submitted(site, scene):
    scene.listen()
    submit = site.draft_review(scene.alice, scene.pull(), [(FILE, 1, "@bot drafted")])
    assert "@bot drafted" not in said(await scene.poll())
    await scene.tick()
    await scene.start()  # The draft is older than any cursor.
    submit()
    for event in await scene.both("@bot drafted"):
        assert (event.remark.author, event.edit) == (scene.alice.account, None)


async def test_a_review_does_not_bring_up_older_ones(site, scene):
    pull = scene.pull()
    site.review(scene.alice, pull, inline=[(FILE, 1, "@bot old")])
    await scene.tick(2)
    await scene.start()
    scene.listen()
    site.review(scene.alice, pull, inline=[(FILE, 2, "@bot new")])
    await scene.hear("@bot new")
    assert set(said(scene.heard)) == set(said(await scene.poll())) == {"@bot new"}


async def test_edits_keep_their_key_and_name_the_editor_only_by_webhook(site, scene):
    scene.listen()
    issue, pull = scene.issue("body"), scene.pull("pull")
    comment = site.comment(scene.alice, issue, "comment")
    (note,) = site.review(scene.alice, pull, inline=[(FILE, 1, "note")])
    reply = site.reply_inline(scene.alice, note, "reply")
    originals = {"body": issue, "pull": pull, "comment": comment, "note": note, "reply": reply}
    keys = {text: (await scene.hear(text)).key for text in originals}
    await scene.poll()
    await scene.tick()
    for text, written in originals.items():
        site.edit(scene.bob, written, f"@bot {text}")
    site.comment(scene.bob, pull, "Some forges show an inline edit only with the next change.")

    polled = await scene.poll()
    for text, key in keys.items():
        heard = await scene.hear(f"@bot {text}")
        author = scene.bob if text == "pull" else scene.alice
        assert (heard.key, heard.remark.author) == (key, author.account)
        assert heard.edit.editor == scene.bob.account
        assert heard.edit.previous_text == text
        found = only(polled, f"@bot {text}")
        assert (found.key, found.edit) == (key, Edit())


async def test_events_that_repeat_a_text_do_not_report_it(site, scene):
    issue, pull = scene.issue("@bot old issue"), scene.pull("@bot old pull")
    comment = site.comment(scene.alice, issue, "@bot old comment")
    scene.listen()
    for topic in (issue, pull):
        site.assign(scene.alice, topic, scene.bob)
        site.retitle(scene.alice, topic, "@bot in a title")
    site.commit(scene.project, "more.txt", "more", branch="topic")
    site.delete_comment(scene.alice, comment)
    site.comment(scene.alice, issue, "the end")
    await scene.hear("the end")
    assert [texts(event) for event in scene.heard if isinstance(event, Written)] == [["the end"]]


@pytest.mark.parametrize("kind", ["issue", "pull"])
async def test_closing_and_reopening(site, scene, kind):
    scene.listen()
    topic = getattr(scene, kind)()
    for is_open in (False, True):

        def tells(event, is_open=is_open):
            state = (event.subject.place, event.subject.is_open)
            return isinstance(event, StateChanged) and state == (topic.place, is_open)

        site.set_open(scene.alice, topic, is_open)
        await scene.hear_until(tells)
        assert any(map(tells, await scene.poll()))


async def test_a_form_encoded_hook(scene):
    scene.listen(form=True)
    scene.issue(ODD_TEXT)
    assert (await scene.hear(ODD_TEXT)).remark.kind == "body"


async def test_only_the_right_secret_is_accepted(scene):
    scene.listen()
    scene.issue("signed")
    await scene.hear("signed")
    headers, body = scene.webhooks[-1]
    for secret in (None, "another-secret"):
        with pytest.raises(BadSignature):
            scene.connect(webhook_secret=secret).verify(headers, body)
    for odd_headers in ({}, dict.fromkeys(headers, ""), dict.fromkeys(headers, "é\udcff修")):
        for odd_body in (body, b"not JSON"):
            with pytest.raises(BadSignature):
                scene.forge.verify(odd_headers, odd_body)


async def test_a_hook_is_created_and_then_repaired(site, scene):
    setup = (scene.project.name, scene.inbox, scene.alice.token)
    assert await scene.connect(webhook_secret="outdated").ensure_hook(*setup) == "created"
    assert await scene.forge.ensure_hook(*setup) == "repaired"
    pull = scene.pull("pull")
    (note,) = site.review(scene.alice, pull, "review", inline=[(FILE, 1, "note")])
    site.reply_inline(scene.alice, note, "reply")
    site.comment(scene.alice, pull, "on the pull")
    site.comment(scene.alice, scene.issue("issue"), "on the issue")
    for text in ("pull", "review", "note", "reply", "on the pull", "issue", "on the issue"):
        await scene.hear(text)
    assert said(scene.heard).count("on the pull") == 1
