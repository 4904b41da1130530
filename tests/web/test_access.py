"""Who gets in."""

import re
import time
from collections import defaultdict

import pytest
from sqlmodel import select

from forgebot.http import auth, guesses
from forgebot.store import flags
from forgebot.store.tables import InboxRow
from tests.web import stage
from tests.web.stage import ADMIN, VIEWER

OPEN = {"/webhooks/{forge}", "/healthz", "/readyz", "/readyz/gateway", "/static/{name}", "/login"}
OPEN |= {"/logout"}  # It ends the sign-in that it is sent with, if there is one.
# These take a link's, a forge's, a room's or a source's secret instead, and have their own tests.
OWN_SECRET = ("/answer/", "/login/", "/mcp", "/v1/room/", "/v1/sources/")


def guarded(web):
    for route in web.app.routes:
        is_intake = route.path == "/v1/events" and "POST" in route.methods
        if not (route.path in OPEN or route.path.startswith(OWN_SECRET) or is_intake):
            names = defaultdict(lambda: "x", run="t1-1", agent="codex", host="local")
            path = route.path.format_map(names) + "?name=t1"
            yield from ((method, path) for method in route.methods)


async def has_acted(web):
    return await web.gateway.db.read(
        lambda db: bool(db.exec(select(InboxRow)).all()) or flags.is_paused(db)
    )


async def test_every_route_but_the_open_ones_needs_a_token(web):
    await web.add(stage.thread(1, run="t1-1"), stage.run("t1-1"))
    routes = list(guarded(web))
    assert {("GET", "/?name=t1"), ("POST", "/v1/thread/stop?name=t1")} < set(routes)
    for method, path in routes:
        response = await web.ask(method, path, token=None)
        assert response.status_code == 401, (method, path)
        assert "Widgets" not in response.text
    assert not await has_acted(web)


async def test_the_viewer_cannot_act(web):
    await web.add(stage.thread(1, run="t1-1", status="running"), stage.run("t1-1", ended_at=None))
    acting = [(m, p) for m, p in guarded(web) if m not in ("GET", "HEAD") and "logout" not in p]
    csrf = await web.sign_in(VIEWER)
    of_plugins = re.compile(
        "(/v1)?/(inbox|questions|notifications|emit|rules|rooms|environment|grants)"
    )
    assert len([path for _, path in acting if not of_plugins.match(path)]) == 16
    for method, path in acting:
        assert (await web.ask(method, path, VIEWER)).status_code == 403
        assert (await web.http.request(method, path, data={"csrf": csrf})).status_code == 403
    assert not await has_acted(web)
    for path in ("/", "/runs/t1-1"):
        assert re.findall(r'action="(.*?)"', (await web.http.get(path)).text) == ["/logout"]


@pytest.mark.parametrize(
    ("form", "headers"),
    [
        ({}, {}),
        ({"csrf": "wröng"}, {}),
        (None, {"Sec-Fetch-Site": "cross-site"}),
        (None, {"Sec-Fetch-Site": "same-site"}),
        (None, {"Origin": "http://elsewhere.example"}),
        (None, {"Origin": "null"}),
    ],
)
async def test_a_cookie_acts_only_from_our_own_form(web, form, headers):
    own = {"csrf": await web.sign_in()}
    for path in ("/pause", "/v1/pause"):
        refused = await web.http.post(path, data=own if form is None else form, headers=headers)
        assert refused.status_code == 403
    assert not await has_acted(web)
    await web.http.post("/pause", data=own, headers={"Origin": str(web.http.base_url)})
    assert await has_acted(web)


async def test_another_site_cannot_sign_someone_in(web):
    headers = {"Sec-Fetch-Site": "cross-site"}
    response = await web.http.post("/login", data={"token": VIEWER}, headers=headers)
    assert (response.status_code, response.cookies) == (403, {})


async def test_the_cookie_is_safe_and_holds_no_token(serve):
    web = await serve(public_url="https://example.org/bot/")
    form = {"token": f" {ADMIN}\r\n"}
    response = await web.http.post("/login", data=form, headers={"Origin": "https://example.org"})
    value, *attributes = response.headers["set-cookie"].split("; ")
    assert ADMIN not in value
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/bot"} < set(attributes)


