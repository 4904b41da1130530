"""Signing in with each forge, and keeping to what it says."""

import asyncio
import time
from contextlib import AsyncExitStack, ExitStack

import httpx
import msgspec
import pytest
from pydantic import ValidationError
from sqlmodel import select, update

from forgebot.config.settings import ChannelSettings, ForgeSettings
from forgebot.http import auth, people
from forgebot.ops.doctor.sign_in import check_sign_in
from forgebot.services.questions import links, service
from forgebot.services.questions.askers import AGENT
from forgebot.store.sign_in_tables import SignInRow
from forgebot.store.tables import InboxRow
from forgebot.web import sign_in
from forgebot.web import stream as streams
from tests.support.fake_forge import oauth
from tests.support.forge_site import GiteaSite
from tests.web import stage
from tests.web.team import PUBLIC, Team, set_right

FAKES = {"github": oauth.GitHubWithOAuth, "gitlab": oauth.GitLabWithOAuth}
on_every_forge = pytest.mark.parametrize(
    "kind", [pytest.param("gitea", marks=pytest.mark.slow), *FAKES]
)
on_the_fakes = pytest.mark.parametrize("kind", FAKES)


@pytest.fixture
def kind():
    return "gitlab"


@pytest.fixture
async def team(request, kind, serve, monkeypatch):
    """Under a path prefix. A request waits for the forge, however busy the machine is."""
    for name, seconds in (("BRIEF_WAIT", 60), ("LONG_WAIT", 60), ("REST", 0)):
        monkeypatch.setattr(people, f"{name}_SECONDS", seconds)
    with ExitStack() as stack:
        if kind in FAKES:
            site = stack.enter_context(FAKES[kind]())
        else:
            site = GiteaSite(request.getfixturevalue("gitea"))
        made = Team(site, serve, "/bot")
        await made.start(channels={"ops": {"url": "json://127.0.0.1:9", "links": "sign-in"}})
        made.issue = await made.work(made.hers, "hers", status="running")
        await made.work(made.his, "his")
        yield made


async def rows(team, table):
    return await team.web.gateway.db.read(lambda db: db.exec(select(table)).all())


async def age(team, seconds=people.FRESH_SECONDS):
    """Makes the forge's last answers that much older."""

    def change(tx):
        for row in tx.exec(select(SignInRow)).all():
            said = msgspec.json.decode(row.standing)
            row.standing = msgspec.json.encode(said | {"at": said["at"] - seconds})

    await team.web.gateway.db.write(change)


@on_every_forge
async def test_what_a_person_sees_and_may_do_follows_the_forge(team):
    site = team.site
    async with team.browser(team.alice) as alice, team.browser(team.carol) as carol:
        assert (await alice.runs(), await carol.runs()) == ({"hers-1"}, set())

        for person in (team.alice, team.carol):
            set_right(site, team.his, person, "read")
        set_right(site, team.hers, team.carol, "write")
        await age(team)
        assert (await alice.runs(), await carol.runs()) == ({"hers-1", "his-1"}, {"hers-1"})

        assert "/stop" not in (await carol.get("/runs/hers-1")).text
        assert (await carol.post("/runs/hers-1/stop")).status_code == 403
        assert await rows(team, InboxRow) == []
        assert (await alice.post("/runs/hers-1/stop?person=mallory")).status_code == 303
        [stop] = [msgspec.json.decode(row.input) for row in await rows(team, InboxRow)]
        own = {"id": team.alice.id, "login": team.alice.login}
        assert (stop["directive"], stop["author"], stop["bases"]) == (
            "stop",
            own,
            [{"account": own}],
        )

        set_right(site, team.hers, team.alice, "read")
        assert (await alice.post("/runs/hers-1/stop")).status_code == 303
        set_right(site, team.hers, team.alice, None)
        assert (await alice.post("/runs/hers-1/stop")).status_code == 403, "an action asks at once"
        await age(team)
        assert await alice.runs() == {"his-1"}
        assert (await alice.get("/v1/run/screen", name="hers-1")).status_code == 404

    [finding] = await findings(team.web)
    assert "unencrypted" in finding.text
    team.forge["oauth_client_secret"] = "mistyped"
    [finding] = await findings(await team.start())
    assert finding.state == "broken"
    assert f"redirect address {PUBLIC}/bot/login/home/callback" in finding.mend


