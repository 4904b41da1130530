"""Stored webhooks are read in order within a thread, and side by side otherwise."""

import asyncio
import json
from datetime import datetime

import httpx
import msgspec
import pytest
from sqlmodel import col, select

from forgebot.config.settings import Settings
from forgebot.engine import turns
from forgebot.engine.jobs import JobKind
from forgebot.forges import stalls
from forgebot.forges.model import Remark, Webhook
from forgebot.gateway import Gateway
from forgebot.intake import backlog, early_stops, inbound, last_stop
from forgebot.model.inputs import Message
from forgebot.reports import health
from forgebot.runs import stall_notices
from forgebot.store.tables import IgnoredRow, InboundEventRow, InboxRow, MessageRow, ThreadRow
from tests.support.waiting import PATIENCE, eventually

ALICE, STRANGER, BOT = ({"id": n, "login": name} for n, name in enumerate(["alice", "x", "bot"], 1))
TIMES = {"created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z"}


async def comes_true(condition):
    async with asyncio.timeout(PATIENCE):
        while not await condition():
            await asyncio.sleep(0.02)


def repository(number):
    return {"id": number, "full_name": f"alice/r{number}", "owner": ALICE, "html_url": ""}


class Scene:
    """A gateway that only reads webhooks, and a Gitea in which repositories can hang or fail."""

    def __init__(self, gateway):
        self.gateway, self.calls, self.comments = gateway, [], []
        self.hanging, self.failing, self.healed = set(), set(), asyncio.Event()
        self.waiting = 0
        gateway.forges["home"].client.http._transport = httpx.MockTransport(self.answer)

    async def answer(self, request):
        self.calls.append(path := request.url.path.removeprefix("/api/v1"))
        match path.split("/")[1:]:
            case ["repositories", number] if int(number) in self.failing:
                return httpx.Response(503, headers={"Retry-After": "0"})
            case ["repositories", number]:
                if int(number) in self.hanging:
                    self.waiting += 1
                    await self.healed.wait()
                return httpx.Response(200, json=repository(int(number)))
            case ["repos", _, _, "issues", _, "comments"]:
                return httpx.Response(200, json=self.comments)
            case ["repos", _, _, "pulls", number]:
                side = {"ref": "b", "sha": "a" * 40, "repo_id": 1}
                return httpx.Response(
                    200, json=self.topic(int(number)) | {"base": side, "head": side}
                )
        return httpx.Response(200, json=BOT | {"email": "bot@noreply.example"})

    def topic(self, number):
        return {
            "id": number,
            "number": number,
            "title": "",
            "state": "open",
            "user": ALICE,
            **TIMES,
        }

    async def say(self, text, repo=1, number=1, user=ALICE, pull=True, lost=False):
        count = len(self.comments) + 1
        comment = {"id": count, "body": text, "user": user, "html_url": f"c{count}", **TIMES}
        self.comments.append(comment)
        issue = self.topic(number) | {"pull_request": {} if pull else None}
        payload = {"action": "created", "repository": repository(repo), "issue": issue}
        webhook = Webhook("issue_comment", json.dumps(payload | {"comment": comment}).encode())
        if not lost:
            await self.gateway.recorder.store("home", webhook)
        return webhook

    async def column(self, query):
        return await self.gateway.db.read(lambda db: list(db.exec(query)))

    async def messages(self):
        return await self.column(select(MessageRow.text).order_by(col(MessageRow.at)))

    async def hears(self, text):
        async def has_it():
            return text in await self.messages()

        await comes_true(has_it)

    async def rests(self):
        async def is_empty():
            return not await self.column(select(InboundEventRow.id))

        await comes_true(is_empty)


@pytest.fixture
async def scene(tmp_path, database_url):
    forge = {"kind": "gitea", "url": "http://127.0.0.1:1", "token": "secret-token"}
    forge |= {"allowed_users": ["alice"], "allowed_repos": ["alice/*"]}
    server = {"data_dir": tmp_path, **({"database_url": database_url} if database_url else {})}
    gateway = Gateway(Settings.model_validate({"server": server, "forges": {"home": forge}}))
    scene = Scene(gateway)
    await gateway.open()
    await gateway.gates["home"].bot()
    scene.calls.clear()
    reading = JobKind("deliveries", lambda name: inbound.interpret(gateway, name))
    gateway.engine.start([reading, JobKind("thread", None)])
    yield scene
    await gateway.close()


@pytest.mark.both_databases
async def test_a_hanging_repository_keeps_its_order_and_holds_up_no_other(scene, monkeypatch):
    monkeypatch.setattr(stalls, "SLOW_SECONDS", 0)
    scene.hanging = set(range(2, 12))
    for repo in scene.hanging:
        for number in range(1, 7):
            await scene.say(f"@bot first {repo} {number}", repo, number)
    await scene.say("@bot second", 2, 1)
    await scene.say("@bot healthy")
    await scene.hears("@bot healthy")
    await eventually(lambda: scene.waiting >= 10 * inbound.THREADS_OF_A_REPO)
    assert scene.waiting == 10 * inbound.THREADS_OF_A_REPO

    async def problems():
        await publisher.publish("")
        return await scene.gateway.db.read(lambda db: health.overall(db, scene.gateway)["problems"])

    publisher = stall_notices.Publisher(scene.gateway)
    slow = [each for each in await problems() if "/repositories/" in each["text"]]
    assert len({each["subject"] for each in slow}) == 10

    scene.healed.set()
    await scene.rests()
    texts = await scene.messages()
    assert len(texts) == 62
    assert texts.index("@bot first 2 1") < texts.index("@bot second")
    assert await problems() == []


