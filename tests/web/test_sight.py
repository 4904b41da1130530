"""Walks every registered route as a signed-in person, so that no new route can be forgotten.

If this fails for a route that is `for_people`, limit what it reads with `request.sight`.
"""

import re
import time
from collections import defaultdict

import pytest
from sqlmodel import select
from starlette.routing import Route

from forgebot.app.schema import METADATA
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.features.outcomes import records
from forgebot.features.outcomes.tables import PullRow
from forgebot.features.rules.tables import EventRow
from forgebot.http import people, standing
from forgebot.runs import story
from forgebot.store.tables import IgnoredRow, PostRow, RepoRow, SessionRow, ThreadRow
from forgebot.web import stream
from forgebot_agents import wire
from tests.support.fake_forge.oauth import GitLabWithOAuth
from tests.web import stage
from tests.web.team import Team

MARK = "covert"
"""It is in the other's repository name and in all their texts. No random id has an o."""
HIS = 900_000_002
"""The other's ids are searched for, so they are too long to be part of a random login."""
ABSENT = "zzabsent"
PARAMETERS = ("name", "thread", "run", "keep", "q", "repo", "requester")
# A history entry's number is shared by all threads, like a clock.
CHANGING = re.compile(r'name="once" value="\w+"|after=\d+|"seq": ?\d+')


@pytest.fixture
async def team(serve, monkeypatch):
    """The clock stands still and nothing times out, so pages differ only by what is stored."""
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(people, "BRIEF_WAIT_SECONDS", 3600)
    monkeypatch.setattr(standing, "PATIENCE_SECONDS", 3600)
    # The server may not have noticed yet that earlier streams were closed.
    monkeypatch.setattr(stream, "MOST_OF_ONE_PERSON", stream.MOST_CLIENTS)
    with GitLabWithOAuth() as site:
        made = Team(site, serve)
        made.rules = [
            {"name": name, "when": {"cron": "0 0 29 2 *"}, "prompt": name, "repo": f"home:{repo}"}
            for name, repo in (("tidy", made.hers.name), (f"{MARK}-rule", made.his.name))
        ]
        await made.start(rules=made.rules)
        yield made


async def furnish(team, project, number, word):
    """Gives a repository one of everything, and returns the names by which they are asked for."""
    web, name = team.web, f"t{number}"
    gateway, where = web.gateway, {"forge": "home", "repo_id": project.id}
    issue = await team.work(project, f"{word}job", f"The {word} task", status="running")
    question = await gateway.db.write(lambda tx: stage.merge_question(gateway, tx, number, word))

    def move(tx):
        ref = f"home:{project.name}#{number}"
        live = {"run": f"{name}-1", "state": stage.at_work(number)[0].state}
        tx.get_one(ThreadRow, name).sqlmodel_update({**where, **live, "ref": ref, "title": word})
        said = wire.TranscriptItem("text", f"The {word} words")
        changed = wire.FileChange(path=word, state="unpushed", patch=f"+The {word} line\n")
        story.record(gateway, tx, f"{name}-1", wire.Transcribed(items=(said,)))
        story.record(gateway, tx, f"{name}-1", wire.Changed(files=(changed,)))
        tx.get_one(RepoRow, ("home", project.id)).error = f"The {word} poll failed."

    await gateway.db.write(move)
    said = {"ref": f"home:{project.name}#9", "url": "", "author": word, "reason": word}
    await web.add(
        stage.run(f"{name}-1", (word, 7, 7, 7.0), requester=word, result="failed", **where),
        [
            IgnoredRow(key=word, at=1, is_mention=True, **said, **where),
            PostRow(key=word, thread_id=name, place=b"", owed_since=1, due_at=1, error=word),
            SessionRow(
                id=f"{name}-1", run_id=f"{name}-1", thread_id=name, host="local", launched=True
            ),
        ],
    )

    def merge(tx):
        with records.changing(gateway, tx, name):
            times = dict.fromkeys(("opened_at", "ended_at"), time.time())
            tx.add(PullRow(**where, **times, number=number, thread_id=name, state="merged"))
            tx.add(PullRow(**where, number=number + 100, thread_id=name))

    await gateway.db.write(merge)
    room = await api(web, "/rooms", name=f"{word}room", repo=project.name)
    await api(web, f"/rooms/{room['id']}/messages", text=word)
    ref = f"home:{project.name}#{issue.number}"
    return [
        f"{word}job-1",
        name,
        ref,
        question,
        f"d{number}",
        room["id"],
        room["name"],
        f"{name}-1",
    ]


