"""The watch in one process, with real git, on the fakes of GitHub and GitLab. No agent runs."""

import time
from types import SimpleNamespace

import msgspec
import pytest
from sqlmodel import select

from forgebot.config.settings import Settings
from forgebot.features.conflicts import decide, trial
from forgebot.features.conflicts.looking import Looker
from forgebot.features.conflicts.plugin import Conflicts
from forgebot.features.conflicts.tables import WatchRow
from forgebot.forges.model import StateChanged
from forgebot.gateway import Gateway
from forgebot.intake.admit import admit
from forgebot.model.facts import PluginStatus
from forgebot.model.state import Request, ThreadState
from forgebot.plugin import Plugin
from forgebot.runs import inbox
from forgebot.store.tables import InboxRow, MessageRow, PostRow, SessionRow, ThreadRow
from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite

AUTHOR = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Rig:
    def __init__(self, site, folder):
        self.site, self.now = site, time.time()
        self.alice, self.bot = site.create_user("alice"), site.create_bot()
        self.project = site.create_repo(self.alice, self.bot, private=True)
        self.git, self.name = site.repo_of(self.project).git, f"home/{self.project.id}"
        allowed = {"allowed_users": [self.alice.login], "allowed_repos": [self.project.name]}
        self.config = {
            "server": {"data_dir": str(folder)},
            "forges": {"home": site.config(self.bot, **allowed)},
            "hosts": {"local": {"socket": str(folder / "none.sock"), "capacity": 2}},
        }

    async def start(self, **runs):
        self.gateway = Gateway(Settings.model_validate(self.config | {"runs": runs}))
        self.db, self.forge = self.gateway.db, self.gateway.forges["home"]
        await self.gateway.open()
        self.gateway.plugins = [plugin := Conflicts(self.gateway)]
        [self.job], self.looker = plugin.jobs(), Looker(self.gateway, lambda: self.now)
        self.repo = await self.forge.repo(self.project.id)

    async def pull(self, path, *, is_ours=True, fork=None):
        """Leave only the rows that release 0.2.0 did, and start as a gateway does."""
        self.site.commit(fork or self.project, path, "ours\n", new_branch=f"add-{path}")
        topic = self.site.open_pull(self.bot, self.project, f"add-{path}", fork=fork)
        subject = await self.forge.subject(topic.place)

        def store(tx):
            alias = inbox.open_thread(tx, "home", self.repo, subject)
            alias.opened_by_bot = is_ours
            self.job.reset(tx)
            return alias.thread_id

        return SimpleNamespace(topic=topic, thread=await self.db.write(store))

    async def look(self):
        """Return the requests that a look makes: to the API, and to git."""
        before = len(self.site.requests)
        self.due_at = await self.looker.look(self.name)
        paths = [request.path for request in self.site.requests[before:]]
        to_git = sum(".git/" in path for path in paths)
        return len(paths) - to_git, to_git

    async def settle(self):
        await self.look()
        self.now += decide.SETTLE_SECONDS
        return await self.look()

    async def rows(self, table, **where):
        return await self.db.read(lambda db: db.exec(select(table).filter_by(**where)).all())

    async def told(self, pull):
        posts = await self.rows(PostRow, thread_id=pull.thread)
        return [post.text for post in sorted(posts, key=lambda post: post.id)]

    async def set_state(self, pull, **fields):
        state = {"state": msgspec.json.encode(ThreadState(**fields))}
        await self.db.write(lambda tx: tx.get(ThreadRow, pull.thread).sqlmodel_update(state))

    async def end_round(self):
        def end(tx):
            tx.exec(select(MessageRow).filter_by(state="new")).one().state = "done"
            tx.delete(tx.exec(select(InboxRow)).one())

        await self.db.write(end)

    async def hear_of(self, pull):
        subject = await self.forge.subject(pull.topic.place)
        await admit(
            self.gateway, "home", StateChanged(repo=self.repo, subject=subject), polled=True
        )

    def merge_base_into(self, branch, tree_of):
        merge = ("commit-tree", "-m", "Merge", "-p", branch, "-p", "main", f"{tree_of}^{{tree}}")
        self.git.run(
            "update-ref", f"refs/heads/{branch}", self.git.run(*merge, **AUTHOR).decode().strip()
        )
        self.site.follow_branches(self.site.repo_of(self.project), self.site.user_of(self.alice))


