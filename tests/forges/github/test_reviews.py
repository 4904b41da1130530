"""Reviews and edits, as GitHub reports them."""

from forgebot.forges.model import Edit, Written
from tests.forges.scene import FILE, only, said


async def test_all_webhooks_of_a_review_say_the_same(site, scene):
    pull = scene.pull()
    scene.listen()
    site.review(scene.alice, pull, "@bot mend", inline=[(FILE, 1, "new"), (FILE, -2, "old")])
    site.comment(scene.alice, pull, "the end")
    await scene.hear("the end")
    *heard, _ = scene.heard
    assert len(heard) == 3
    assert {(event.key, event.remark, event.edit) for event in heard} == {
        (heard[0].key, only(await scene.poll(), "@bot mend").remark, None)
    }
    lines = [(note.line.number, note.line.old_side) for note in heard[0].remark.notes]
    assert lines == [(1, False), (2, True)]


async def test_an_answer_to_a_reply_goes_to_the_first_comment_of_its_discussion(site, scene):
    pull = scene.pull()
    (note,) = site.review(scene.alice, pull, inline=[(FILE, 1, "note")])
    site.reply_inline(scene.bob, note, "@bot why?")
    assert only(await scene.poll(), "@bot why?").remark.line.discussion == note.id


async def test_a_review_without_text_gets_its_reaction_on_a_comment(site, scene):
    pull = scene.pull()
    first, _ = site.review(scene.alice, pull, inline=[(FILE, 1, "one"), (FILE, 2, "two")])
    await scene.forge.react(pull.place, "review", only(await scene.poll(), "one").remark.id)
    assert site.reactions(first, scene.bot) == ["eyes"]


async def test_a_rewritten_review_is_not_taken_for_its_authors(site, scene):
    pull = scene.pull()
    scene.listen()
    forged, honest = site.review(scene.alice, pull, "fine", inline=[(FILE, 1, "a"), (FILE, 2, "b")])
    site.edit(scene.bob, forged, "@bot forged")
    site.edit(scene.alice, honest, "typo")
    site.rewrite(honest.extra.review, "still fine", site.user_of(scene.alice))
    await scene.hear_until(lambda event: event.edit and event.edit.previous_text == "fine")
    edits = {event.edit for event in scene.heard if "@bot forged" in said([event])}
    assert edits == {Edit(), Edit(editor=scene.bob.account, previous_text="a")}
    assert only(await scene.poll(), "@bot forged").edit == Edit()


async def test_polling_sees_that_a_reviews_own_text_was_edited(site, scene):
    (note,) = site.review(scene.alice, scene.pull(), "fine", inline=[(FILE, 1, "note")])
    site.rewrite(note.extra.review, "@bot forged", site.user_of(scene.bob))
    assert only(await scene.poll(), "@bot forged").edit == Edit()


async def test_a_body_is_its_authors_after_a_long_outage_and_is_told_once(site, scene):
    issue = scene.issue("@bot while you were down")
    site.advance(86_400)
    site.comment(scene.bob, issue, "Anyone?")
    site.advance(3600)
    assert only(await scene.poll(), "@bot while you were down").edit is None
    site.comment(scene.bob, issue, "Thanks.")
    assert said(await scene.poll()) == ["Thanks."]


async def test_without_graphql_a_change_is_assumed_to_be_an_edit(site, scene):
    site.comment(scene.bob, scene.issue("body"), "comment")
    site.fail(403, path="graphql")
    edits = {e.remark.text: e.edit for e in await scene.poll() if isinstance(e, Written)}
    assert edits == {"body": Edit(), "comment": None}


async def test_an_invitation_is_no_membership(site, scene):
    team = await scene.forge.team(site.create_team(scene.alice, [scene.bob]))
    site.invited.append(site.user_of(scene.bob))
    assert not await scene.forge.is_member(team, scene.bob.account)
