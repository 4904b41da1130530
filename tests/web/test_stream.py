"""`/v1/stream`."""

import json
from contextlib import asynccontextmanager

from forgebot.reports.runs import LONGEST_STREAMED
from forgebot.web import stream
from tests.web import stage

BEARER = {"Authorization": f"Bearer {stage.VIEWER}"}


@asynccontextmanager
async def opened(web, query="", headers=BEARER):
    async def events():
        async for line in response.aiter_lines():
            if line.startswith("data: "):
                yield json.loads(line.removeprefix("data: "))

    async with web.http.stream("GET", f"/v1/stream{query}", headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield events()


async def test_it_catches_up_goes_on_live_and_ends_with_the_gateway(web):
    backlog = stream.BATCH + 5
    await web.add(stage.thread(1), *(stage.moment("t1-1", "state", "") for _ in range(backlog)))
    async with opened(web, "?after=2") as events:
        seen = [(await anext(events))["seq"] for _ in range(backlog - 2)]
        assert seen == list(range(3, backlog + 1))
        forged = f"one\n\ndata: 2\u2028{stage.FORGE_TOKEN}"
        await web.add(stage.moment("t1-1", "answer", forged + "x" * LONGEST_STREAMED))
        event = await anext(events)
        assert event["text"] == "one\n\ndata: 2\u2028***".ljust(LONGEST_STREAMED, "x")
        assert (event["ref"], event["run"], event["cut"]) == ("home:Alice/Widgets#1", "t1-1", True)
        web.gateway.closing = True
        web.gateway.db.rouse_all()
        assert [event async for event in events] == []


async def test_where_it_starts(web):
    await web.add(stage.thread(1), *(stage.moment("t1-1", "state", "") for _ in range(3)))
    async with (
        opened(web) as from_now,
        opened(web, "?after=999") as ahead,
        opened(web, "?after=0", BEARER | {"Last-Event-ID": "2"}) as resumed,
    ):
        await web.add(stage.moment("t1-1", "state", ""))
        for events, first in ((from_now, 4), (ahead, 4), (resumed, 3)):
            assert (await anext(events))["seq"] == first
            await events.aclose()


async def test_clients_are_limited_and_one_that_leaves_makes_room(web, monkeypatch):
    async def status():
        async with web.http.stream("GET", "/v1/stream", headers=BEARER) as response:
            return response.status_code

    monkeypatch.setattr(stream, "MOST_CLIENTS", 1)
    async with opened(web):
        assert await status() == 429
    for _ in range(1000):
        if await status() == 200:
            break
    else:
        raise AssertionError("the place was never given back")


async def test_signing_out_ends_a_browsers_stream(web):
    csrf = await web.sign_in()
    async with opened(web, headers={}) as events:
        await web.http.post("/logout", data={"csrf": csrf})
        web.gateway.db.rouse_all()
        assert [event async for event in events] == []