@pytest.fixture
async def rig(request, tmp_path):
    with getattr(request, "param", GitLabSite)() as site:
        made = Rig(site, tmp_path)
        yield made
        await made.gateway.close()


@pytest.mark.parametrize(
    "rig", [GitLabSite, pytest.param(GitHubSite, marks=pytest.mark.slow)], indirect=True
)
async def test_the_cost_does_not_grow_with_the_pull_requests(rig):
    await rig.start()
    await rig.pull("theirs", is_ours=False)
    assert (await rig.look(), rig.due_at) == ((0, 0), None)
    pulls, quiet, moved = [], set(), set()
    for paths in ("a", "bcd"):
        pulls += [await rig.pull(path) for path in paths]
        await rig.look()
        quiet.add(await rig.look())
        rig.site.commit(rig.project, f"unrelated-{paths}", "x")
        moved.add((await rig.settle())[0])
    assert (quiet, moved) == ({(0, 2)}, {2})

    rig.site.commit(rig.project, "a", "theirs\n")
    await rig.look()
    assert await rig.rows(PostRow) == []
    await rig.settle()
    [notice] = await rig.rows(PostRow)
    assert notice.thread_id == pulls[0].thread
    assert "- `a`" in notice.text
    assert await rig.look() == (0, 2)
    for pull in pulls:
        rig.site.set_open(rig.alice, pull.topic, False)
        await rig.hear_of(pull)
    await rig.look()
    assert (await rig.look(), rig.due_at) == ((0, 0), None)

    rig.site.set_open(rig.alice, pulls[1].topic, True)
    await rig.hear_of(pulls[1])
    assert [row.thread_id for row in await rig.rows(WatchRow)] == [pulls[1].thread]


async def test_a_thread_that_is_busy_stopped_delivering_closed_or_a_forks_is_left_alone(rig):
    await rig.start(conflict_rounds=1)
    busy, stopped, delivering, closed = [await rig.pull(path) for path in "abcd"]
    await rig.pull("e", fork=rig.site.fork(rig.bot, rig.project))
    await rig.look()

    class Delivery(Plugin):
        def thread_status(self, db, thread):
            return PluginStatus(words="", minds_pulls=thread.id == delivering.thread)

    rig.gateway.plugins.append(Delivery())
    author = (await rig.forge.me()).account
    waiting = Request(id="m", texts=(), author=author, place=busy.topic.place)
    await rig.set_state(busy, requests=[waiting])
    await rig.set_state(stopped, muted=True)
    rig.site.set_open(rig.alice, closed.topic, False)  # The gateway does not hear of it.
    for path in "abcde":
        rig.site.commit(rig.project, path, "theirs\n")
    await rig.settle()
    assert await rig.rows(PostRow) == await rig.rows(MessageRow) == []
    assert await rig.look() == (0, 0)

    await rig.set_state(busy)
    await rig.settle()
    assert [row.thread_id for row in await rig.rows(MessageRow)] == [busy.thread]


