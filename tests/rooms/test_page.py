"""The overseer's page in Chromium."""

import asyncio

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, sign_in, tab
from tests.web import stage

HOSTILE = "<img src=x onerror=alert(1)></textarea><script>alert(2)</script> {{7*7}} &amp;"


@pytest.mark.slow
async def test_the_overseer_follows_pauses_and_decides(rig, secret, ann):
    await rig.listen()
    loop = asyncio.get_running_loop()

    def begin(call):
        return asyncio.run_coroutine_threadsafe(call, loop)

    def do(call):
        return begin(call).result()

    def oversee():
        with chromium() as browser, tab(browser) as page:
            sign_in(page, f"{rig.url}/rooms/team", stage.ADMIN)
            expect(page.locator("#members")).to_contain_text("model-a")
            assert do(ann.get_room_state())["overseer"]["watching"]

            page.get_by_label("Your message").fill("@Ann carry on")
            do(rig.join(secret, "X <b>", model=HOSTILE))
            do(ann.send_message(text=HOSTILE, threadId="<i>"))
            do(ann.claim_files(paths=["<u>.py"], reason=HOSTILE))
            do(ann.create_task(title=HOSTILE))
            do(ann.record_note(kind="issue", title="note", detail=HOSTILE))
            asking = begin(ann.request_approval(action="deploy", details=HOSTILE))
            for part in ("members", "messages", "claims", "tasks", "notes", "approvals"):
                expect(page.locator(f"#{part}")).to_contain_text(HOSTILE)
            assert page.locator("main :is(img, script, b, i, u)").count() == 0
            expect(page.get_by_label("Your message")).to_have_value("@Ann carry on")
            page.get_by_role("button", name="Send", exact=True).click()
            expect(page.locator(".from-human")).to_contain_text("carry on")

            page.get_by_role("button", name="Pause room").click()
            expect(page.locator("#room-paused")).to_be_visible()
            assert do(ann.refused("send_message", text="hi")) == "paused"

            page.get_by_label("A remark, if you like").fill("staging first")
            page.get_by_role("button", name="Edit").click()
            decided = asking.result()
            assert (decided["status"], decided["instruction"]) == ("edited", "staging first")
            assert decided["interrupts"][0]["text"] == "@Ann carry on"

            page.get_by_role("button", name="Resume room").click()
            page.get_by_role("button", name="Mute").first.click()
            expect(page.get_by_role("button", name="Unmute")).to_be_visible()
            assert do(ann.refused("send_message", text="hi")) == "muted"
            page.get_by_label("git_push").check()
            page.get_by_role("button", name="Save").click()
            expect(page.locator("#messages")).to_contain_text("requires approval for: git_push")

    await asyncio.to_thread(oversee)
