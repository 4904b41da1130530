import time

import pytest

from forgebot.services.questions import links
from tests.support.receiver import link_in

YES = {"choice": "Yes"}


@pytest.fixture
async def asked(office, receiver):
    name = await office.ask("Deploy <b>now</b>?")
    return name, link_in(await office.sent(receiver, name))


async def test_a_link_takes_a_click_and_works_once(office, asked):
    name, link = asked
    for method in ("GET", "HEAD", "GET"):
        shown = await office.http.request(method, link, params=YES)
        assert shown.status_code == 200
    assert "Deploy &lt;b&gt;now&lt;/b&gt;?" in shown.text
    assert "set-cookie" not in shown.headers
    foreign = await office.http.post(link, data=YES, headers={"Sec-Fetch-Site": "cross-site"})
    slip = await office.http.post(link, data={"text": "kept words"})
    assert (foreign.status_code, slip.status_code) == (403, 400)
    assert ">kept words</textarea>" in slip.text
    assert (await office.question(name))["state"] == "open"

    assert "Your answer is stored" in (await office.http.post(link, data=YES)).text
    for again in (await office.http.post(link, data={"choice": "No"}), await office.http.get(link)):
        assert (again.status_code, "already answered" in again.text) == (410, True)
    question = await office.question(name)
    assert (question["answer"], question["ended_by"]) == ("Yes", "link:ops")


async def test_an_expired_link_shows_nothing_and_loses_nothing(office, asked):
    name, _ = asked
    old, young = (
        links.issue(office.gateway, name, "ops", time.time() - hours * 3600)
        for hours in (72.1, 71.9)
    )
    for refused in (await office.http.get(old), await office.http.post(old, data=YES)):
        assert (refused.status_code, "has expired" in refused.text) == (410, True)
        assert "Deploy" not in refused.text
    assert (await office.http.post(young, data=YES)).status_code == 200


async def test_a_link_that_is_changed_anywhere_is_refused(office, asked):
    name, link = asked
    token = link.rpartition("/")[2]
    other = await office.ask("Another?")
    for at, letter in enumerate(token):
        changed = token[:at] + ("1" if letter == "0" else "0") + token[at + 1 :]
        assert links.read(office.gateway, changed) is None
    for changed in (token.replace(name, other), token[:-1], token + "0", "é"):
        refused = await office.http.post(f"/answer/{changed}", data=YES)
        assert (refused.status_code, "not valid" in refused.text) == (404, True)
    assert (await office.call("GET", "/v1/questions", token=token)).status_code == 401
    assert (await office.get("/v1/state"))["open_questions"] == 2
    assert token not in office.gateway.mask(f"see {link}.")


async def test_a_link_outlives_a_restart_but_not_its_channels_right(open_office, receiver, asked):
    _, link = asked
    ops = {"url": receiver.url}
    for channels, status in (
        ({"ops": ops}, 200),
        ({"other": ops}, 404),
        ({"ops": ops | {"links": False}}, 404),
    ):
        office = await open_office(**channels)
        assert (await office.http.get(link)).status_code == status
    name = await office.ask("With no link?")
    assert (await office.sent(receiver, name)).endswith(f"Answer: forgebot answer {name} CHOICE")