async def findings(web):
    gateway = web.gateway
    return [each async for each in check_sign_in(gateway.forges["home"], gateway.settings)]


@on_every_forge
async def test_a_wrong_replayed_or_expired_callback_signs_nobody_in(team, monkeypatch):
    async def is_refused(browser, address, status):
        answer = await browser.http.get(address)
        assert "Sign in with" in answer.text
        return answer.status_code == status and auth.COOKIE not in answer.cookies

    async with (
        team.browser(team.alice, signed_in=False) as alice,
        team.browser(team.bob, signed_in=False) as bob,
    ):
        await bob.consent()  # Forgejo 11 drops the PKCE challenge of a person's first consent.
        hers, his = httpx.URL(await alice.consent("/runs/hers-1")), httpx.URL(await bob.consent())
        assert await is_refused(bob, hers, 400), "another browser's"
        assert await is_refused(alice, hers.copy_set_param("state", "wrông"), 400)
        assert await is_refused(alice, hers.copy_remove_param("state"), 400)
        assert await is_refused(alice, hers.copy_remove_param("code"), 403)
        assert await is_refused(alice, hers.copy_set_param("code", "wrong"), 403)
        assert await is_refused(alice, hers.copy_set_param("code", his.params["code"]), 403), "PKCE"
        with monkeypatch.context() as later:
            later.setattr(sign_in, "ATTEMPT_SECONDS", -1)
            assert await is_refused(alice, hers, 400)
        assert await rows(team, SignInRow) == []

        copied = httpx.Cookies(alice.http.cookies)
        answer = await alice.http.get(hers)
        assert answer.headers["location"] == "/bot/runs/hers-1"
        assert {"HttpOnly", "Path=/bot"} < set(answer.headers.get_list("set-cookie")[0].split("; "))
        bob.http.cookies = copied
        assert await is_refused(bob, hers, 400), "replayed with its cookie"
        assert len(await rows(team, SignInRow)) == 1


async def test_signing_in_leads_only_to_our_own_pages(team):
    async with team.browser(team.alice, signed_in=False) as alice:
        there = await alice.get("/login/home", next="//elsewhere.example/")
        back = await alice.http.get(there.headers["location"], headers=user(team.alice))
        answer = await alice.http.get(back.headers["location"].removeprefix(PUBLIC))
        assert answer.headers["location"] == "/bot/"
        assert (await alice.get("/login/other")).status_code == 404


def user(person):
    return {"Cookie": f"user={person.id}"}


async def test_a_sign_in_ends_and_leaves_no_token(team):
    async def copy_works(web):
        headers = {"Cookie": f"{auth.COOKIE}={cookie}"}
        return (await web.http.get("/v1/runs", headers=headers)).is_success

    first = team.web
    async with team.browser(team.alice) as alice:
        cookie, [row] = alice.http.cookies[auth.COOKIE], await rows(team, SignInRow)
        for secret in (cookie, *team.site.access_tokens, *team.site.refresh_tokens):
            assert secret not in repr(row)
        assert await copy_works(await team.start())
        team.forge["oauth_client_secret"] = "replaced"
        assert not await copy_works(await team.start())
        await alice.post("/logout")
        assert not await copy_works(first)
        assert await rows(team, SignInRow) == []

        await alice.sign_in()
        await first.gateway.db.write(
            lambda tx: tx.exec(update(SignInRow).values(expires_at=time.time() - 1))
        )
        assert (await alice.get("/")).status_code == 401


