"""Opening a host for a sealed run from its thread, with a real forge, bridge and restart."""

import json

from tests.sealing.servers import Site


def test_people_open_and_close_hosts_for_a_live_run(bot, offline):
    with Site() as proxy:  # The host's own, which answers for every name.
        bot.runs |= {"sandbox": "sealed", "network_requests": True, "network": [proxy.address]}
        bot.runs["env"]["http_proxy"] = proxy.url
        bot.script(f"""
            get() {{ curl -sf "http://$1/"; }}
            case $PROMPT in
            *"has allowed docs.example.org"*) get docs.example.org; exit;;
            *elsewhere*) get docs.example.org || echo closed; get pkg.example.org; exit;;
            esac
            get pkg.example.org; get pkg.example.org; get docs.example.org; get o1.sentry.io
            until get pkg.example.org; do sleep .2; done
            until curl -sf {proxy.url}/restarted; do sleep .2; done
            forgebot-agent allow https://docs.example.org/guide "I need its guide, @everyone"
        """)
        bot.start()
        issue = bot.ask()
        status = bot.status(issue, "Blocked: .*docs.example.org")
        assert status.count("pkg.example.org") == 1
        assert "/allow HOST" in status
        assert "sentry" not in status

        bot.tell(issue, "/allow pkg.example.org always")
        assert bot.answer(issue) == "Allowed for this repository: `pkg.example.org`."
        bot.status(issue, "Blocked: `docs.example.org`\\. ")
        bot.stop_gateway(kill=True)
        proxy.files["/restarted"] = b""  # The agent asks while the gateway is away.
        bot.start_gateway()
        bot.status(issue, r"\*\*Done\*\*")
        [question] = [text for text in bot.answers(issue) if text.startswith("❓")]
        assert "May the agent reach `docs.example.org`?" in question
        assert "```text\nI need its guide, @everyone\n```" in question
        bot.say(issue, "yes")
        assert bot.done(issue, run=2) == "hello"
        assert bot.done(bot.ask("elsewhere")) == "closed\nhello"

    run = bot.thread(issue)["id"] + "-1"
    hosts = {each["host"]: each for each in bot.api("GET", f"/v1/run?name={run}").json()["hosts"]}
    assert hosts["pkg.example.org"]["received"] > len("hello")
    assert (hosts["docs.example.org"]["refusals"], hosts["o1.sentry.io"]["refusals"]) == (1, 1)
    assert "docs.example.org  blocked once" in bot.forgebot("why", run).stdout
    assert "blocked once" in bot.api("GET", f"/runs/{run}").text

    listed = {each["host"]: each for each in json.loads(bot.forgebot("grants", "--json").stdout)}
    assert listed["docs.example.org"]["thread"] == bot.ref(issue)
    revoked = bot.forgebot("grants", "--revoke", listed["pkg.example.org"]["id"])
    assert revoked.stdout == f"Revoked pkg.example.org for home:{bot.project.name}.\n"
    assert "pkg.example.org" not in bot.forgebot("grants").stdout


def test_an_agent_in_a_read_only_run_asks_with_its_mcp_tool(bot, site, offline):
    wanted = {"host": "docs.example.org", "reason": "I need its guide"}
    model = bot.real_agent(
        "claude",
        [
            {"tool": "allow", "input": wanted | {"host": "localhost"}},
            {"tool": "allow", "input": wanted},
            {"when": "is asked", "say": "I have asked."},
            {"when": "has allowed docs.example.org", "history": "I have asked", "say": "Thanks."},
        ],
    )
    bot.runs |= {"sandbox": "sealed", "network_requests": True}
    when = {"source": "home", "types": ["issue.labelled"]}
    bot.config["rules"] = [{"name": "look", "when": when, "prompt": "Look.", "access": "read"}]
    issue = site.open_issue(bot.alice, bot.start().project, title="A report")
    site.label(bot.alice, issue, "look")
    assert "May the agent reach `docs.example.org`?" in bot.answer(issue)
    assert bot.done(issue) == "I have asked."
    assert "operator" in model.turn_requests[1].latest
    bot.tell(issue, "yes")
    assert bot.done(issue, run=2) == "Thanks."
    assert "docs.example.org" in bot.forgebot("grants").stdout