async def test_a_text_that_the_forge_fails_on_keeps_its_place_in_its_thread(scene):
    scene.failing = {1}
    await scene.say("@bot first")

    async def has_failed():
        return any(await scene.column(select(InboundEventRow.error)))

    await comes_true(has_failed)
    # A gateway that starts now, or takes over from this one, finds it first too.
    forge = scene.gateway.forges["home"]
    assert len(await scene.gateway.db.read(lambda db: backlog.after(db, forge, 0))) == 1
    scene.failing = set()
    await scene.say("@bot second")
    await scene.rests()
    assert await scene.messages() == ["@bot first", "@bot second"]


async def test_what_cannot_matter_costs_no_request(scene):
    await scene.say("@bot go", number=9, pull=False)
    await scene.say("Nice work", user=STRANGER)
    await scene.say("Nice work, @alice", user=STRANGER, number=9)
    await scene.say("@bot do my bidding", user=STRANGER)
    await scene.say("Thank you, @x")
    await scene.say("@bot is my name", user=BOT)
    await scene.rests()
    assert scene.calls == []
    assert await scene.messages() == ["@bot go"]
    ignored = await scene.column(select(IgnoredRow.key, IgnoredRow.reason).order_by(IgnoredRow.key))
    assert ignored == [
        ("home/comment:4", "the user is not in allowed_users"),
        ("home/comment:5", ""),
    ]

    gate = scene.gateway.gates["home"]
    settings = scene.gateway.forges["home"].settings
    await gate.change_lists(settings.model_copy(update={"allowed_teams": ["org/team"]}))
    for pull in (True, False):
        await scene.say("Nice work", user=STRANGER, number=2 + pull, pull=pull)
    await scene.rests()
    assert scene.calls == []


async def test_a_stop_goes_ahead_and_holds_for_what_it_passed(scene, monkeypatch):
    monkeypatch.setattr(early_stops, "PATIENCE_SECONDS", 0)
    await scene.say("@bot go")
    await scene.rests()
    scene.hanging = {1}
    await scene.say("@bot more")
    await scene.say("@bot /stop", user=STRANGER)
    await scene.say("Never write `@bot /stop`")
    stop = await scene.say("@bot /stop")
    await scene.hears("/stop")
    scene.healed.set()
    await scene.rests()
    texts = await scene.messages()
    assert texts[:4] == ["@bot go", "/stop", "@bot more", "/stop"]
    assert texts[-1] == "@bot /stop"

    # A second copy, as from a poll, must not end the work that was asked for since.
    glance = scene.gateway.forges["home"].glance(stop)
    await early_stops.obey(scene.gateway, "home", glance)
    stranger = await scene.say("@bot /stop", user=STRANGER)
    await early_stops.obey(scene.gateway, "home", scene.gateway.forges["home"].glance(stranger))
    assert await scene.messages() == texts


async def test_a_stop_holds_for_an_earlier_mention_that_is_read_after_it(scene):
    late = await scene.say("@bot first", pull=False, lost=True)
    await scene.say("@bot /stop", pull=False)
    await scene.say("@bot second", pull=False)
    await scene.gateway.recorder.store("home", late)
    await scene.rests()
    stored = await scene.column(select(InboxRow.input))
    messages = [msgspec.json.decode(each, type=Message) for each in stored]
    assert {m.url: m.overtaken for m in messages} == {"c1": True, "c2": False, "c3": False}


async def test_a_stop_in_a_review_goes_ahead_once(scene, monkeypatch):
    monkeypatch.setattr(early_stops, "PATIENCE_SECONDS", 0)
    await scene.say("@bot go")
    await scene.rests()
    scene.hanging = {1}
    side = {"ref": "b", "sha": "a" * 40, "repo_id": 1}
    pull = scene.topic(1) | {"base": side, "head": side, "html_url": "pull"}
    payload = {"action": "reviewed", "repository": repository(1), "pull_request": pull}
    payload |= {"sender": ALICE, "review": {"content": "@bot /stop"}}
    review = Webhook("pull_request_review_comment", json.dumps(payload).encode())
    await scene.gateway.recorder.store("home", review)
    await scene.hears("/stop")

    # As when a poll has read it before its webhook comes.
    [thread_id] = await scene.column(select(ThreadRow.id))
    glance = scene.gateway.forges["home"].glance(review)
    given = {"kind": "review", "id": "1", "author": glance.said.author, "text": "", "url": ""}
    read = Remark(**given, created_at=datetime.fromisoformat(TIMES["updated_at"]).timestamp())
    await scene.gateway.db.write(lambda tx: last_stop.record(tx, thread_id, read))
    assert await early_stops.obey(scene.gateway, "home", glance)
    assert await scene.messages() == ["@bot go", "/stop"]


async def test_work_that_hangs_gives_its_turn_to_other_keys_but_not_to_its_own(monkeypatch):
    monkeypatch.setattr(turns, "PATIENCE_SECONDS", 0.01)
    room, began = turns.Turns(each=2, in_all=1), []

    async def hang(key):
        async with room.take(key):
            began.append(key)
            await asyncio.Event().wait()

    tasks = [asyncio.create_task(hang(key)) for key in "aaaabc"]
    await eventually(lambda: len(began) >= 4)
    assert sorted(began) == [*"aabc"]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
