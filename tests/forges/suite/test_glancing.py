"""A glance at a webhook agrees with reading it in full."""

from forgebot.forges.model import Written
from tests.forges.scene import FILE


async def test_a_glance_has_the_place_author_and_text(site, scene):
    scene.listen()
    issue, pull = scene.issue("a body"), scene.pull()
    site.comment(scene.bob, issue, "on the issue")
    site.comment(scene.alice, pull, "on the pull")
    site.review(scene.alice, pull, "a review", inline=[(FILE, 2, "a note")])
    for text in ("a body", "on the issue", "on the pull", "a review"):
        await scene.hear(text)

    comments = set()
    for headers, body in list(scene.webhooks):
        webhook = scene.forge.verify(headers, body)
        events = [each for each in await scene.forge.read(webhook) if isinstance(each, Written)]
        for event in events:
            glance, remark = scene.forge.glance(webhook), event.remark
            assert glance.place == event.subject.place
            if remark.kind == "body":
                assert glance.said is None
            elif said := glance.said:
                assert said.author == remark.author
                if remark.text.startswith("on the"):
                    assert (said.text, said.url, said.is_edit) == (remark.text, remark.url, False)
                    assert said.opener_id == event.subject.author.id
                    assert said.rough_event in (None, event)
                    comments.add(said.text)
    assert len(comments) == 2
