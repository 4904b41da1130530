"""Which refusals are news for a thread."""

from forgebot_agents.network.destinations import parse
from forgebot_agents.network.traffic import MOST_HOSTS, OTHERS, Meter


async def test_an_agents_own_calls_are_counted_but_are_no_news():
    reports = []
    meter = Meter(reports.append)
    meter.is_agent_starting = True
    early = ("github.com:443", "registry.npmjs.org:443", "pi.dev:443", "mcp.test:443")
    assert [meter.refused(parse(host)) for host in early] == [False, False, False, True]
    meter.is_agent_starting = False
    later = ("github.com:443", "github.com:80", "pi.dev:443", "docs.claude.com:443")
    assert [meter.refused(parse(host)) for host in later] == [True, False, False, True]
    meter.close()
    noise = {each.host: each.refusals for each in reports[0].hosts if each.is_noise}
    assert noise == {"registry.npmjs.org": 1, "pi.dev": 2}


async def test_a_flood_of_names_is_counted_as_one():
    reports = []
    meter = Meter(reports.append)
    for number in range(MOST_HOSTS + 50):
        meter.refused(parse(f"h{number}.test:443"))
    meter.close()
    *named, rest = reports[0].hosts
    assert (len(named), rest.host, rest.refusals) == (MOST_HOSTS, OTHERS, 50)
