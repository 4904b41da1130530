"""In Chromium: a click or a key does what the person meant, whatever changes meanwhile."""

import asyncio

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, sign_in, tab
from tests.web import stage
from tests.web.scene import Scene

pytestmark = pytest.mark.slow

TAP_AFTER_A_MOVE = """async () => {
  const script = document.querySelector("script[src*=live]").src;
  const { steadily } = await import(script.replace("live.js", "patch.js"));
  const link = document.querySelector("#threads .title");
  const takesTap = () => {
    const { x, y } = link.getBoundingClientRect();
    return link.contains(document.elementFromPoint(x + 5, y + 5));
  };
  while (!takesTap()) await new Promise(requestAnimationFrame);
  steadily(() => (document.querySelector("#threads").style.marginTop = "40px"));
  return takesTap();
}"""


class Person:
    """One tab. The gateway runs on the test's event loop, which `do` reaches from this thread."""

    def __init__(self, page, loop):
        self.page, self._loop = page, loop
        self.toast = page.locator("#toast")

    def do(self, call):
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    def refresh(self):
        """Spares the wait for the page's routine refresh."""
        self.page.evaluate("document.dispatchEvent(new Event('outdated'))")

    def point_at(self, control):
        control.hover()
        return control.bounding_box()

    def click_there(self, box, **options):
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.click(*middle, **options)

    def freeze(self):
        """Loses the page's refreshes, so that it shows what is no longer so."""
        self.page.route("**/*keep=*", lambda route: route.abort())


def is_still_at(control, box):
    return control.bounding_box() == pytest.approx(box, abs=1)


async def browse(web, path, act):
    loop = asyncio.get_running_loop()

    def run():
        with chromium() as browser, tab(browser, agrees=False) as page:
            sign_in(page, f"{web.http.base_url}{path}", stage.ADMIN)
            act(Person(page, loop), page)

    await asyncio.to_thread(run)


async def test_the_inbox_holds_still_and_confirms_what_matters(web):
    scene = Scene(web)
    first, second, third = [await scene.ask_to_merge(n, f"Change {n}") for n in (1, 2, 3)]
    plain, other = [await scene.ask(text, "Yes", "No") for text in ("Index?", "Backups?")]
    free = await scene.ask("Why?")

    def act(me, page):
        def card(name):
            return page.locator(f"#question-{name}")

        def button(name, label):
            return card(name).get_by_role("button", name=label)

        def state(name):
            return me.do(scene.question(name))["state"]

        def answer(name, choice):
            me.do(scene.api("POST", f"/questions/{name}/answer", {"choice": choice}, person="bo"))
            me.refresh()

        def reply_to_dialog(control, is_yes):
            asked = []
            page.once("dialog", lambda dialog: asked.append(dialog))
            with page.expect_event("dialog"):
                control.click(no_wait_after=True)
            asked[0].accept() if is_yes else asked[0].dismiss()
            return asked[0].message

        # Someone else answers the card under the pointer, and a notice comes and goes above it.
        card(first).get_by_role("textbox").fill("my draft")
        box = me.point_at(button(first, "Approve"))
        me.do(scene.api("POST", "/pause"))
        answer(first, "Reject")
        expect(card(first).locator(".outcome")).to_contain_text("answered by bo")
        expect(page.locator("#paused")).to_be_attached()
        assert is_still_at(button(first, "Approve"), box)
        expect(button(first, "Approve")).to_be_disabled()
        me.click_there(box)
        box = me.point_at(button(second, "Approve"))
        me.do(scene.api("POST", "/resume"))
        me.refresh()
        expect(page.locator("#paused")).to_have_count(0)
        assert is_still_at(button(second, "Approve"), box)
        expect(card(first).get_by_role("textbox")).to_have_value("my draft")

        # A merge, and the end of a delivery, are spelt out first.
        assert "Merge “Change 2” (#102)" in reply_to_dialog(button(second, "Approve"), False)
        closing = reply_to_dialog(button(third, "and end the delivery"), False)
        assert "end the delivery of “Change 3”" in closing
        assert (state(second), state(third)) == ("open", "open")
        reply_to_dialog(button(second, "Approve"), True)
        expect(card(second).locator(".outcome")).to_contain_text("answered by operator")

        # A double click answers one question, and another card's draft outlasts it.
        long_text = "word " * 999 + "end"
        card(free).get_by_role("textbox").fill(long_text)
        box = me.point_at(button(plain, "Yes"))
        below = card(other).bounding_box()
        me.click_there(box)
        expect(card(plain).locator(".outcome")).to_contain_text("Yes")
        me.click_there(box, click_count=2)
        assert card(other).bounding_box()["y"] >= below["y"] - 1
        expect(card(free).get_by_role("textbox")).to_have_value(long_text)

        # Too much text is refused in place, and so is none.
        card(free).get_by_role("textbox").fill("x" * 20_001)
        button(free, "Send").click()
        expect(me.toast).to_contain_text("20,001 characters, and the limit is 20,000")
        card(free).get_by_role("textbox").fill("")
        button(free, "Send").click()
        expect(me.toast).to_contain_text("Nothing was sent, since the box is empty")
        card(free).get_by_role("textbox").focus()
        page.keyboard.insert_text(long_text)
        button(free, "Send").click()
        expect(card(free).locator(".outcome")).to_be_visible()
        assert me.do(scene.question(free))["answer"] == long_text

        # A click on a page that is out of date is told what won.
        me.freeze()
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
        assert state(other) == "open"
        answer(other, "No")
        button(other, "Yes").click()
        expect(me.toast).to_contain_text("“Backups?” was already answered by bo: No")

        # A channel's link confirms on a page of its own.
        page.set_viewport_size({"width": 380, "height": 700})
        page.goto(f"{web.http.base_url}{scene.link(third)}")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("heading")).to_contain_text("Merge “Change 3” (#103)")
        assert state(third) == "open"
        page.get_by_role("button", name="Confirm").click()
        expect(page.get_by_text("Your answer is stored")).to_be_visible()

    await browse(web, "/inbox", act)


