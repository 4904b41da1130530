"""The page's forms as the server takes them: sent twice, late, too long or unconfirmed."""

import asyncio
import html
import re
from pathlib import Path

import msgspec
import pytest

import forgebot
from forgebot.app.schema import METADATA
from forgebot.model.state import Repeatable, ThreadState
from forgebot.services.questions.choices import LONGEST_TEXT
from tests.web import stage
from tests.web.scene import Scene

NOT_THE_PAGE = ("/v1/", "/webhooks/", "/mcp")
# These store no action. Their own test is below.
SIGNING = {"/login", "/logout"}


@pytest.fixture
async def scene(web):
    return Scene(web)


@pytest.fixture
async def post(web):
    csrf = await web.sign_in()

    async def send(path, once="key", **fields):
        return await web.http.post(path, data={"csrf": csrf, "once": once, **fields})

    return send


async def everything(web):
    def read(db):
        rows = db.connection().execute
        return {name: set(rows(table.select())) for name, table in METADATA.tables.items()}

    return await web.gateway.db.read(read)


@pytest.mark.both_databases
async def test_every_form_is_carried_out_once_however_often_it_is_sent(web, scene, post):
    retriable = msgspec.json.encode(ThreadState(last_request=Repeatable(("m",), None)))
    await web.add(stage.thread(1, run="t1-1"), stage.run("t1-1", ended_at=None, result=None))
    await web.add(stage.thread(2, run="t2-1", state=retriable), stage.run("t2-1"))
    await web.add(stage.at_work(3))
    await scene.open_room()
    ann = await scene.join("Ann")
    approval = await ann("request_approval", action="deploy", details="Now.", maxWaitMs=0)
    one, two, three = [await scene.ask(f"Question {n}?", "Yes") for n in range(3)]
    room = "/rooms/team"
    forms = {
        "/runs/{run}/stop": ("/runs/t1-1/stop", {}),
        "/runs/{run}/retry": ("/runs/t2-1/retry", {}),
        "/runs/{run}/steer": ("/runs/t3-1/steer", {"text": "Faster"}),
        "/pause": ("/pause", {}),
        "/resume": ("/resume", {}),
        "/hosts/{host}/drain": ("/hosts/local/drain", {}),
        "/hosts/{host}/resume": ("/hosts/local/resume", {}),
        "/agents/{agent}/wake": ("/agents/codex/wake", {}),
        "/inbox/{id}/answer": (f"/inbox/{one}/answer", {"choice": "Yes"}),
        "/inbox/{id}/resolve": (f"/inbox/{two}/resolve", {"confirmed": "yes"}),
        "/answer/{token}": (scene.link(three), {"choice": "Yes"}),
        **{
            f"/rules/{{rule}}/{verb}": (f"/rules/nightly/{verb}", {})
            for verb in ("run", "pause", "resume")
        },
        "/rooms/{room}/post": (f"{room}/post", {"text": "Hello"}),
        "/rooms/{room}/approvals": (f"{room}/approvals", {"git_push": "on"}),
        "/rooms/{room}/approvals/{id}": (
            f"{room}/approvals/{approval['approvalId']}",
            {"choice": "Approve"},
        ),
        **{
            f"/rooms/{{room}}/{verb}": (f"{room}/{verb}?member=Ann", {})
            for verb in ("pause", "resume", "mute", "unmute", "remove", "close")
        },
        "/rooms/{room}/revoke/{secret}": (f"{room}/revoke/{scene.room['secret_id']}", {}),
    }
    routes = {route.path for route in web.app.routes if "POST" in (route.methods or ())}
    of_the_page = {path for path in routes if not path.startswith(NOT_THE_PAGE)}
    assert of_the_page == forms.keys() | SIGNING, "Give every form of the page a case here."

    for count, (path, fields) in enumerate(forms.values(), 1):
        first = await post(path, next="/inbox?page=2", **fields)
        after = await everything(web)
        again = await post(path, next="/inbox?page=2", **fields)
        if path.startswith("/answer/"):
            assert all("Your answer is stored" in each.text for each in (first, again))
        else:
            assert [each.headers.get("location") for each in (first, again)] == [
                "/inbox?page=2"
            ] * 2, (path, first.text, again.text)
        assert len(after["sent_forms"]) == count, path
        assert await everything(web) == after, path


def test_every_form_in_a_template_carries_a_key():
    forms = [
        (file.name, form)
        for file in Path(forgebot.__file__).parent.rglob("templates/*.html")
        for form in re.findall(r'<form[^>]*method="post".*?</form>', file.read_text(), re.S)
    ]
    # The page that asks for confirmation passes on the fields that it was sent.
    assert {name for name, form in forms if "form_fields(" not in form} == {
        "login.html",
        "confirm.html",
    }
    assert [name for name, form in forms if "maxlength" in form] == []


