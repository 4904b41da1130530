"""Events other than text have one name, one actor and one key, by webhook and by polling."""

import pytest

from forgebot.config.rule_checks import FORGE_TYPES
from forgebot.forges.model import StateChanged, Wording
from forgebot.forges.watcher import ACTS, PollHint, openings
from tests.forges.gitea.test_webhooks import failed_run
from tests.support import handing_over
from tests.support.waiting import eventually


async def by_webhook(scene, count):
    forge, found, read = scene.forge, {}, 0
    while len(found) < count:
        await eventually(lambda read=read: len(scene.webhooks) > read, f"more than {found}")
        webhook = forge.verify(*scene.webhooks[read])
        events = [*openings(await forge.read(webhook))]
        if hint := forge.watcher.hint(webhook):
            events += await forge.watcher.follow(scene.repo, hint, FORGE_TYPES)
        found, read = found | {event.key: event for event in events}, read + 1
    return found


async def by_polling(scene):
    watcher, since = scene.forge.watcher, int(scene.cursor.since)
    polled = await scene.poll()
    events = [*openings(polled, since), *await watcher.failures(scene.repo, since)]
    for change in (event for event in polled if isinstance(event, StateChanged)):
        hint = PollHint(place=change.subject.place, acts=ACTS, since=since)
        events += await watcher.follow(scene.repo, hint, FORGE_TYPES)
    return {event.key: event for event in events}


def told(events):
    return {
        key: (
            event.type,
            event.subject.place.number,
            event.actor and event.actor.login,
            event.text or event.label or event.assignee or (event.check and event.check.name),
        )
        for key, event in events.items()
    }


async def hook(scene):
    await scene.forge.ensure_hook(scene.project.name, scene.inbox, scene.alice.token)


async def test_opened_labelled_assigned_and_closed(site, scene):
    alice, bob = scene.alice, scene.bob
    await hook(scene)
    expected = []
    for name, topic, author in [
        ("issue", scene.issue("Broken"), alice),
        ("pull_request", scene.pull("Broken"), bob),
    ]:
        site.label(bob, topic, "bug")
        site.label(bob, topic, "bug", remove=True)
        site.label(alice, topic, "bug")
        site.assign(alice, topic, bob)
        site.set_open(bob, topic, False)
        site.set_open(alice, topic, True)
        expected += [
            (f"{name}.opened", topic.number, author.login, "Broken"),
            (f"{name}.labelled", topic.number, bob.login, "bug"),
            (f"{name}.labelled", topic.number, alice.login, "bug"),
            (f"{name}.assigned", topic.number, alice.login, bob.login),
            (f"{name}.closed", topic.number, bob.login, None),
        ]
    heard = await by_webhook(scene, len(expected))
    assert sorted(told(heard).values()) == sorted(expected)
    assert told(await by_polling(scene)) == told(heard)
    labelled = [event for event in heard.values() if event.type == "pull_request.labelled"]
    assert {event.subject.head.commit for event in labelled} == {scene.commit}


async def test_a_label_alone_shows_in_a_poll_and_older_ones_do_not(site, scene):
    issue = scene.issue()
    site.label(scene.alice, issue, "old")
    await scene.tick()
    await scene.start()
    site.label(scene.bob, issue, "new")
    assert [*told(await by_polling(scene)).values()] == [
        ("issue.labelled", issue.number, scene.bob.login, "new")
    ]


async def test_failed_checks_on_a_pull_request_and_on_the_default_branch(site, scene):
    pull = scene.pull()
    tip = site.commit(scene.project, "NEWS", "news\n")
    await hook(scene)
    site.set_check(scene.project, scene.commit, "lint", "success")
    site.set_check(scene.project, scene.commit, "tests", "failure", "2 failed")
    site.set_check(scene.project, tip, "deploy", "failure")
    if scene.forge.settings.kind == "forgejo":
        # It has no webhook for statuses. This is the one that releases after 11 have for Actions.
        scene.webhooks += [failed_run(scene.repo.id, commit) for commit in (scene.commit, tip)]
    heard = await by_webhook(scene, 2)
    assert [*told(heard).values()] == [
        ("check.failed", pull.number, scene.bob.login, "tests"),
        ("check.failed", 0, None, "deploy"),
    ]
    assert [event.commit for event in heard.values()] == [scene.commit, tip]
    assert told(heard).items() <= told(await by_polling(scene)).items()
    assert await scene.forge.watcher.failures(scene.repo, await scene.forge.clock() + 2) == []


async def test_what_nobody_wants_costs_no_request(scene):
    hint, answers = PollHint(place=scene.issue().place, acts=ACTS), []
    scene.watch(answers.append)
    unrelated = ["issue.opened", "pull_request.labelled"]
    assert await scene.forge.watcher.follow(scene.repo, hint, unrelated) == []
    assert answers == []


async def test_unassigned_review_requested_ready_and_pushed(site, scene):
    alice, bob, bot = scene.alice, scene.bob, scene.bot
    scene.fill()
    site.commit(scene.project, "a.txt", "a\n", new_branch="topic")
    await hook(scene)
    pull = handing_over.open_draft(site, bob, scene.project, "topic")
    site.assign(alice, pull, bot)
    handing_over.unassign(site, bob, pull, bot)
    handing_over.request_review(site, alice, pull, bot)
    handing_over.mark_ready(site, bob, pull)
    site.commit(scene.project, "b.txt", "b\n", branch="topic")
    expected = [
        ("pull_request.opened", pull.number, bob.login, None),
        ("pull_request.assigned", pull.number, alice.login, bot.login),
        ("pull_request.unassigned", pull.number, bob.login, bot.login),
        ("pull_request.review_requested", pull.number, alice.login, bot.login),
        ("pull_request.ready", pull.number, bob.login, None),
        ("pull_request.pushed", pull.number, alice.login, None),
    ]
    heard = await by_webhook(scene, len(expected))
    assert sorted(told(heard).values()) == sorted(expected)
    assert told(await by_polling(scene)) == told(heard)


@pytest.mark.parametrize("change", ["edit", "retitle"])
async def test_an_assignment_has_its_wording_by_webhook_and_else_an_edit_shows(site, scene, change):
    issue = scene.issue("Then")
    await hook(scene)
    site.assign(scene.alice, issue, scene.bot)
    [polled] = [e for e in (await by_polling(scene)).values() if e.type == "issue.assigned"]
    assert polled.wording is None
    assert not await scene.forge.watcher.may_be_edited(issue.place, polled.at)
    while await scene.forge.clock() < polled.at + 3:
        await scene.tick()
    getattr(site, change)(scene.alice, issue, "Now")
    assert await scene.forge.watcher.may_be_edited(issue.place, polled.at)
    # The hook may be just in time for the opening too.
    heard = await by_webhook(scene, 1)
    heard = heard if polled.key in heard else await by_webhook(scene, 2)
    assert heard[polled.key].wording == Wording("A task", "Then")
