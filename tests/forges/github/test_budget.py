"""What watching costs of GitHub's limits: 5,000 requests an hour, and 900 reads a minute."""

import asyncio
import copy
import time
from collections import Counter
from email.utils import formatdate
from functools import cache

import httpx
import pytest

from forgebot.config.settings import Settings
from forgebot.features.conflicts.looking import Looker
from forgebot.features.conflicts.plugin import Conflicts
from forgebot.forges.github import answers
from forgebot.gateway import Gateway, GatewayPlugin
from forgebot.intake.polling import Poller
from forgebot.runs import inbox
from tests.support.fake_forge.web import Request
from tests.support.fake_github import openapi

REPOS, BUSY, BOTS_OWN = 200, 20, 10
ROUNDS = 5
"""The polls in which each of 200 repositories has had its turn."""


class WantsEverything(GatewayPlugin):
    async def event_types(self, forge, repo):
        acts = ("opened", "labelled", "assigned", "closed", "review_requested", "pushed")
        return ["check.failed", *(f"{k}.{act}" for k in ("issue", "pull_request") for act in acts)]


def populate(site, alice, bot):
    """Make the repositories. A few have three fresh pull requests, of which one is the bot's."""
    first = site.create_repo(alice, private=True)
    heads = [site.commit(first, "a", "a", new_branch=f"topic-{n}") for n in range(3)]
    # All share one git folder, since making 200 would be most of this test's time.
    model, projects, own = site.repo_of(first), [first], []
    model.git.branches, model.git.copy = cache(model.git.branches), lambda *_: None
    for number in range(1, REPOS):
        repo = copy.copy(model)
        repo.id, repo.short_name, repo.threads, repo.checks = site.new_id(), f"r{number}", [], []
        site.repos[repo.id] = repo
        projects.append(type(first)(str(repo.id), repo.name, alice, "main"))
    for number, project in enumerate(projects[:BUSY]):
        for n, head in enumerate(heads):
            is_own = n == 0 and number < BOTS_OWN
            pull = site.open_pull(bot if is_own else alice, project, f"topic-{n}")
            site.review(alice, pull, "Fine.")
            site.set_check(project, head, "test", "success", log="")
            own += [pull] * is_own
    return projects, own


@pytest.fixture
def quickly(site, monkeypatch):
    """Leave out sockets and the API's description. Other tests send these requests through both."""

    async def handle(_, sent):
        parts = (sent.url.path, sent.url.query.decode(), dict(sent.headers), await sent.aread())
        reply = site.server.answer(Request(sent.method, *parts))
        headers = {"Date": formatdate(site.now(), usegmt=True)} | reply.headers
        return httpx.Response(reply.status, headers=headers, json=reply.body or [])

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", handle)
    monkeypatch.setattr(openapi, "operation", lambda *_: {})
    monkeypatch.setattr(openapi, "check_request", lambda *_: None)
    monkeypatch.setattr(openapi, "checked_reply", lambda _, reply: reply.body)


@pytest.mark.usefixtures("quickly")
async def test_200_idle_repositories_take_under_half_of_the_quota(site, tmp_path, monkeypatch):
    # An App is the dearer case: each new token makes every ETag useless.
    alice = site.create_user("alice")
    bot, app = site.create_app(alice)
    projects, own = populate(site, alice, bot)
    site.advance(600)
    table = site.config(bot, **app, allowed_users=[alice.login], allowed_repos=["*"])
    config = {"server": {"data_dir": str(tmp_path)}, "forges": {"home": table}}
    gateway = Gateway(Settings.model_validate(config))
    await gateway.open()
    gateway.plugins = [conflicts := Conflicts(gateway), WantsEverything(gateway)]
    monkeypatch.setattr(gateway.engine, "wake", lambda *_, **__: None)
    forge, poller, looker = gateway.forges["home"], Poller(gateway, "home"), Looker(gateway)

    async def watch(pull):
        repo, subject = await forge.repo(pull.project.id), await forge.subject(pull.place)

        def store(tx):
            alias = inbox.open_thread(tx, "home", repo, subject)
            alias.opened_by_bot = True
            conflicts.jobs()[0].reset(tx)

        await gateway.db.write(store)

    async def minute(*, looks=False):
        """Return how often each status was answered in one round of polls."""
        site.requests.clear()
        site.advance(60)
        await poller.cycle()
        await asyncio.gather(*(poller.poll(project.id) for project in projects))
        for pull in own:
            # What `ci_fix_rounds` reads.
            await forge.checks(pull.project.id, (await forge.subject(pull.place)).head.commit)
            if looks:
                assert await looker.look(f"home/{pull.project.id}") > time.time()
        return Counter(each.status for each in site.requests if each.path.startswith("/api/"))

    def charged(statuses):
        return statuses.total() - statuses[304]

    try:
        for pull in own:
            await watch(pull)
        await minute(looks=True)
        site.advance(3600)
        renewed, checked = [], set()
        for number in range(ROUNDS):
            renewed.append(await minute(looks=number == 0))
            checked |= {each.path.split("/")[4] for each in site.requests if "/status" in each.path}
        idle = await minute(looks=True)
    finally:
        await gateway.close()

    assert checked == {project.id for project in projects}
    assert len(site.app_tokens) == 2
    # A token serves 50 minutes.
    hourly = (sum(map(charged, renewed)) + (50 - ROUNDS) * charged(idle)) * 60 / 50
    busiest = max(statuses.total() for statuses in (*renewed, idle))
    print(f"{hourly:.0f} an hour; {busiest} in the busiest minute; {charged(idle)} in an idle one")
    assert hourly < 5000 / 2
    assert busiest < 900


async def test_an_answer_is_confirmed_for_free_and_a_change_is_seen_at_once(site, scene):
    issue = scene.issue()
    first = await scene.forge.subject(issue.place)
    assert await scene.forge.subject(issue.place) == first
    site.retitle(scene.alice, issue, "Another")
    assert (await scene.forge.subject(issue.place)).title == "Another"
    assert [request.status for request in site.requests[-3:]] == [200, 304, 200]
    site.advance(500)
    assert await scene.forge.clock() >= site.now() - 100, "the date is not a remembered one"


async def test_a_page_that_follows_an_unchanged_full_one_is_found(site, scene):
    labels = site.repo_of(scene.project).labels
    for count in (100, 101):
        labels += map(str, range(len(labels), count))
        assert len(await scene.forge.labels(scene.repo.id)) == count


@pytest.mark.parametrize("used_again", ["0", "1"])
def test_the_answer_that_was_used_longest_ago_makes_room(monkeypatch, used_again):
    monkeypatch.setattr(answers, "KEPT_BYTES", 1200)
    kept, request = answers.Answers(), httpx.Request("GET", "http://forge.test")
    for address in "012":
        kept.keep(address, httpx.Response(200, json={}, headers={"etag": "x"}, request=request))
        kept.recall(used_again)
    assert [address for address in "012" if kept.recall(address)] == [used_again, "2"]
