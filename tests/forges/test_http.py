import time
from contextlib import asynccontextmanager
from email.utils import formatdate

import httpx
import pytest

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.http import ForgeClient, retry_after, server_time
from tests.forges.scene import serving


@asynccontextmanager
async def client_of(*answers, token="secret"):
    """Yields a client and the bodies of its requests. The last answer repeats."""
    asked = []

    async def authorize():
        return {"Authorization": token}

    def answer(path, headers, body):
        asked.append(body)
        return answers[min(len(asked), len(answers)) - 1]

    with serving(answer) as url:
        client = ForgeClient(url, authorize)
        try:
            yield client, asked
        finally:
            await client.close()


async def test_a_read_rides_out_a_blip():
    async with client_of((502, {}, b""), (200, {}, b"[1]")) as (client, _):
        assert await client.json("GET", "/") == [1]


@pytest.mark.parametrize(("method", "tries"), [("GET", 3), ("POST", 1)])
async def test_retries_are_bounded_and_never_double_a_post(method, tries):
    async with client_of((500, {}, b'{"message": "disk full"}')) as (client, asked):
        with pytest.raises(ForgeUnavailable, match="500; disk full"):
            await client.request(method, "/")
    assert len(asked) == tries


@pytest.mark.parametrize(("status", "cause"), [(403, "thread is locked"), (423, "is archived")])
async def test_a_refusal_names_its_cause_and_is_not_repeated(status, cause):
    async with client_of((status, {}, b"")) as (client, asked):
        with pytest.raises(ForgeError, match=cause) as failure:
            await client.request("PATCH", "/")
    assert (type(failure.value), len(asked)) == (ForgeError, 1)


async def test_a_rate_limit_holds_back_every_request():
    async with client_of((429, {"Retry-After": "900"}, b"")) as (client, asked):
        for path in ("/first", "/second"):
            with pytest.raises(ForgeUnavailable) as failure:
                await client.request("GET", path)
            assert 600 < failure.value.retry_after <= 900
    assert len(asked) == 1


async def test_a_redirect_is_not_followed():
    async with client_of((301, {"Location": "/new"}, b""), (200, {}, b"")) as (client, _):
        with pytest.raises(ForgeError, match="301; it has moved"):
            await client.request("POST", "/old")


async def test_json_is_sent_in_ascii():
    async with client_of((200, {}, b"")) as (client, asked):
        await client.request("POST", "/", json={"body": "修\udc80"})
    assert asked == [rb'{"body":"\u4fee\udc80"}']


@pytest.mark.parametrize("token", ["“hunter2”", "hunter2\nsecond line"])
async def test_a_token_that_cannot_be_sent_is_not_quoted(token):
    async with client_of((200, {}, b""), token=token) as (client, _):
        with pytest.raises(ForgeError) as failure:
            await client.request("POST", "/")
    assert "hunter2" not in str(failure.value)


def test_times_are_on_the_servers_clock():
    then = int(time.time()) - 86_400
    headers = {"Date": formatdate(then, usegmt=True), "Retry-After": formatdate(then + 120)}
    response = httpx.Response(503, headers=headers)
    assert (server_time(response), retry_after(response)) == (then, 120)
    with pytest.raises(ForgeUnavailable, match="no Date"):
        server_time(httpx.Response(200, request=httpx.Request("GET", "http://forge.test")))


@pytest.mark.parametrize(("method", "tries"), [("GET", 3), ("PATCH", 1)])
async def test_a_write_that_may_still_land_is_not_repeated_in_silence(method, tries):
    async with client_of((504, {}, b"")) as (client, asked):
        with pytest.raises(ForgeUnavailable) as failure:
            await client.request(method, "/")
    assert (len(asked), failure.value.may_act_later) == (tries, True)


@pytest.mark.parametrize(
    ("answers", "status"),
    [
        ([(404, {"Content-Type": "application/json"}, b"{}")], 404),
        ([(404, {}, b"no such route"), (200, {}, b"{}")], 404),
        ([(404, {}, b"404 page not found")], None),
    ],
)
async def test_a_404_means_gone_only_if_the_forge_is_there(answers, status):
    async with client_of(*answers) as (client, _):
        with pytest.raises(ForgeError) as failure:
            await client.request("POST", "/")
    assert failure.value.status == status
    assert isinstance(failure.value, ForgeUnavailable) == (status is None)


async def test_a_socket_that_is_dropped_under_the_client_is_an_outage():
    async with client_of() as (client, _):
        await client.close()
        client.http = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: None.getpeername()))
        with pytest.raises(ForgeUnavailable, match="the connection was closed"):
            await client.send("GET", "/")
