"""The status page in Chromium, on a real forge, bridge and gateway."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, sign_in, tab
from tests.support.deployment import ADMIN_TOKEN, VIEWER_TOKEN

HOSTILE = "<img src=x onerror=alert(1)></title></pre><script>alert(2)</script> {{7*7}} &amp;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with tab(browser) as opened:
        yield opened


def test_a_run_is_followed_read_and_stopped_without_reloading(bot, site, browser, page):
    (bot.shared / "hostile").write_text(HOSTILE[:50])
    bot.script(f"""
        cat "$SHARED/hostile"; echo; echo {ADMIN_TOKEN}; await one; echo later words; await two
        case "$PROMPT" in *again*) await never;; esac
    """)
    bot.start()
    bot.api("POST", "/v1/pause")
    page.goto(bot.url)
    page.get_by_label("Admin or viewer token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("neither the admin token")
    sign_in(page, bot.url, ADMIN_TOKEN)
    expect(page.get_by_text("No threads yet")).to_be_visible()
    page.evaluate("window.neverReloaded = true")

    issue = site.open_issue(bot.alice, bot.project, f"{bot.handle} do {HOSTILE}", HOSTILE)
    row = page.locator("#threads tbody tr")
    expect(row.locator(".state")).to_have_text("queued")
    expect(row).to_contain_text("The operator has paused")
    expect(row.locator(".title")).to_have_text(HOSTILE)
    row.locator(".title").focus()

    with tab(browser, viewport={"width": 360, "height": 700}) as phone:
        sign_in(phone, f"{bot.url}/runs/{bot.thread(issue)['run']}", VIEWER_TOKEN)
        bot.api("POST", "/v1/resume")
        expect(row.locator(".state")).to_have_text("running")
        phone.locator("#session summary").click()
        terminal = phone.locator("#terminal")
        expect(terminal).to_contain_text(HOSTILE[:50])
        expect(phone.locator("#join")).to_contain_text(f"-n {bot.thread(issue)['session']}")
        bot.release("one")
        expect(terminal).to_contain_text("later words")
        expect(terminal).not_to_contain_text("Type to steer")
        expect(phone.get_by_role("button", name="Stop")).to_have_count(0)
        bot.release("two")
        expect(phone.locator(".is-answer .text")).to_have_text(f"{HOSTILE[:50]} *** later words")
        expect(phone.locator(".is-message .text")).to_contain_text(HOSTILE.removesuffix("amp;"))
        expect(phone.locator("main img, main script")).to_have_count(0)
        assert HOSTILE in phone.title()
        assert ADMIN_TOKEN not in phone.content()
        assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
        with phone.expect_download() as download:
            phone.get_by_text("Download the recording").click()
        header, *events = map(json.loads, download.value.path().read_text().splitlines())
        output = "".join(event[2] for event in events)
        assert (header["version"], "later words" in output) == (2, True)
        assert ADMIN_TOKEN not in output

    expect(row.locator(".state")).to_have_text("idle")
    expect(row.locator(".result")).to_have_text("done")
    expect(row.locator(".title")).to_be_focused()
    assert page.evaluate("window.neverReloaded")

    bot.tell(issue, "again")
    expect(row.locator(".state")).to_have_text("running")
    page.keyboard.press("Enter")
    state = page.locator("#heading .state")
    page.get_by_role("button", name="Stop").press("Enter")
    expect(state).to_have_text("cancelled")
    assert "Stopped by operator." in bot.status(issue, "Cancelled", run=2)
    bot.release("never")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#heading")).to_contain_text(re.compile(r"done.*run \w+-3"))
    expect(page).to_have_url(re.compile(r"/runs/\w+-3$"))


def test_under_a_prefix_it_filters_explains_and_outlasts_a_restart(bot, site, page):
    bot.config["server"]["public_url"] = home = f"{bot.url}/tools/bot"
    bot.script("echo fine")
    bot.start()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    sign_in(page, home, ADMIN_TOKEN)
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#paused")).to_be_visible()
    for title in ("Apples", "Pears"):
        topic = site.open_issue(bot.alice, bot.project, f"{bot.handle} go", title)
    site.comment(site.create_user("eve"), topic, f"{bot.handle} me too")
    titles = page.locator("#threads .title")
    expect(titles).to_have_count(2)
    page.keyboard.type("/pear")
    expect(titles).to_have_text(["Pears"])
    expect(page.locator("#ignored")).to_contain_text("not in allowed_users")
    expect(page.locator("#ignored .excerpt")).to_have_text(f"{bot.handle} me too")
    expect(page.locator("#filter")).to_be_focused()
    expect(page.locator("#filter")).to_have_value("pear")

    assert bot.stop_gateway() == 0
    assert "timeout graceful shutdown" not in bot.log
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    bot.start_gateway()
    expect(page.get_by_role("status")).to_have_text("Live")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#threads .result")).to_have_text(["done"])
    page.locator("#filter").clear()
    expect(page.locator("#threads .result")).to_have_text(["done", "done"])
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin or viewer token")).to_be_focused()
    assert [url for url in requested if not url.startswith(home)] == []


def test_a_question_is_answered_and_a_rule_paused(bot, page):
    bot.script("true")
    rule = {"name": "nightly", "when": {"cron": "0 0 29 2 *"}, "prompt": "Tidy."}
    bot.config["rules"] = [rule | {"repo": bot.project.name}]
    bot.start()
    sign_in(page, f"{bot.url}/inbox", ADMIN_TOKEN)
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    asked = {"text": HOSTILE, "options": [HOSTILE, "No"]}
    name = bot.api("POST", "/v1/questions", json=asked).json()["id"]
    expect(page.locator(".question h2")).to_have_text(HOSTILE)
    page.get_by_label("A remark").fill("with care")
    bot.api("POST", "/v1/questions", json={"text": "Another?"})
    expect(page.locator(".question")).to_have_count(2)
    page.get_by_role("button", name=HOSTILE).click()
    expect(page.locator(".question .outcome")).to_contain_text("answered by operator")
    question = bot.api("GET", f"/v1/questions/{name}").json()
    assert (question["answer"], question["remark"]) == (HOSTILE, "with care")

    page.get_by_role("link", name="Rules").click()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("Paused by")).to_be_visible()
    assert bot.api("GET", "/v1/rules").json()["rules"][0]["paused"]
