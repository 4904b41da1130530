"""Every way to mention the bot, by webhook, by polling and by both."""

import re
import time
from collections import Counter

import pytest

from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite
from tests.support.waiting import until

RECORD = 'echo "$PROMPT" | tee -a $SHARED/prompts | grep -o "WORD\\w*" >> $SHARED/heard; echo ok'


def heard(bot):
    path = bot.shared / "heard"
    return Counter(path.read_text().split() if path.exists() else [])


def rest(bot):
    """Until a mention that was written after everything else has been answered."""
    bot.settle()
    until(lambda: {t["state"] for t in bot.state()["threads"]} == {"idle"}, timeout=150, pause=0.2)


@pytest.mark.parametrize("ways", ["webhook", "polling", "both"])
def test_each_way_to_mention_gives_one_message(bot, site, ways):
    bot.forge["poll_seconds"] = 0 if ways == "webhook" else 1
    if ways == "polling":
        del bot.forge["webhook_secret"]
    bot.script(RECORD)
    site.commit(bot.project, "code.py", "a\nb\nc\n", new_branch="topic")
    old = bot.ask("WORDold")
    written = time.time()
    until(lambda: time.time() > written + 2.5, "the forge's clock, in whole seconds, to move on")
    bot.start(webhook=ways != "polling")
    at = bot.handle

    issue = bot.ask("WORDbody")
    bot.tell(issue, "WORDcomment")
    pull = site.open_pull(bot.alice, bot.project, "topic", f"{at} WORDpull")
    bot.tell(pull, "WORDconversation")
    site.review(bot.alice, pull, f"{at} WORDreview", inline=[("code.py", 1, "WORDnote")])
    [question] = site.review(bot.alice, pull, inline=[("code.py", 2, f"{at} WORDinline")])
    site.reply_inline(bot.alice, question, f"{at} WORDreply")
    site.draft_review(bot.alice, pull, [("code.py", 3, f"{at} WORDdrafted")])()
    site.retitle(bot.alice, old, "Touched, but not mentioned again")

    words = [
        "body",
        "comment",
        "pull",
        "conversation",
        "review",
        "note",
        "inline",
        "reply",
        "drafted",
    ]
    until(lambda: len(heard(bot)) == len(words))
    rest(bot)
    assert heard(bot) == {f"WORD{word}": 1 for word in words}
    with bot.database() as db:
        assert db.execute("select count(*) from messages where text like '%WORD%'").fetchone() == (
            8,
        )
    assert "On code.py, line 1:\nWORDnote" in (bot.shared / "prompts").read_text()
    until(
        lambda: (
            {(p.path, p.line) for p in site.posts(pull, bot.bot) if p.path}
            == {("code.py", 2), ("code.py", 3)}
        ),
        pause=0.5,
    )
    assert site.reactions(question, bot.bot) == ["eyes"]
    assert site.posts(old, bot.bot) == []


@pytest.mark.timeout(400)
def test_120_mentions_during_an_outage_all_run_once(bot, site):
    bot.forge["poll_seconds"] = 5
    bot.script(RECORD)
    bot.start()
    bot.settle()
    bot.stop_gateway(kill=True)
    late_project = site.create_repo(bot.alice, bot.bot)
    issues = [site.open_issue(bot.alice, project) for project in [bot.project] * 3 + [late_project]]
    for number in range(120):
        bot.tell(issues[number % 4], f"WORD{number}")
    bot.start_gateway()
    until(lambda: len(heard(bot)) == 120, timeout=150)
    rest(bot)
    assert heard(bot) == {f"WORD{number}": 1 for number in range(120)}


def test_a_polled_edit_gets_one_reply_and_a_failing_repository_holds_up_no_other(bot, site, faulty):
    bot.forge["poll_seconds"] = 0.5
    del bot.forge["webhook_secret"]
    broken = site.create_repo(bot.alice, bot.bot)
    faulty.fail("GET", f"/{broken.name}/issues", 500)
    bot.forge["allowed_teams"] = ["closed/team"]
    faulty.fail("GET", "/orgs/closed/teams", 403)
    bot.script(RECORD)
    bot.start(webhook=False)
    assert bot.http.post("/webhooks/home", content=b"{}").status_code == 401
    issue = site.open_issue(bot.alice, bot.project)
    comment = bot.say(issue, "fix it")
    bot.settle()
    written = time.time()
    until(lambda: time.time() > written + 1, "the forge's clock to move on")
    site.edit(bot.alice, comment, f"{bot.handle} WORDedited")
    assert "mention me in a new comment" in bot.answer(issue)
    site.edit(bot.alice, comment, f"{bot.handle} WORDedited again")
    late = bot.ask("WORDlate", broken)
    rest(bot)
    assert (len(bot.answers(issue)), heard(bot)) == (1, {})
    assert f"'poll failed' forge='home' repo='{broken.name}'" in bot.log
    with bot.database() as db:
        assert "/orgs/closed/teams: 403" in db.execute("select error from forges").fetchone()[0]

    faulty.heal()
    assert bot.done(late) == "ok"


def test_request_changes_and_failed_checks_start_rounds_until_a_person_is_needed(bot, site):
    bot.runs |= {"ci_fix_rounds": 1, "replies": "mentions"}
    bot.script("""
        echo $RANDOM >> code; git add code; git commit -qm x; git push -q
        forgebot-agent pr --title Work < /dev/null > /dev/null
        grep -o 'Changes are requested.*\\|On code, line 1:\\|These checks failed' <<< "$PROMPT"
        echo pushed
    """)
    bot.start()
    issue = bot.ask()
    bot.done(issue)
    branch = f"forgebot/{issue.number}"
    pull = site.pulls(bot.project)[branch]
    site.review(bot.alice, pull, "No.", verdict="request_changes", inline=[("code", 1, "Rename")])
    assert bot.done(pull) == "Changes are requested.\nOn code, line 1:\npushed"

    site.set_check(bot.project, bot.git("rev-parse", branch), "unit", "failure")
    assert bot.done(pull, 2) == "These checks failed\npushed"
    site.set_check(bot.project, bot.git("rev-parse", branch), "unit", "failure")
    assert "A person needs to look" in bot.answer(pull, 3)
    assert len(bot.statuses(pull)) == 2


def test_three_kinds_of_forge_at_once(deploy):
    with GitHubSite() as github, GitLabSite() as gitlab:
        bot = deploy()
        bot.script("""
            echo $RANDOM > code; git add code; git commit -qm x; git push -q
            forgebot-agent view | grep -q WORD && forgebot-agent api GET issues/1 > /dev/null &&
            forgebot-agent pr --title Work < /dev/null > /dev/null && echo /merge
        """)
        others = [bot.on("hub", github, app=True, poll_seconds=0.5), bot.on("lab", gitlab)]
        bot.start()
        gitlab.add_webhook(others[1].project, f"{bot.url}/webhooks/lab")
        until(lambda: "'pinned' forge='hub' kind='owner'" in bot.log)
        for each in (bot, *others):
            issue = each.ask("WORD")
            assert "/merge" in each.done(issue)
            pull = each.site.pulls(each.project)[f"forgebot/{issue.number}"]
            each.site.review(each.alice, pull, inline=[("code", 1, f"{each.handle} why?")])
            each.done(pull)
            assert [p.path for p in each.site.posts(pull, each.bot) if p.path] == ["code"]
        assert gitlab.commands_run == []
        refs = [thread["ref"] for thread in bot.state()["threads"]]
        assert sorted(re.sub(":.*", "", ref) for ref in refs) == ["home", "hub", "lab"]
        bot.stop_gateway()