async def test_a_key_is_spent_only_by_what_was_done_with_it(web, scene, post):
    async def said():
        messages = (await scene.api("GET", "/rooms/team"))["messages"]
        return [each["text"] for each in messages if each["kind"] == "human"]

    assert (await post("/rooms/team/post", text="One")).status_code == 404
    await scene.open_room()
    await asyncio.gather(*(post("/rooms/team/post", text="One") for _ in range(4)))
    assert await said() == ["One"]
    await post("/rooms/team/post", text="Two")
    await post("/rooms/team/post", "another key", text="Two")
    assert await said() == ["One", "Two", "Two"]


async def test_signing_in_and_out_twice_ends_as_once(web):
    old = await web.sign_in()
    await web.sign_in()
    assert (await web.http.get("/")).status_code == 200
    for _ in range(2):
        assert (await web.http.post("/logout", data={"csrf": old})).status_code == 303
        assert (await web.http.get("/")).status_code == 401


async def test_a_late_click_is_told_what_won_and_changes_nothing(web, scene, post):
    name = await scene.ask("Add an index?", "Yes", "No")
    await scene.api(
        "POST", f"/questions/{name}/answer", {"choice": "No", "text": "Not now"}, person="bo"
    )
    for verb in ("answer", "resolve"):
        late = await post(f"/inbox/{name}/{verb}", choice="Yes", text="my words")
        assert late.status_code == 409
        assert "“Add an index?” was already answered by bo: No\nNot now" in late.text
        assert "my words" in late.text
    await web.add(stage.thread(1, run="t1-1"), stage.run("t1-1"))
    stop = await post("/runs/t1-1/stop")
    assert (stop.status_code, "had already ended: done" in stop.text) == (409, True)
    assert (await web.get("/v1/thread", name="t1"))["settled"]


async def test_text_arrives_whole_or_is_refused_and_shown(scene, post):
    name, longest = await scene.ask("Why?"), "🙂\r\n" + "🙂" * (LONGEST_TEXT - 2)
    for verb in ("answer", "resolve"):
        refused = await post(f"/inbox/{name}/{verb}", text=longest + "!", confirmed="yes")
        assert "up to 20,000 characters" in refused.text
        assert "🙂" * (LONGEST_TEXT - 2) + "!" in refused.text
    await post(f"/inbox/{name}/answer", text=longest)
    assert (await scene.question(name))["answer"] == longest.replace("\r", "")
    await scene.open_room()
    assert (await post("/rooms/team/post", text="Hi", channel="c" * 61)).status_code == 400


async def test_a_filter_uses_all_its_words(web):
    await web.add(stage.thread(1, title="a b c d e f g h"))
    assert (await web.get("/v1/state", q="a b c d e f g h zebra"))["threads"] == []
    assert "up to 64 words" in (await web.ask("GET", "/v1/state", q="a " * 65)).text


@pytest.mark.parametrize("choice", ["Approve", "1", " approve."])
async def test_without_a_script_a_merge_is_confirmed_on_a_page(web, scene, post, choice):
    name = await scene.ask_to_merge(7, "Drop <b>the</b> cache")
    for path in (f"/inbox/{name}/answer", scene.link(name)):
        asking = await post(path, choice=choice, text="Fine")
        assert "Merge “Drop &lt;b&gt;the&lt;/b&gt; cache” (#107)" in asking.text
        assert (await scene.question(name))["state"] == "open"
    fields = dict(re.findall(r'name="(\w+)" value="(.*?)"', asking.text))
    await web.http.post(html.unescape(re.search('action="(.*?)"', asking.text)[1]), data=fields)
    question = await scene.question(name)
    assert (question["answer"], question["remark"]) == ("Approve", "Fine")


async def test_an_edit_needs_its_instruction_by_every_route(scene, post):
    await scene.open_room()
    ann = await scene.join("Ann")
    asked = await ann("request_approval", action="deploy", details="Now.", maxWaitMs=0)
    name = asked["question"]
    paths = (
        f"/rooms/team/approvals/{asked['approvalId']}",
        f"/inbox/{name}/answer",
        scene.link(name),
    )
    for path in paths:
        assert "Edit needs a remark" in (await post(path, choice="Edit")).text
    await scene.api("POST", f"/questions/{name}/answer", {"choice": "Edit"})
    assert "They gave no instruction" in (await ann("read_messages"))["messages"][-1]["text"]


async def test_an_ended_card_is_kept_only_where_it_was_shown(web, scene, post):
    own, other = await scene.ask_to_merge(1, "Mine"), await scene.ask_to_merge(2, "Theirs")
    await web.add(stage.run("t1-1"))
    form = (await web.http.get("/runs/t1-1")).text.partition(f"/inbox/{own}/answer")[2]
    wanted = html.unescape(re.search('name="next" value="(.*?)"', form)[1])
    sent = await post(f"/inbox/{own}/answer", choice="Reject", next=wanted)
    assert sent.headers["location"] == f"/runs/t1-1?keep={own}#question-{own}"
    for path, shown in (
        (f"/runs/t1-1?keep={own},{other}", [own]),
        ("/runs/t1-1", []),
        (f"/inbox?keep={own},unknown", [own, other]),
        ("/inbox", [other]),
        ("/inbox?state=answered", [own]),
    ):
        page = (await web.http.get(path)).text
        assert re.findall(r'id="question-(\w+)"', page) == shown, path