@on_the_fakes
@pytest.mark.both_databases
async def test_gateways_renew_a_token_once_until_the_forge_revokes_it(team):
    async with team.browser(team.alice) as alice:
        webs = [team.web, await team.start()]
        headers = {"Cookie": f"{auth.COOKIE}={alice.http.cookies[auth.COOKIE]}"}
        team.site.advance(oauth.TOKEN_SECONDS)
        await age(team, people.TRUSTED_SECONDS)
        pages = await asyncio.gather(*(web.http.get("/", headers=headers) for web in webs * 2))
        assert [page.status_code for page in pages] == [200] * 4
        assert len([r for r in team.site.requests if b"=refresh_token" in r.body]) == 1

        team.site.revoke_application()
        await age(team)
        assert (await alice.get("/")).status_code == 401
        assert await rows(team, SignInRow) == []


async def test_a_silent_forge_opens_nothing_new_and_soon_nothing_at_all(team):
    async with team.browser(team.alice) as alice:
        new = team.site.create_repo(team.olga, team.bot, team.alice, empty=True)
        await team.work(new, "new")
        team.site.fail(502, times=1000, path="/api/")
        assert await alice.runs() == {"hers-1"}
        assert (await alice.post("/runs/hers-1/stop")).status_code == 503
        async with team.browser(team.bob, signed_in=False) as bob:
            assert (await bob.http.get(await bob.consent())).status_code == 503
        await age(team, people.TRUSTED_SECONDS)
        assert (await alice.get("/runs/hers-1")).status_code == 503
        assert await rows(team, InboxRow) == []

        team.site._faults.clear()
        team.site.fail(502, times=3, path=f"/projects/{new.id}/")
        assert "has not answered about some" in (await alice.get("/")).text
        assert await alice.runs() == {"hers-1"}
        await age(team)
        assert await alice.runs() == {"hers-1", "new-1"}


async def test_an_open_stream_follows_the_forge(team):
    async def next_text():
        async for line in lines:
            if line.startswith("data:"):
                return msgspec.json.decode(line[5:])["text"]
        return None

    async with (
        team.browser(team.alice) as alice,
        alice.http.stream("GET", "/bot/v1/stream") as stream,
    ):
        lines = stream.aiter_lines()
        await team.web.add(*(stage.moment(f"{n}-1", "message", n) for n in ("his", "hers")))
        assert await next_text() == "hers"
        set_right(team.site, team.hers, team.alice, None)
        set_right(team.site, team.his, team.alice, "write")
        await age(team)
        await team.web.add(*(stage.moment(f"{n}-1", "message", n) for n in ("hers", "his")))
        assert await next_text() == "his"
        team.site.revoke_application()
        await age(team)
        await team.web.add(stage.moment("his-1", "message", "too late"))
        assert await next_text() is None


async def test_nobody_who_signs_in_can_take_the_others_streams(team, monkeypatch):
    async def hold(http, **headers):
        opening = http.stream("GET", "/bot/v1/stream", headers=headers)
        return (await held.enter_async_context(opening)).status_code

    monkeypatch.setattr(streams, "MOST_CLIENTS", 2)
    monkeypatch.setattr(streams, "MOST_OF_ONE_PERSON", 1)
    async with AsyncExitStack() as held:
        carol, alice, bob = [
            (await held.enter_async_context(team.browser(person))).http
            for person in (team.carol, team.alice, team.bob)
        ]
        assert [await hold(http) for http in (carol, carol, alice, bob)] == [200, 429, 200, 429]
        assert await hold(team.web.http, Authorization=f"Bearer {stage.ADMIN}") == 200


async def test_a_stream_about_one_thing_is_told_when_rights_shrink(team):
    access = team.web.app.state.access
    async with team.browser(team.alice) as alice:
        cookie = alice.http.cookies[auth.COOKIE]
    visitor = auth.Visitor("person", cookie, await access.people.find(cookie))
    set_right(team.site, team.his, team.alice, "write")
    await age(team)
    assert await access.is_current(visitor)
    set_right(team.site, team.hers, team.alice, None)
    await age(team)
    assert not await access.is_current(visitor)


