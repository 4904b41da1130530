"""Asking and answering through the API."""

import asyncio
import time

import pytest

from forgebot.app.upkeep import history
from forgebot.services.questions import service, wording
from tests.web import stage


async def test_of_many_answers_at_once_exactly_one_counts(office):
    options = [f"way {letter}" for letter in "abcdefgh"]
    name = await office.ask(options=options)
    path = f"/v1/questions/{name}"
    waiting = asyncio.create_task(office.get(path, wait=50))
    replies = await asyncio.gather(
        *(office.call("POST", f"{path}/answer", {"choice": o}, person=o[-1]) for o in options)
    )
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 7
    [won] = [reply.json() for reply in replies if reply.is_success]
    assert won["answer"] == f"way {won['ended_by']}"
    assert await waiting == await office.question(name) == won
    late = await office.call("POST", f"{path}/resolve")
    assert late.json() == {"error": f"Question {name} was already answered by {won['ended_by']}."}


async def test_an_open_question_is_not_asked_twice_but_an_ended_one_is(office, receiver):
    [name] = set(await asyncio.gather(*(office.ask() for _ in range(4))))
    assert await office.ask(" Deploy?\r\n", ["no", "YES"]) == name
    other = await office.ask("Deploy?\nVersion 2")
    await office.sent(receiver, other)
    assert len(receiver.having(name)) == 1
    assert [each["id"] for each in (await office.get("/v1/questions"))["questions"]] == [
        name,
        other,
    ]

    closed = await office.call("POST", f"/v1/questions/{name}/resolve", reason="Not today")
    assert (closed.json()["answer"], closed.json()["remark"]) == (None, "Not today")
    assert await office.ask() not in (name, other)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"text": " "}, "1 to 20,000 characters"),
        ({"text": "x" * 20_001}, "1 to 20,000 characters"),
        ({"text": "Go?", "options": ["a", "A"]}, "Two options are the same"),
        ({"text": "Go?", "option": ["a"]}, "unknown field `option`"),
        ({"text": "Go?", "channels": ["opz"]}, "No channel is called opz. There are: ops."),
    ],
)
async def test_a_bad_question_is_refused_with_its_cause(office, body, cause):
    refused = await office.call("POST", "/v1/questions", body)
    assert (refused.status_code, cause in refused.json()["error"]) == (400, True)
    assert (await office.get("/v1/state"))["open_questions"] == 0


async def test_a_slip_or_the_wrong_token_leaves_it_open(office):
    name = await office.ask()
    path = f"/v1/questions/{name}/answer"
    for body in ({"choice": "Yess"}, {"choice": 3}, {"text": "my own words"}, {}):
        refused = await office.call("POST", path, body)
        assert refused.json() == {"error": "Choose one of: 1. Yes, 2. No."}
    for token, status in ((stage.VIEWER, 403), ("wrong", 401)):
        for route in (path, f"/v1/questions/{name}/resolve", "/v1/questions", "/v1/notifications"):
            assert (await office.call("POST", route, {}, token)).status_code == status
    assert (await office.call("POST", "/v1/questions/nosuch/answer", {})).status_code == 404
    assert "forgebot_open_questions 1.0" in (await office.call("GET", "/metrics")).text

    taken = await office.call("POST", f"/v1/questions/{name.upper()}/answer", {"choice": 2})
    assert taken.json()["answer"] == "No"


async def test_secrets_are_masked_before_a_question_is_stored(office, receiver):
    name = await office.ask(f"Use {stage.FORGE_TOKEN}?", [receiver.url, "No"])
    row = await office.gateway.db.read(lambda db: service.find(db, name))
    assert (row.title, service.options_of(row)) == ("Use ***?", ["***", "No"])
    assert "Use ***?" in await office.sent(receiver, name)


async def test_tidying_keeps_what_is_open_or_owed(open_office, receiver):
    receiver.status = 500
    office = await open_office(ops={"url": receiver.url})
    kept, ended = await office.ask("One?"), await office.ask("Two?", channels=[])
    await office.call("POST", f"/v1/questions/{ended}/resolve")
    gone = await office.gateway.db.write(lambda tx: history.forget(tx, time.time() + 1))
    assert (gone["questions"], gone["notifications"]) == (1, 0)
    assert (await office.question(kept))["state"] == "open"


def _answer(gateway, tx, name, text, person):
    return service.choose(gateway, tx, name, "", text, person)


@pytest.mark.parametrize("end", [_answer, service.close])
async def test_a_secret_in_an_answer_is_masked_before_the_comment_cuts_it(office, end):
    name, gateway = await office.ask(options=[]), office.gateway
    text = "x " * (wording.LONGEST_SHOWN_ANSWER // 2 - 4) + stage.FORGE_TOKEN
    row = await gateway.db.write(lambda tx: end(gateway, tx, name, text, "alice"))
    assert "x ***" in wording.comment(row, [], None)
