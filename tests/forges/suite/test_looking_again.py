"""What a check of waiting work reads from a forge agrees with the events that began that work."""

import pytest

from forgebot.access import basis
from forgebot.access.basis import Present
from tests.forges.scene import FILE, only


@pytest.mark.parametrize("kind", ["issue", "pull"])
async def test_a_topic_has_its_labels_and_assignees(site, scene, kind):
    written = getattr(scene, kind)()
    topic = await scene.forge.topic(written.place)
    assert (topic.labels, topic.assignees) == ((), ())
    site.label(scene.alice, written, "kept")
    site.label(scene.alice, written, "removed")
    site.label(scene.alice, written, "removed", remove=True)
    site.assign(scene.alice, written, scene.bot)
    topic = await scene.forge.topic(written.place)
    assert (topic.labels, topic.assignees) == (("kept",), (scene.bot.login,))


async def test_every_kind_of_text_is_found_again_until_it_changes(site, scene):
    scene.listen()
    pull = scene.pull("body")
    deleted, edited = (site.comment(scene.alice, pull, text) for text in ("deleted", "edited"))
    await scene.tick()
    (note,) = site.review(scene.alice, pull, "review", inline=[(FILE, 1, "note")])
    site.reply_inline(scene.bob, note, "reply")
    texts = ("body", "deleted", "edited", "review", "reply")
    polled = await scene.poll()
    events = [only(polled, text) for text in texts]
    events += [await scene.hear(text) for text in ("body", "deleted", "edited", "review")]

    async def lapses():
        topic = await scene.forge.topic(pull.place)
        now = Present(
            {event.remark.author.id: None for event in events},
            {pull.place: topic},
            {pull.place: await scene.forge.comments(topic.subject)},
        )
        found = (basis.first_lapse([basis.of_remark(pull.place, e.remark)], now) for e in events)
        return [lapse.reason for lapse in found if lapse]

    assert await lapses() == []
    site.delete_comment(scene.alice, deleted)
    site.edit(scene.alice, edited, "something else")
    assert await lapses() == 2 * ["the comment was deleted", "the text was edited"]