async def api(web, path, **body):
    headers = {"Authorization": f"Bearer {stage.ADMIN}"}
    return (await web.http.post(f"/v1{path}", json=body, headers=headers)).raise_for_status().json()


async def furnish_without_a_repository(web):
    event = EventRow(key=MARK, at=1, source=MARK, type=MARK, subject=MARK, rules=b"[]")
    thread = stage.thread(7, repo="", forge="", title=MARK, run="t7-1")
    await web.add(thread, stage.run("t7-1", (MARK, 1, 1, 1), forge="", repo_id=""), [event])
    question = await api(web, "/questions", text=f"Is it {MARK}?")
    return ["t7-1", question["id"], (await api(web, "/rooms", name=f"{MARK}lobby"))["id"]]


def routes(web):
    for route in web.app.routes:
        assert isinstance(route, Route), "teach this test to walk it"
        methods = route.methods or {"GET", "POST"}
        if not route.path.startswith(("/logout", "/readyz")):
            yield from ((method, route.path) for method in sorted(methods - {"HEAD"}))


async def fetch(browser, method, template, name="", **query):
    """Returns the status and the text, with `name` in every parameter."""
    escaped = name.replace("/", "%2F").replace("#", "%23")
    path = re.sub(r"\{.*?\}", escaped or "x", template)
    query |= dict.fromkeys(PARAMETERS, name) if name else {}
    form = {"csrf": browser.csrf, "choice": "Reject", "text": "Go", "confirmed": "yes"}
    data = None if method == "GET" else form
    async with browser.http.stream(method, path, params=query, data=data) as answer:
        is_stream = answer.headers.get("content-type", "").startswith("text/event-stream")
        text = "a stream" if is_stream else (await answer.aread()).decode()
    return answer.status_code, CHANGING.sub("", text)


def without(name, text):
    """Pages repeat what was asked for, escaped in several ways."""
    return re.sub(re.sub(r"\\?[:/#]", r"(?:[:/#]|%\\w\\w)", re.escape(name)), "", text)


async def lists(browser, web):
    """Returns every list and total that the person can get."""
    queries = [{}, {"q": MARK}, {"state": "idle"}, {"result": "failed"}]
    queries += [{"by": by} for by in ("agent", "model", "user", "repo")]
    found = {}
    for method, path in routes(web):
        for query in queries if method == "GET" and "{" not in path else ():
            answer = found[path, str(query)] = await fetch(browser, method, path, **query)
            if answer[0] != 200 and not query:
                break
    return found


async def contents(web):
    tables = [table for name, table in METADATA.tables.items() if name != "sign_ins"]
    return await web.gateway.db.read(
        lambda db: {t.name: sorted(map(repr, db.execute(t.select()))) for t in tables}
    )


