"""A run's page in Chromium, with real agents on a real forge, bridge and gateway."""

import re

import pytest
from playwright.sync_api import expect

from forgebot.reports import words
from tests.support.browser import chromium, sign_in, tab
from tests.support.deployment import ADMIN_TOKEN
from tests.support.scripted_model import TOKENS_IN, TOKENS_OUT

WAIT = 'touch "$SHARED/{0}.reached"; until [ -e "$SHARED/{0}" ]; do sleep .05; done'
PUSH = (
    "git add -A; git commit -qm Fruit; git push -q; echo . | forgebot-agent pr --title 'Add fruit'"
)
ANSWER = "## Done\n\nAdded **bananas** to `fruit.txt`.\n\n![plot](http://127.0.0.1:9/plot.png)"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_a_run_is_steered_from_a_phone_meets_a_limit_and_tells_its_story(
    bot, site, browser, offline
):
    codex = bot.real_agent(
        "codex",
        [
            {"shell": f"echo apple > fruit.txt; seq 1000 1300; echo {ADMIN_TOKEN}"},
            {"history": "BANANA", "limit": {"kind": "usage", "reset_in": 7200}},
            {"shell": WAIT.format("steer"), "times": 0},
        ],
    )
    edit = {"file_path": "fruit.txt", "old_string": "apple", "new_string": "banana"}
    claude = bot.real_agent(
        "claude",
        [
            {"when": "BANANA", "tool": "Read", "input": {"file_path": "fruit.txt"}},
            {"tool": "Edit", "input": edit},
            {"shell": f"{PUSH}; {WAIT.format('checks')}"},
            {"say": ANSWER},
        ],
    )
    bot.start()
    issue = bot.ask("add some **fruit**")
    bot.reached("steer")
    with tab(browser, viewport={"width": 390, "height": 800}, has_touch=True) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        sign_in(page, f"{bot.url}/runs/{bot.thread(issue)['run']}", ADMIN_TOKEN)
        transcript, changes = page.locator("#transcript-items"), page.locator("#changes")
        expect(page.locator("#request .prose strong")).to_have_text("fruit")
        expect(changes).to_contain_text(re.compile(r"fruit.txt\s+new\s+not committed"))
        expect(changes.locator(".added")).to_have_text("+apple")

        page.get_by_label("Steer the agent").fill("Make it BANANA")
        page.get_by_role("button", name="Send").tap()
        expect(transcript.locator(".said-prompt").last).to_contain_text("Make it BANANA")
        expect(page.get_by_label("Steer the agent")).to_have_value("")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        bot.release("steer")
        bot.reached("checks")
        expect(transcript.locator(".said-edit .removed")).to_have_text("-apple")
        expect(transcript.locator(".said-edit .added")).to_have_text("+banana")
        bot.release("checks")
        assert "Steered by `operator`" in bot.status(issue, "Done")
        assert codex.saw("Make it BANANA")

        expect(page.locator("#heading .state")).to_have_text("done")
        expect(page.locator("#steer")).to_have_count(0)
        expect(transcript.locator(".said-text h4")).to_have_text("Done")
        expect(page.locator("#work .pull")).to_contain_text(re.compile(r"#\d+ Add fruit\s+open"))
        expect(page.locator("#work .push")).to_contain_text(f"1 commit to forgebot/{issue.number}")
        expect(changes.locator(".added")).to_have_text("+banana")
        expect(changes.locator(".state")).to_have_count(0)
        attempts = page.locator("#attempts li")
        expect(attempts.first).to_contain_text(re.compile(r"codex\s*usage limit"))
        spent = bot.api("GET", "/v1/run", params={"name": bot.ref(issue)}).json()
        answered = len(codex.turn_requests) - 1 + len(claude.turn_requests)
        assert spent["input_tokens"] == answered * TOKENS_IN
        shown = words.amount(answered * (TOKENS_IN + TOKENS_OUT))
        expect(page.locator("#facts")).to_contain_text(re.compile(rf"Tokens\s*{shown}"))
        expect(attempts.last).to_contain_text(re.compile(r"cost \$0\.0*[1-9]"))

        # The terminal showed only ten of these lines.
        page.get_by_label("Search the transcript").fill("1150")
        expect(page.locator("#transcript-note")).to_contain_text("match")
        expect(transcript.locator(".said-result .typed").first).to_contain_text("1149\n1150")
        transcript.locator(".said-result").get_by_text("Show in place").first.click()
        expect(transcript.locator(".sought")).to_contain_text("1300\n***")
        expect(transcript.locator(".said-heading").first).to_contain_text(bot.ref(issue))
        assert ADMIN_TOKEN not in page.content()
        assert [url for url in requested if not url.startswith(bot.url)] == []