async def test_a_session_ends_with_sign_out_age_or_a_new_token(serve, monkeypatch):
    async def opens(web, cookie):
        headers = {"Cookie": f"{auth.COOKIE}={cookie}"}
        return (await web.http.get("/", headers=headers)).is_success

    web = await serve()
    await web.sign_in()
    kept = web.http.cookies[auth.COOKIE]
    csrf = await web.sign_in()
    copied = web.http.cookies[auth.COOKIE]
    await web.http.post("/logout", data={"csrf": csrf})
    assert not await opens(web, copied)
    assert await opens(await serve(), kept)
    assert not await opens(web, f"9{kept}")
    assert not await opens(await serve(admin_token="another"), kept)
    later = time.time() + auth.SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not await opens(web, kept)


async def test_signing_in_leads_back_to_our_own_pages_only(web):
    assert 'name="next" value="/runs/t1-1?page=2"' in (await web.http.get("/runs/t1-1?page=2")).text
    for wanted, location in [
        ("/runs/t1-1?page=2", "/runs/t1-1?page=2"),
        ("//elsewhere.example", "/"),
        ("/\\elsewhere.example", "/"),
        ("https://elsewhere.example", "/"),
        ("/?\r\nSet-Cookie: a=b", "/"),
    ]:
        response = await web.http.post("/login", data={"token": VIEWER, "next": wanted})
        assert response.headers["location"] == location


async def test_guessing_is_limited_but_locks_out_no_long_token(serve, monkeypatch):
    monkeypatch.setattr(guesses, "WINDOW_SECONDS", 3600)
    long_token = "x" * guesses.UNGUESSABLE
    web = await serve(admin_token=long_token)
    for _ in range(guesses.PER_ADDRESS // 2):
        assert (await web.http.post("/login", data={"token": "güess"})).status_code == 401
        assert (await web.ask("GET", "/v1/state", "guess")).status_code == 401
    refused = await web.http.post("/login", data={"token": VIEWER})
    assert refused.status_code == 429
    assert int(refused.headers["retry-after"]) > 0
    assert (await web.ask("GET", "/v1/state", long_token)).is_success
    elsewhere = {"X-Forwarded-For": "192.0.2.7"}
    assert (await web.http.post("/login", data={"token": VIEWER}, headers=elsewhere)).is_redirect


def test_guesses_from_many_addresses_add_up_and_are_forgotten():
    count = guesses.Guesses()
    for address in range(guesses.IN_ALL):
        assert not count.seconds_to_wait(str(address), 100)
        count.count(str(address), 100)
    assert count.seconds_to_wait("new", 110) == 50
    assert not count.seconds_to_wait("new", 160)
    count.count("new", 160)
    assert not count.seconds_to_wait("new", 161)


async def test_with_no_admin_token_the_gateway_keeps_its_own(serve, tmp_path):
    await serve(admin_token=None)
    path = tmp_path / "admin.token"
    token = path.read_text().strip()
    assert path.stat().st_mode & 0o777 == 0o600
    restarted = await serve(admin_token=None)
    assert (await restarted.ask("POST", "/v1/pause", token)).is_success
    assert (await restarted.http.post("/login", data={"token": ""})).status_code == 401


async def test_every_answer_carries_the_policy(web):
    for path in ("/", "/v1/state", "/nowhere", "/static/icon.svg"):
        headers = (await web.http.get(path)).headers
        assert headers["content-security-policy"].startswith("default-src 'none';")
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"


async def test_a_prefix_may_be_stripped_or_passed_on(serve):
    web = await serve(public_url="https://example.org/tools/bot")
    await web.add(stage.thread(1, run="t1-1"), stage.run("t1-1"))
    for start in ("", "/tools/bot"):
        for path in ("/", "/runs", "/runs/t1-1", "/ignored"):
            page = (await web.ask("GET", start + path)).raise_for_status().text
            links = re.findall(r'(?:href|src|action|data-stream)="(/.*?)"', page)
            assert links
            assert all(link.startswith("/tools/bot/") for link in links)
        assert (await web.http.post(f"{start}/webhooks/home")).status_code == 401
    assert (await web.http.get("/tools/bot")).headers["location"] == "/tools/bot/"


async def test_a_browser_at_an_unknown_address_is_led_back(web):
    page = await web.http.get("/nowhere", headers={"Accept": "text/html"})
    assert (page.status_code, "Back to the overview" in page.text) == (404, True)
    assert (await web.http.get("/nowhere")).text == "Not Found"