async def test_a_room_and_a_rule_take_each_press_once(web):
    scene = Scene(web)
    await scene.open_room()
    ann, _ = await scene.join("Ann"), await scene.join("Bea")

    def act(me, page):
        def direct(verb, body=None, **query):
            me.do(scene.api("POST", f"/rooms/team/{verb}", body, **query))

        def said():
            messages = me.do(scene.api("GET", "/rooms/team"))["messages"]
            return [each["text"] for each in messages if each["kind"] == "human"]

        # The gateway takes a message, but its answer is lost.
        def lose_answer(route):
            route.fetch()
            route.abort()

        box, send = page.get_by_label("Your message"), page.get_by_role("button", name="Send")
        page.route("**/post", lose_answer, times=1)
        box.fill("Hello")
        send.click()
        expect(me.toast).to_contain_text("Send it again")
        expect(page.locator(".from-human")).to_have_count(1)
        send.click()
        expect(me.toast).to_contain_text("The second copy was ignored")
        expect(box).to_have_value("")
        assert said() == ["Hello"]

        # An approval arrives above the box that is being typed in.
        box.fill("Half a thou")
        place = box.bounding_box()
        asked = me.do(ann("request_approval", action="deploy", details="Now.", maxWaitMs=0))
        expect(page.locator("#approvals")).to_contain_text("Now.")
        assert is_still_at(box, place)
        me.do(scene.api("POST", f"/questions/{asked['question']}/answer", {"choice": "Reject"}))
        expect(page.locator("#approvals .outcome")).to_contain_text("Reject")

        # The button under the pointer neither turns into its opposite nor becomes another's.
        member = page.locator("#members li", has_text="Ann")
        mute = member.get_by_role("button", name="Mute", exact=True)
        place = me.point_at(mute)
        direct("mute", member="Ann")
        expect(mute).to_be_disabled()
        direct("remove", member="Ann")
        expect(member).to_have_attribute("data-gone", "")
        assert is_still_at(mute, place)
        me.click_there(place)
        page.mouse.move(2, 2)
        expect(member).to_have_count(0)
        [bea] = me.do(scene.api("GET", "/rooms/team"))["participants"]
        assert not bea["muted"]

        # A box that was touched follows the server again.
        gate = page.get_by_label("git_push")
        gate.check()
        gate.uncheck()
        direct("approvals", {"approvals": ["git_push"]})
        expect(gate).to_be_checked()

        # The draft outlasts the room, and the sign-in.
        direct("close")
        expect(send).to_be_disabled()
        page.context.clear_cookies()
        me.refresh()
        expect(me.toast).to_contain_text("You are signed out")
        expect(box).to_have_value("Half a thou")

        sign_in(page, f"{web.http.base_url}/rules", stage.ADMIN)
        page.get_by_role("button", name="Run now").dblclick()
        expect(page.locator("#rules")).to_contain_text("1 waiting")
        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_text("Paused by")).to_be_visible()
        assert me.do(scene.api("GET", "/rules"))["rules"][0]["waiting"] == 1

        # A list keeps its order under the pointer, and catches up when the pointer leaves.
        me.do(web.add(*(stage.thread(n, run=f"t{n}-1") for n in (1, 2))))
        me.do(scene.api("POST", "/pause"))
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#threads")).to_be_visible()
        expect(page.get_by_role("status")).to_have_text("Live")
        titles = page.locator("#threads .title")
        place = me.point_at(titles.first)
        me.do(scene.api("POST", "/resume"))
        me.do(web.add(stage.thread(3, run="t3-1")))
        me.refresh()
        expect(page.locator("#paused")).to_have_count(0)
        expect(page.locator("#threads .choices a").first).to_have_text("All 3")
        expect(titles).to_have_text(["Task 2", "Task 1"])
        assert is_still_at(titles.first, place)
        page.mouse.move(2, 2)
        expect(titles).to_have_text(["Task 3", "Task 2", "Task 1"])

        # A finger gives no warning, so what has only just moved takes no tap.
        assert page.evaluate(TAP_AFTER_A_MOVE) is False
        titles.first.hover()

    await browse(web, "/rooms/team", act)
