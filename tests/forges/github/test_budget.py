"""What watching costs of GitHub's limits: a quota for each hour, and 900 reads a minute."""

import asyncio
import copy
import time
from collections import Counter
from email.utils import formatdate
from functools import cache

import httpx
import msgspec
import pytest
from sqlmodel import select, update

from forgebot.config.settings import Settings
from forgebot.features.conflicts.looking import Looker
from forgebot.features.conflicts.plugin import Conflicts
from forgebot.forges.github import answers, watcher
from forgebot.forges.model import Cursor
from forgebot.forges.watcher import ACTS
from forgebot.gateway import Gateway, GatewayPlugin
from forgebot.intake.polling import Poller
from forgebot.runs import inbox
from forgebot.store.tables import InboundEventRow, RepoRow
from tests.support.fake_forge.web import Request
from tests.support.fake_github import openapi

REPOS, BUSY, BOTS_OWN = 200, 20, 10
QUOTA, APP_QUOTA = 5000, 12_500
"""An installation gets 50 more for each repository, up to the second figure."""
ROUNDS = 5
"""The polls in which each of 200 repositories has had its turn."""


class WantsEverything(GatewayPlugin):
    async def event_types(self, forge, repo):
        acts = ("opened", *ACTS)
        return ["check.failed", *(f"{k}.{act}" for k in ("issue", "pull_request") for act in acts)]


def populate(site, alice, bot):
    """Make the repositories. A few have three fresh pull requests, of which one is the bot's."""
    first = site.create_repo(alice, *([bot] if bot.token else []), private=True)
    heads = [site.commit(first, "a", str(n), new_branch=f"topic-{n}") for n in range(3)]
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
    monkeypatch.setattr(site, "named_repo", cache(site.named_repo))
    monkeypatch.setattr(site, "_by_name", cache(site._by_name))
    monkeypatch.setattr(openapi, "operation", lambda *_: {})
    monkeypatch.setattr(openapi, "check_request", lambda *_: None)
    monkeypatch.setattr(openapi, "checked_reply", lambda _, reply: reply.body)


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize("is_app", [True, False], ids=["app", "token"])
async def test_200_idle_repositories_take_under_half_of_the_quota(
    site, tmp_path, monkeypatch, is_app
):
    alice = site.create_user("alice")
    if is_app:
        bot, credential = site.create_app(alice)
    else:
        # A fine-grained token is the dearer kind: it is refused check runs, and that is charged.
        bot, credential = site.create_bot(), {"token": f"github_pat_{site.new_id()}"}
        site.user_of(bot).token = credential["token"]
    projects, own = populate(site, alice, bot)
    site.advance(600)
    table = site.config(bot, **credential, allowed_users=[alice.login], allowed_repos=["*"])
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
        await poller.cycle()
        # As after a restart. A first start would leave these pull requests alone, as older than it.
        cursor = msgspec.json.encode(Cursor(floor=0, since=site.now()))
        await gateway.db.write(lambda tx: tx.exec(update(RepoRow).values(cursor=cursor)))
        first = await minute(looks=not is_app)
        if is_app:
            site.advance(3600)  # A new token makes every ETag useless.
        renewed, checked = [], set()
        with monkeypatch.context() as patched:
            if not is_app:
                # As much is charged in one round as in five, and the test is shorter.
                patched.setattr(watcher, "CHECKED_PER_ROUND", REPOS)
            for number in range(ROUNDS if is_app else 1):
                renewed.append(await minute(looks=is_app and number == 0))
                checked |= {each.path for each in site.requests if each.path.endswith("/status")}
        idle = await minute(looks=is_app)
        unread = await gateway.db.read(lambda db: db.exec(select(InboundEventRow.id)).all())
    finally:
        await gateway.close()

    assert {path.split("/")[4] for path in checked} == {project.id for project in projects}
    assert len(checked) == REPOS + 3 * BUSY
    assert not unread, "following a hint would take requests that are not counted here"
    assert len(site.app_tokens) == (2 if is_app else 0)
    anew = sum(charged(each) - charged(idle) for each in (renewed if is_app else [first, *renewed]))
    # An App's token serves 50 minutes, so one hour in five has two new ones.
    usual, worst = (60 * charged(idle) + anew * n for n in ((1.2, 2) if is_app else (0, 1)))
    busiest = max(statuses.total() for statuses in (first, idle, *(renewed if is_app else ())))
    print(f"{usual:.0f} an hour, {worst} in the worst; {busiest} in the busiest minute")
    assert usual < QUOTA / 2
    assert worst < (APP_QUOTA if is_app else QUOTA) / 2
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
