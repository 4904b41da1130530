"""Drafts, edits, requests for review and no-reply addresses."""

import pytest

from forgebot.errors import ForgeError
from forgebot.features.delivery import pull_record
from forgebot.model import record_section
from tests.forges.scene import FILE
from tests.support.review_requests import requests_for_review


async def test_a_pull_request_from_draft_to_its_second_review(site, scene):
    scene.fill()
    site.commit(scene.project, FILE, "1\n2\n", new_branch="topic")
    pulls, branches = scene.forge.pulls, (scene.project.id, "topic", "main")
    opened, is_new = await pulls.open(*branches, "First", "One", draft=True)
    assert (is_new, opened.is_draft) == (True, True)
    again, is_new = await pulls.open(*branches, "Other", "Words")
    assert (again.text, again.is_draft, is_new) == ("One", True, False)
    place = opened.subject.place

    async def after(title=None, text=None, draft=None):
        await pulls.edit(await pulls.read(place), title=title, text=text, draft=draft)
        found = await pulls.read(place)
        return found.subject.title, found.text, found.is_draft

    prefix = opened.subject.title.removesuffix("First")
    assert await after(title="Second") == (f"{prefix}Second", "One", True)
    assert await after(text="Two") == (f"{prefix}Second", "Two", True)
    assert await after(draft=False) == ("Second", "Two", False)
    assert await after(draft=True) == (f"{prefix}Second", "Two", True)
    title, text, is_draft = await after("Third", "Three\n/close", False)
    assert (title, text.split(), is_draft) == ("Third", ["Three", "/close"], False)

    pull, alice, bob = site.pulls(scene.project)["topic"], scene.alice, scene.bob
    await pulls.request_review(place, bob.account)
    await pulls.request_review(place, alice.account)
    site.review(alice, pull, "Hm.", inline=[(FILE, 1, "Why?")])
    await pulls.request_review(place, alice.account)
    asked = [bob.login, alice.login, alice.login]
    assert requests_for_review(site, pull) == asked
    with pytest.raises(ForgeError):
        await pulls.request_review(place, site.create_user("stranger").account)
    assert requests_for_review(site, pull) == asked


async def test_a_deliverys_record_is_replaced_whole_and_changes_nothing_else(site, scene):
    scene.fill()
    site.commit(scene.project, FILE, "1\n2\n", new_branch="topic")
    pulls = scene.forge.pulls
    pull, _ = await pulls.open(scene.project.id, "topic", "main", "First", "Mine", draft=True)
    title, bot = pull.subject.title, pull.subject.author
    assert pull_record.new_text(pull, "Not its author's", scene.alice.account) is None
    for record in ("Old\n\n```\n/close\n```\n/ready", "New\n/merge"):
        text = pull_record.new_text(pull, record, bot)
        await pulls.edit(pull, title=None, text=text, draft=None)
        pull = await pulls.read(pull.subject.place)
        assert (pull.subject.title, pull.is_draft, pull.subject.is_open) == (title, True, True)
    assert pull.text.split() == record_section.within("Mine", "New /merge").split()


async def test_a_co_author_has_the_forges_no_reply_address(site, scene):
    alice = scene.alice
    address = {
        "gitea": f"{alice.login}@noreply.test",
        "github": f"{alice.id}+{alice.login}@users.noreply.127.0.0.1",
        "gitlab": f"{alice.id}-{alice.login}@users.noreply.127.0.0.1",
    }[site.kind]
    assert (await scene.forge.me()).co_author(alice.account) == f"{alice.login} <{address}>"
