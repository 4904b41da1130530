"""Which events become `/review`, with a gateway in this process and a fake forge."""

import time
from contextlib import AsyncExitStack

import msgspec
import pytest
from sqlmodel import col, select, update

from forgebot.config.rule_checks import FORGE_TYPES
from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules.matching import takes_from_forge
from forgebot.features.triggers import starting
from forgebot.features.triggers.plugin import Triggers
from forgebot.forges.model import Cursor
from forgebot.forges.watcher import PollHint
from forgebot.gateway import Gateway
from forgebot.intake import repo_events
from forgebot.intake.admit import admit
from forgebot.model.inputs import Input
from forgebot.runs import inbox
from forgebot.store.tables import InboxRow, MessageRow, ThreadRow
from forgebot.store.trigger_tables import TriggerRow
from tests.forges.scene import People, Scene
from tests.support import handing_over
from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite


class Team:
    """Alice is allowed and Bob is not. Nothing runs by itself: `asked` polls and waits."""

    def __init__(self, scene, gateway):
        self.scene, self.site, self.gateway = scene, scene.site, gateway

    def pull(self, author, branch, opener=None):
        self.site.commit(self.scene.project, "a.txt", branch, new_branch=branch)
        if opener:
            return opener(self.site, author, self.scene.project, branch)
        return self.site.open_pull(author, self.scene.project, branch)

    async def poll(self):
        """From the start each time, so that every event comes again."""
        gateway, repo, floor = self.gateway, self.scene.repo, self.scene.cursor.floor
        before = Cursor(floor=floor, since=floor)
        texts, after = await gateway.forges["home"].poll(repo, before)
        for found in await repo_events.in_poll(gateway, "home", repo, texts, before, after):
            is_hint = isinstance(found, PollHint)
            for event in await repo_events.follow(gateway, "home", found) if is_hint else [found]:
                await admit(gateway, "home", event, polled=True)

    async def asked(self):
        """The messages that have come of it since the last call."""
        await self.poll()
        db, waits = self.gateway.db, col(TriggerRow.due_at).is_not(None)
        in_turn = select(TriggerRow.key).where(waits).order_by(col(TriggerRow.due_at))
        keys = await db.read(lambda db: db.exec(in_turn).all())
        await db.write(lambda tx: tx.exec(update(TriggerRow).where(waits).values(due_at=0)))
        for key in keys:
            await starting.start(self.gateway, key)

        def take(tx):
            rows = tx.exec(select(InboxRow)).all()
            for row in rows:
                tx.delete(row)
            return [msgspec.json.decode(row.input, type=Input) for row in rows]

        return await db.write(take)


@pytest.fixture(params=[GitHubSite, GitLabSite])
async def team(request, tmp_path):
    async with AsyncExitStack() as stack:
        site = stack.enter_context(request.param())
        scene = await stack.enter_async_context(Scene.on(site, People.on(site)))
        scene.fill()

        async def with_settings(**runs):
            lists = {"allowed_users": [scene.alice.login], "allowed_repos": ["*"]}
            forges = {"home": site.config(scene.bot, **lists)}
            table = {"server": {"data_dir": str(tmp_path)}, "forges": forges, "runs": runs}
            gateway = Gateway(Settings.model_validate(table))
            stack.push_async_callback(gateway.close)
            gateway.plugins = [Triggers(gateway)]
            await gateway.open()
            return Team(scene, gateway)

        yield with_settings


async def test_by_default_only_an_allowed_users_request_of_the_bot_is_a_review(team):
    team = await team()
    site, (alice, bob, bot) = team.site, (team.scene.alice, team.scene.bob, team.scene.bot)
    own, strangers = team.pull(alice, "own"), team.pull(bob, "strangers")
    site.commit(team.scene.project, "b.txt", "b", branch="own")
    handing_over.request_review(site, bob, own, bot)
    handing_over.request_review(site, alice, own, bob)
    handing_over.request_review(site, alice, strangers, bot)
    [message] = await team.asked()
    assert (message.directive, message.author) == ("review", alice.account)
    assert (message.place, message.head.branch) == (strangers.place, "strangers")
    assert [(each.account, each.place) for each in message.bases] == [
        (alice.account, strangers.place)
    ]
    assert await team.asked() == []


async def test_opened_and_pushed_are_for_allowed_authors_and_no_drafts(team):
    team = await team(review_on=["requested", "opened", "pushed"])
    site, scene = team.site, team.scene
    opened, asked = team.pull(scene.alice, "opened"), team.pull(scene.alice, "asked")
    handing_over.request_review(site, scene.alice, asked, scene.bot)
    draft = team.pull(scene.alice, "draft", handing_over.open_draft)
    team.pull(scene.bob, "strangers")
    assert sorted(each.place.number for each in await team.asked()) == [opened.number, asked.number]

    for branch in ("draft", "strangers", "opened", "opened", "opened"):
        site.advance(1)
        last = site.commit(scene.project, "b.txt", str(site.now()), branch=branch)
        await team.poll()
    assert [(each.place, each.head.commit) for each in await team.asked()] == [(opened.place, last)]

    await scene.forge.code.write(scene.project.id, "opened", "c.txt", "c", "Own", start="main")
    handing_over.mark_ready(site, scene.alice, draft)
    assert [each.place for each in await team.asked()] == [draft.place]


async def test_an_assignment_is_a_task_unless_that_is_switched_off(team):
    on = await team()
    site, scene = on.site, on.scene
    issue, closed = site.open_issue(scene.bob, scene.project, "Broken"), scene.issue()
    site.assign(scene.alice, issue, scene.bot)
    site.set_open(scene.alice, closed, False)
    site.assign(scene.alice, closed, scene.bot)
    [message] = await on.asked()
    assert (message.directive, message.place) == (None, issue.place)
    assert message.bases[0].assignee == scene.bot.login
    handing_over.unassign(site, scene.alice, issue, scene.bot)
    assert [each.directive for each in await on.asked()] == ["stop"]

    on.gateway.settings = on.gateway.settings.model_copy(
        update={"runs": on.gateway.settings.runs.model_copy(update={"on_assignment": False})}
    )
    site.assign(scene.alice, issue, scene.bot)
    assert await on.asked() == []


async def test_a_stop_drops_an_assignment_that_waits_but_not_a_later_one(team):
    team = await team()
    site, scene, [plugin] = team.site, team.scene, team.gateway.plugins
    issue = scene.issue()

    def stop(tx):
        return plugin.stop(tx, tx.exec(select(ThreadRow)).one(), "alice")

    def type_stop(tx):
        alias = inbox.open_thread(tx, "home", scene.repo, subject)
        inbox.add_local_message(tx, alias.thread_id, "alice", "operator", directive="stop")

    subject = await scene.forge.subject(issue.place)
    await team.gateway.db.write(type_stop)
    site.assign(scene.alice, issue, scene.bot)
    await team.poll()
    assert not await team.gateway.db.write(stop)
    await team.gateway.db.write(lambda tx: tx.exec(update(MessageRow).values(at=time.time())))
    assert await team.gateway.db.write(stop)
    assert [each.directive for each in await team.asked()] == ["stop"]


def test_a_rule_gets_the_later_types_only_by_name():
    def taken(*types):
        rule = Rule(name="r", prompt="Look.", when={"source": "home", "types": list(types)})
        return {kind for kind in FORGE_TYPES if takes_from_forge(rule, kind)}

    assert taken("pull_request.pushed", "issue.*assigned") == {
        "pull_request.pushed",
        "issue.assigned",
    }
    assert len(taken()) == 9