async def test_confidential_issues_follow_gitlab(team):
    site = team.site
    public = site.create_repo(team.olga, team.bot, empty=True)
    site.set_level(team.his, team.alice, oauth.GUEST)
    await team.work(public, "open")
    async with team.browser(team.alice) as alice, team.browser(team.carol) as carol:
        for name, author in (("secret", team.olga), ("own", team.alice)):
            issue = await team.work(public, name, author=author, updated_at=time.time())
            site.thread_of(issue).confidential = True
        assert await alice.runs() == {"hers-1", "open-1", "own-1"}
        assert sum((await alice.get("/v1/state")).json()["counts"].values()) == 3
        assert (await alice.get("/runs/secret-1")).status_code == 404
        assert await carol.runs() == set(), "anyone can read it, but only allowed users see runs"
        site.set_level(public, team.alice, oauth.REPORTER)
        await age(team)
        assert "secret-1" in await alice.runs()


@on_every_forge
async def test_a_reader_cannot_act_in_a_locked_conversation(team, kind):
    set_right(team.site, team.hers, team.bob, "read")
    if kind in FAKES:
        team.site.thread_of(team.issue).locked = True
    else:
        team.site.gitea.submit_form(team.olga, f"/{team.hers.name}/issues/1/lock")
    async with team.browser(team.bob) as bob, team.browser(team.alice) as alice:
        assert "conversation is locked" in (await bob.post("/runs/hers-1/stop")).text
        assert (await alice.post("/runs/hers-1/stop")).status_code == 303


async def test_a_link_asks_who_is_there_and_the_answer_has_their_name(team):
    gateway = team.web.gateway
    question, _ = await gateway.db.write(
        lambda tx: service.ask(gateway, tx, AGENT, "Which one?", ["A", "B"], thread_id="hers")
    )
    link = links.issue(gateway, question.id, "ops", time.time()).removeprefix(team.public)
    page, answer = f"/inbox/{question.id}", f"/inbox/{question.id}/answer"
    set_right(team.site, team.hers, team.carol, "write")
    async with team.browser(team.alice, signed_in=False) as alice:
        assert (await alice.get(link)).headers["location"] == f"/bot{page}"
        assert (await alice.http.post(f"/bot{link}", data={"choice": "A"})).status_code == 403
        assert "Which one" not in (await alice.get(page)).text
        for person, status in ((team.bob, 404), (team.carol, 403)):
            async with team.browser(person) as other:
                assert (await other.post(answer, choice="A")).status_code == status
        shown = (await alice.sign_in(page)).text
        assert f'action="/bot{answer}"' in shown
        assert "/resolve" not in shown
        assert (await alice.post(answer, choice="B")).status_code == 303
    stored = await team.web.get(f"/v1/questions/{question.id}")
    assert (stored["answer"], stored["ended_by"]) == ("B", team.alice.login)


async def test_one_account_cannot_sign_in_without_end(team, monkeypatch):
    monkeypatch.setattr(people, "MOST_SIGN_INS", 1)
    async with team.browser(team.carol) as first, team.browser(team.carol, signed_in=False) as new:
        assert (await new.http.get(await new.consent())).status_code == 429
        monkeypatch.setattr(people, "CROWDED_SECONDS", 0)
        await new.sign_in()
        assert (await first.get("/")).status_code == 401


async def test_doctor_says_how_to_set_it_up_and_half_a_setting_is_refused(web):
    assert await findings(web) == []
    channel = ChannelSettings.model_validate({"url": "json://127.0.0.1:9", "links": "Sign-in"})
    web.gateway.settings = web.gateway.settings.model_copy(update={"channels": {"ops": channel}})
    [finding] = await findings(web)
    assert "redirect address http://127.0.0.1:8080/login/home/callback" in finding.mend
    assert "Sign in with" not in (await web.http.get("/")).text
    table = {"kind": "gitea", "url": stage.FORGE_URL, "token": "t", "allowed_repos": ["*"]}
    with pytest.raises(ValidationError, match="both oauth_client_id and oauth_client_secret"):
        ForgeSettings.model_validate(table | {"oauth_client_id": "x"})
    with pytest.raises(ValidationError, match='true, false or "sign-in"'):
        ChannelSettings.model_validate({"url": "json://127.0.0.1:9", "links": "signin"})
