"""Two people sign in through a real forge in Chromium, and each sees and stops only their own."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.support.browser import chromium, tab
from tests.web.team import register, set_right


def sign_in(page, site, person, url):
    """The forge's own pages are no concern of ours, and may have neither script nor style."""
    page.route(f"{site.url}/assets/**", lambda route: route.fulfill(body=""))
    page.goto(url)
    page.get_by_role("link", name="Sign in with").click()
    page.locator("[name=user_name]").fill(person.login)
    page.locator("[name=password]").fill(site.gitea.password)
    page.keyboard.press("Enter")
    page.locator("#authorize-app").click()
    expect(page.locator("header .role")).to_have_text(person.login)


def test_two_people_each_see_their_own_until_the_forge_says_otherwise(deploy, site):
    bot = deploy(private=True)
    bob = site.create_user("bob")
    his = site.create_repo(bot.alice, bot.bot, bob, private=True)
    carol = site.create_user("carol")
    set_right(site, bot.project, carol, "write")
    bot.forge["allowed_users"] = [bot.alice.login, bob.login]
    bot.forge |= register(site, bot.alice, f"{bot.url}/login/home/callback")
    bot.script('echo "at work"; case "$PROMPT" in *endless*) await never;; esac')
    bot.start()
    site.add_webhook(his, f"{bot.url}/webhooks/home")
    hers = site.open_issue(bot.alice, bot.project, f"{bot.handle} go", "Carol's concern")
    issue = site.open_issue(bob, his, f"{bot.handle} endless", "Bob's concern")
    bot.done(hers)
    bot.reached("never")
    his_run, her_run = (f"{bot.url}/runs/{bot.thread(each)['run']}" for each in (issue, hers))

    with chromium() as browser, tab(browser) as bobs, tab(browser) as carols:
        sign_in(carols, site, carol, bot.url)
        expect(carols.locator("#threads .title")).to_have_text(["Carol's concern"])
        carols.goto(his_run)
        expect(carols.get_by_role("heading")).to_have_text("Not found")

        sign_in(bobs, site, bob, his_run)
        expect(bobs.locator("#transcript")).to_contain_text("at work")
        assert bobs.request.get(her_run).status == 404
        with bobs.expect_response("**/stop"):
            bobs.get_by_role("button", name="Stop").press("Enter")
        bot.status(issue, f"Stopped by {bob.login}")

        carols.goto(bot.url)
        set_right(site, bot.project, carol, None)
        path = bot.private / "data/forgebot.sqlite3"
        with closing(sqlite3.connect(path, timeout=60)) as db, db:
            aged = "json_set(CAST(standing AS TEXT), '$.at', 0)"
            db.execute(f"UPDATE sign_ins SET standing = CAST({aged} AS BLOB)")
        expect(carols.get_by_text("No threads yet")).to_be_visible()
        carols.get_by_role("button", name="Sign out").click()
        expect(carols.get_by_role("link", name="Sign in with")).to_be_visible()
