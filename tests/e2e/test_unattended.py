"""Work that starts itself and asks a person, with every part real but the model."""

import json

import httpx
from mcp import Client, StdioServerParameters

from forgebot.cli import questions
from tests.support.receiver import Receiver, link_in
from tests.support.waiting import until

ASK = 'forgebot-agent ask "Roll back?" --option "Roll back" --option "Fix forward"'


def test_an_event_asks_and_the_link_resumes_it_after_a_kill(separated, offline):
    bot = separated
    steps = [
        {"when": "db-7", "shell": ASK},
        {"say": "I WAIT for the answer."},
        {"when": "Fix forward", "history": "I WAIT", "say": "Fixed forward, as told."},
    ]
    model = bot.real_agent("claude", steps)
    rule = {"name": "alert", "when": {"source": "alerts"}, "prompt": "Look.", "tell": True}
    with Receiver() as receiver:
        receiver.status = 503
        bot.config |= {
            "sources": {"alerts": {"token": "a-token"}},
            "rules": [rule | {"repo": bot.project.name}],
            "channels": {"ops": {"url": receiver.url}},
        }
        bot.start()
        event = {"id": "1", "type": "alert.fired", "subject": "db-7"}
        assert bot.api("POST", "/v1/events", "a-token", json=event).status_code == 202
        until(lambda: [t["state"] for t in bot.state()["threads"]] == ["waiting"], "the wait")
        until(lambda: bot.state()["hosts"][0]["used"] == 0, "the slot to be free")

        bot.stop_gateway(kill=True)
        receiver.status = 200
        bot.start_gateway()
        link = link_in(receiver.wait_for("Roll back?"))
        [question] = json.loads(bot.forgebot("inbox", "--json").stdout)
        assert (question["title"], question["options"][1]) == ("Roll back?", "Fix forward")
        assert httpx.get(link).status_code == 200
        assert httpx.post(link, data={"choice": "Fix forward"}).status_code == 200
        assert httpx.post(link, data={"choice": "Roll back"}).status_code == 410
        receiver.wait_for("Fixed forward, as told.")
        assert len(receiver.having("Roll back?")) == 1
    assert not model.saw("/answer/")
    until(lambda: [t["state"] for t in bot.state()["threads"]] == ["idle"])


async def test_the_operators_assistant_looks_answers_and_stops(bot):
    bot.script(f"""case "$PROMPT" in *"The answer: "*) await never;; *) {ASK};; esac""")
    bot.start()
    bot.done(issue := bot.ask())
    program, *arguments = bot.command("mcp")
    server = StdioServerParameters(command=program, args=arguments, env=bot.installed.env())
    async with Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return json.loads(result.content[0].text)

        assert all(tool.name in questions.mcp.__doc__ for tool in (await client.list_tools()).tools)
        assert [thread["ref"] for thread in (await call("status"))["threads"]] == [bot.ref(issue)]
        [question] = (await call("inbox"))["questions"]
        assert (await call("answer", id=question["id"], choice=2))["answer"] == "Fix forward"
        again = await client.call_tool("answer", {"id": question["id"], "choice": 1})
        assert (again.is_error, "already answered" in again.content[0].text) == (True, True)
        emitted = await call("emit", type="deploy.done", id="7", data={"version": 2})
        assert emitted == {"id": "7", "duplicate": False, "rules": []}
        assert bot.api("GET", "/v1/events").json()["events"][0]["type"] == "deploy.done"
        bot.reached("never")
        assert (await call("stop", thread=bot.ref(issue)))["last_result"] == "cancelled"


def test_a_script_asks_and_is_answered_from_the_command_line(bot):
    bot.script("true")
    bot.start()
    asking = ["ask", "Deploy \x1b[2J?", "--option", "Yes", "--option", "No"]
    assert bot.forgebot(*asking, "--timeout", "0.1").returncode == 4
    name = bot.forgebot(*asking).stdout.strip()
    assert "\x1b" not in (listing := bot.forgebot("inbox").stdout)
    assert listing.count("Deploy") == 1
    assert bot.forgebot("answer", name, "maybe").returncode == 1
    assert bot.forgebot("answer", name, "yes").returncode == 0
    assert bot.forgebot("inbox", name, "--wait").stdout == "Yes\n"

    name = bot.forgebot(*asking).stdout.strip()
    assert bot.forgebot("resolve", name, "not today").returncode == 0
    assert bot.forgebot("inbox", name, "--wait").returncode == 3