async def test_no_route_shows_or_changes_anything_of_anothers(team):
    web = team.web
    own = await furnish(team, team.hers, 1, "mine")
    async with team.browser(team.alice) as alice:
        alone = await lists(alice, web)
        others = await furnish(team, team.his, HIS, MARK)
        others += await furnish_without_a_repository(web)
        assert MARK in (await web.ask("GET", "/")).text
        for key, answer in (await lists(alice, web)).items():
            assert answer == alone[key], key
            assert MARK not in answer[1] or MARK in key[1], key

        before, opened = await contents(web), defaultdict(list)
        for method, path in routes(web):
            missing = await fetch(alice, method, path, ABSENT)
            for name in others if missing[0] not in (401, 403) else others[:1]:
                status, text = await fetch(alice, method, path, name)
                assert MARK not in without(name, text), (method, path, name)
                if "/" not in name:
                    expected = missing[0], missing[1].replace(ABSENT, name)
                    assert (status, text) == expected, (method, path, name)
            for name in own if method == "GET" and missing[0] == 404 else ():
                opened[(await fetch(alice, method, path, name))[0]].append(path)
        assert await contents(web) == before
        reached = {"/runs/{run}", "/rooms/{room}", "/inbox/{id}", "/v1/deliveries/{id}", "/v1/run"}
        assert reached < set(opened[200]), "her own are shown"
        for path in ("/", "/runs", "/inbox", "/ignored", "/rooms", "/v1/state", "/v1/usage"):
            by = {"by": "user"} if path == "/v1/usage" else {}
            assert "mine" in alone[path, str(by)][1], path
        assert "tidy" in alone["/rules", "{}"][1]
        for part, text in (("transcript", "words"), ("changes", "line")):
            assert f"The mine {text}" in (await alice.get(f"/runs/t1-1/{part}")).text
            assert f"The {MARK} {text}" in (await web.ask("GET", f"/runs/t{HIS}-1/{part}")).text
        assert "mention the bot with /shell" in (await alice.get("/runs/t1-1")).text
        assert "#forges" not in alone["/ignored", "{}"][1], "she is shown no forges"
        hers, whole = (await alice.get("/v1/outcomes")).json(), await web.get("/v1/outcomes")
        assert [(each["total"]["merged"], each["unread"]) for each in (hers, whole)] == [
            (1, 1),
            (2, 2),
        ]
        assert 'id="steer"' in (await web.ask("GET", f"/runs/t{HIS}-1")).text


async def test_a_person_cannot_operate(team):
    own = await furnish(team, team.hers, 1, "mine")
    of_threads = re.compile(r"/runs/\{run\}/\w+|/inbox/\{id\}/answer")
    async with team.browser(team.alice) as alice:
        before = await contents(team.web)
        for method, path in routes(team.web):
            if method != "GET" and not of_threads.fullmatch(path):
                for name in (own[0], own[3], own[5], "tidy"):
                    assert (await fetch(alice, method, path, name))[0] >= 400, path
        assert await contents(team.web) == before
        for path in ("/metrics", "/v1/events", "/v1/grants"):
            assert (await alice.get(path)).status_code == 403

        await alice.post(f"/inbox/{own[3]}/answer", choice="Approve", confirmed="yes")
    [row] = await team.web.gateway.db.read(lambda db: db.exec(select(VerifiedDeliveryRow)).all())
    assert row.question_id is None
    assert team.alice.login.encode() in row.state


@pytest.mark.parametrize("is_hers", [True, False])
async def test_old_runs_add_no_work_for_a_person(team, is_hers):
    """Counted in steps of SQLite's virtual machine, which do not depend on the load."""

    async def steps(path):
        await alice.get(path)
        with stage.counting_steps() as counted:
            (await alice.get(path)).raise_for_status()
        return len(counted)

    async def add(numbers):
        for project in (team.hers, second) if is_hers else (team.his,):
            for n in numbers:
                name = f"p{project.id}n{n}"
                thread, _ = stage.thread(n, id=name, repo_id=project.id)
                rows.append([thread, *stage.run(f"{name}-1", at=n, repo_id=project.id)])
        await team.web.add(*rows)
        rows.clear()

    rows, second = [], team.site.create_repo(team.olga, team.bot, team.alice, empty=True)
    for project in (team.hers, team.his, second):
        await team.work(project, f"w{project.id}")
    async with team.browser(team.alice) as alice:
        await add(range(100, 200))
        with_few = {path: await steps(path) for path in ("/", "/runs", "/v1/state", "/v1/usage")}
        await add(range(200, 700))
        growth = {path: await steps(path) / few for path, few in with_few.items()}
    assert max(growth.values()) < 1.2, growth
