"""The outbox, with local receivers."""

import asyncio

import pytest
from sqlmodel import select, update

from forgebot.channels import client
from forgebot.ops.doctor.channels import check_channels
from forgebot.services.notify import sending
from forgebot.services.notify.tables import NotificationRow
from tests.support.waiting import PATIENCE, eventually
from tests.web import stage


async def rows_once(office, condition):
    async with asyncio.timeout(PATIENCE):
        while True:
            rows = await office.gateway.db.read(lambda db: db.exec(select(NotificationRow)).all())
            if all(map(condition, rows)):
                return rows
            await asyncio.sleep(0.02)


async def problems(office):
    found = (await office.get("/v1/state"))["problems"]
    return {each["subject"]: each["text"] for each in found if "notification" in each["subject"]}


@pytest.mark.parametrize("status", [503, 301])
async def test_a_failure_is_shown_and_tried_again(open_office, receiver, status):
    receiver.status = status
    office = await open_office(ops={"url": f"{receiver.url}/the-hooks-secret"})
    await office.tell("The backup finished")
    await rows_once(office, lambda row: row.failures)
    cause = (await problems(office))["A notification to ops is delayed"]
    assert str(status) in cause
    assert "the-hooks-secret" not in cause
    [finding] = [each async for each in check_channels(office.gateway.settings, office.gateway.db)]
    assert (finding.state, finding.subject) == ("broken", "ops")
    assert "forgebot_notifications_owed 1.0" in (await office.call("GET", "/metrics")).text

    receiver.status = 200
    await rows_once(office, lambda row: row.sent_at)
    assert receiver.texts == ["forgebot\nThe backup finished"]
    assert await problems(office) == {}


async def test_after_a_restart_questions_go_first_and_ended_ones_not_at_all(open_office, receivers):
    stuck, mended = receivers(), receivers()
    stuck.awake.clear()
    office = await open_office(ops={"url": stuck.url})
    await office.tell("news")
    await eventually(lambda: stuck.tried)
    ended, still_open = await office.ask("Ended?"), await office.ask("Open?")
    await office.call("POST", f"/v1/questions/{ended}/answer", {"choice": 1})

    office = await open_office(ops={"url": mended.url})
    await rows_once(office, lambda row: row.due_at is None)
    assert [each["title"] for each in mended.taken] == [f"Question {still_open}", "forgebot"]


async def test_a_channel_that_hangs_holds_up_no_other(open_office, receivers):
    stuck, quick = receivers(), receivers()
    stuck.awake.clear()
    office = await open_office(stuck={"url": stuck.url}, quick={"url": quick.url})
    for number in range(3):
        assert await office.tell(f"news {number}") == ["stuck", "quick"]
    await office.sent(quick, "news 2")
    assert (len(quick.taken), stuck.taken) == (3, [])
    stuck.awake.set()
    await office.sent(stuck, "news 2")


async def test_silence_is_a_failure_and_after_three_days_it_is_given_up(
    office, receiver, monkeypatch
):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0.05)
    receiver.awake.clear()
    await office.tell("news")
    await rows_once(office, lambda row: row.failures)
    older = update(NotificationRow).values(at=NotificationRow.at - sending.RETRIES.max_age)
    await office.gateway.db.write(lambda tx: tx.exec(older))
    await rows_once(office, lambda row: row.due_at is None)
    assert await problems(office) == {
        "A notification to ops was given up": "No answer within 0.05 s."
    }


async def test_tell_takes_a_key_once_and_only_the_channels_named(open_office, receivers):
    ops, dev = receivers(), receivers()
    office = await open_office(ops={"url": ops.url}, dev={"url": dev.url})
    assert await office.tell("one", key="k", title="A\r\nB", channels=["DEV"]) == ["dev"]
    assert await office.tell("two", key="k") == []
    await rows_once(office, lambda row: row.sent_at)
    assert (ops.texts, dev.texts) == ([], ["A B\none"])
    assert (await office.call("POST", "/v1/notifications", {"text": "\n"})).status_code == 400

    office = await open_office()
    refused = await office.call("POST", "/v1/notifications", {"text": "Hello"})
    assert (refused.status_code, "No channel is configured" in refused.text) == (409, True)


async def test_doctor_warns_of_links_that_open_only_on_the_gateways_machine(office, tmp_path):
    async def states(settings):
        return {each.check: each.state async for each in check_channels(settings, None)}

    public = office.gateway.settings
    local = stage.settings(tmp_path).model_copy(update={"channels": public.channels})
    assert await states(public) == {"channel": "ok"}
    assert await states(local) == {"channel": "ok", "links": "warning"}
