"""`/allow`, `/revoke` and an agent's requests, in a gateway with no forge or bridge."""

import msgspec
import pytest

from forgebot.errors import Refusal
from forgebot.features.network import asking, grants, requests, traffic
from forgebot.features.network.plugin import Network
from forgebot.model.run_options import ResumePoint
from forgebot.store.tables import RunRow, ThreadRow
from forgebot_agents.network.destinations import parse
from tests.questions.conftest import office, open_office, receiver, receivers, talk  # noqa: F401


@pytest.fixture
def sealed(talk):  # noqa: F811
    talk.gateway.plugins.append(Network(talk.gateway))
    configure(talk, sandbox="sealed", network_requests=True)
    return talk


def configure(thread, **changes):
    settings = thread.gateway.settings
    runs = settings.runs.model_copy(update=changes)
    thread.gateway.settings = settings.model_copy(update={"runs": runs})


async def tell(thread, text):
    return (await thread.say("alice", f"@bot {text}")).told


async def in_force(thread):
    return await thread.db.read(
        lambda db: grants.in_force(thread.gateway, db, db.get_one(ThreadRow, thread.thread_id))
    )


@pytest.mark.both_databases
async def test_a_grant_holds_for_its_thread_or_repository_until_it_is_revoked(sealed):
    assert await tell(sealed, "/allow a.test") == "Allowed for this thread: `a.test`."
    await tell(sealed, "/allow a.test")
    await tell(sealed, "/allow *.b.test, c.test always")
    assert await in_force(sealed) == ("a.test", "*.b.test", "c.test")
    assert (await tell(sealed, "/allow")).count("`a.test` for this thread, by `alice`") == 1

    await sealed.begin()
    assert await in_force(sealed) == ("*.b.test", "c.test")
    reply = await tell(sealed, "/revoke c.test a.test")
    assert reply.startswith("Revoked: `c.test`.\n\nNobody has allowed `a.test` here.")
    assert await in_force(sealed) == ("*.b.test",)

    configure(sealed, network_requests=False)
    assert await in_force(sealed) == ()
    assert (await tell(sealed, "/allow d.test")).startswith("Only the operator")
    configure(sealed, sandbox=True)
    assert "not sealed" in await tell(sealed, "/allow d.test")


async def test_only_a_person_can_allow_a_host(sealed):
    sealed.is_automated = lambda _: True
    assert "Only a person" in await tell(sealed, "/allow a.test")
    assert await in_force(sealed) == ()


@pytest.mark.parametrize(
    ("text", "hosts", "always"),
    [
        ("@bot /allow `PyPI.org`.\r\nThanks", ["pypi.org"], False),
        ("> @bot /allow old.test\n\n@bot /allow a.test:8443 Always", ["a.test:8443"], True),
        ("@bot **/allow** <https://a.test/simple/> and b.test/x", ["a.test", "b.test"], False),
        ("@bot /allow [a.test](http://a.test) *.b.test", ["a.test", "*.b.test"], False),
    ],
)
def test_hosts_are_read_as_people_write_them(text, hosts, always):
    assert requests.after_command(text, "allow") == (list(map(parse, hosts)), always)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        *((host, "private") for host in ("127.0.0.1:5432", "localhost", "10.0.0.1", "[fe80::1]")),
        *((host, "private") for host in ("http://169.254.169.254/", "db.internal", "db:5432")),
        *((host, "covers too much") for host in ("*", "*.com")),
        *((host, "not the name of a host") for host in ("0x7f000001", "a.test but not b.test")),
        ("\n```\n/allow pasted.test always\n```", "only once"),
    ],
)
async def test_a_thread_opens_nothing_private_or_unclear(sealed, words, reason):
    reply = await tell(sealed, f"/allow good.test {words}")
    assert reply.startswith("Nothing was allowed.")
    assert reason in reply
    assert await in_force(sealed) == ()


def test_the_status_names_few_hosts():
    line = traffic.blocked_line([parse(f"h{number}.test") for number in range(50)], "bot")
    assert line.count(".test") == traffic.MOST_SHOWN
    assert "and others" in line
    assert "/allow" not in traffic.blocked_line([parse("10.0.0.1")], "bot")


async def request(thread, host):
    """Ask as an agent whose run has ended."""

    def store(tx):
        point = msgspec.json.encode(ResumePoint(run_id="r", place=thread.issue))
        whose = {"forge": "home", "repo_id": "7", "requester_id": "alice", "requester": "alice"}
        run = tx.merge(
            RunRow(id="r", thread_id=thread.thread_id, opened_at=0, sequel=point, **whose)
        )
        return asking.ask(thread.gateway, tx, run, thread.issue, parse(host), "For its docs")

    thread.now += 2
    said = await thread.db.write(store)
    await thread.flush()
    return said


@pytest.mark.parametrize(
    ("reply", "opened", "told"),
    [
        ("No", (), "alice has not allowed a.test"),
        ("always", ("a.test",), "alice has allowed a.test"),
        ("@bot /allow a.test", ("a.test",), "alice has allowed a.test"),
    ],
)
async def test_an_answer_wakes_the_agent(sealed, reply, opened, told):
    assert "is asked" in await request(sealed, "a.test")
    assert "not asked again" in await request(sealed, "a.test")
    outcome = await sealed.say("alice", reply)
    assert outcome.passed_on.startswith(told)
    assert len(outcome.answered) == 1
    assert await in_force(sealed) == opened
    assert ("allowed already" in await request(sealed, "a.test")) is bool(opened)


async def test_an_agent_cannot_flood_the_thread_with_requests(sealed):
    for number in range(asking.MOST_OPEN):
        await request(sealed, f"h{number}.test")
    with pytest.raises(Refusal, match="still unanswered"):
        await request(sealed, "one-more.test")