async def test_rounds_take_turns_leave_a_slot_and_are_judged_by_git(rig):
    await rig.start(conflict_rounds=1)
    first, second = await rig.pull("a"), await rig.pull("é")
    rig.site.commit(rig.project, "a", "theirs\n")
    rig.site.commit(rig.project, "é", "theirs\n")
    await rig.db.write(
        lambda tx: tx.add(SessionRow(id="s", run_id="r", thread_id="t", host="local", slot=0))
    )
    await rig.look()
    assert (len(await rig.rows(PostRow)), await rig.rows(MessageRow)) == (2, [])
    assert await rig.look() == (0, 2)
    await rig.db.write(lambda tx: tx.delete(tx.get(SessionRow, "s")))
    await rig.settle()
    assert [row.thread_id for row in await rig.rows(MessageRow)] == [first.thread]

    rig.merge_base_into("add-a", "main")
    rig.site.commit(rig.project, "a", "<<<<<<< HEAD\nours\n=======\n>>>>>>> main\n", branch="add-a")
    await rig.end_round()
    await rig.look()
    notice, last = await rig.told(first)
    assert "its markers were committed" in notice
    assert "still there after 1 round" in last
    assert [row.thread_id for row in await rig.rows(MessageRow, state="new")] == [second.thread]


async def test_a_deleted_or_rewritten_base_gets_its_reason_and_no_round(rig):
    await rig.start(conflict_rounds=1)
    root = rig.git.branches()["main"]
    older = await rig.pull("a")
    leak = rig.site.commit(rig.project, "leak", "x")
    newer = await rig.pull("b")
    await rig.look()
    rig.git.run("update-ref", "refs/heads/main", root)
    await rig.settle()
    rig.site.commit(rig.project, "more", "x")
    await rig.settle()
    [rewritten] = await rig.told(newer)
    assert "`main` was rewritten" in rewritten
    assert await rig.told(older) == []

    rig.git.run("update-ref", "-d", "refs/heads/main")
    await rig.settle()
    [deleted] = await rig.told(older)
    assert "`main`, was deleted" in deleted
    rig.git.run("update-ref", "refs/heads/main", leak)
    await rig.settle()
    [restored] = await rig.told(older)
    assert restored.startswith("**Resolved.**")
    assert await rig.rows(MessageRow) == []


async def test_a_forge_may_move_or_close_the_pull_requests_of_a_deleted_base(rig):
    await rig.start()
    moved, closed = await rig.pull("a"), await rig.pull("b")
    await rig.look()
    rig.site.commit(rig.project, "more", "x", new_branch="next")
    rig.git.run("update-ref", "-d", "refs/heads/main")
    rig.site.thread_of(moved.topic).base = "next"
    rig.site.set_open(rig.alice, closed.topic, False)
    await rig.settle()
    await rig.settle()
    [reason] = await rig.told(closed)
    assert "is closed, and its base, `main`, was deleted" in reason
    [row] = await rig.rows(WatchRow)
    assert (row.watch().base, row.watch().finding.verdict) == ("next", "clean")
    assert await rig.told(moved) == []


async def test_a_conflict_that_was_resolved_and_came_back_between_looks_is_told_anew(rig):
    await rig.start()
    pull = await rig.pull("a")
    for text in ("theirs\n", "theirs again\n"):
        rig.site.commit(rig.project, "a", text)
        await rig.settle()
    assert len(await rig.told(pull)) == 1
    rig.merge_base_into("add-a", "add-a")
    rig.site.commit(rig.project, "a", "and again\n")
    await rig.settle()
    old, new = await rig.told(pull)
    assert (old.startswith("**Outdated.**"), "conflicts with `main`" in new) == (True, True)


async def test_an_outage_or_an_old_git_tells_the_thread_nothing(rig, monkeypatch):
    await rig.start()
    pull = await rig.pull("a")
    rig.site.commit(rig.project, "a", "theirs\n")
    with monkeypatch.context() as patch:
        patch.setattr(trial, "OLDEST_GIT", (99, 0))
        assert await rig.look() == (0, 0)
        assert rig.looker.git_too_old_since
    rig.site.fail(503, path="/info/refs")
    await rig.look()
    assert (await rig.told(pull), rig.looker.git_too_old_since) == ([], None)
    await rig.look()
    assert len(await rig.told(pull)) == 1
