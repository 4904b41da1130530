"""Assigning the bot and requesting its review start work with no mention, on a real Gitea."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.support import handing_over
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(600)

AGENT = """
    printf '%s' "$PROMPT" > "$SHARED/$(date +%s%N).prompt"
    case "$PROMPT" in
    *linger*) await lingering ;;
    *as-assigned*)
        for words in view "api GET issues/${FORGEBOT_LOCATION##*/}" "api GET issues"; do
            forgebot-agent $words
        done > "$SHARED/looked-up" ;;
    esac
    echo finished
"""


def prompts(bot, holding):
    texts = (path.read_text() for path in sorted(bot.shared.glob("*.prompt")))
    return [text for text in texts if holding in text]


def rows(bot, query):
    with bot.database() as db:
        return list(db.execute(query))


def acted_on(bot, count):
    """Wait until that many triggers are stored, and none of them waits."""
    query = "SELECT count(*), count(due_at) FROM triggers"
    until(lambda: rows(bot, query) == [(count, 0)], f"{count} triggers")


def test_assignments_by_webhook(bot):
    site, alice, carol = bot.site, bot.alice, bot.site.create_user("carol")
    site.gitea.add_collaborator(bot.project.name, carol)
    bot.script(AGENT)
    bot.config["agents"]["script"]["context"] = True
    bot.start()
    bot.api("POST", "/v1/pause").raise_for_status()

    plain = site.open_issue(alice, bot.project, "plain-task", "Plain title")
    refused = site.open_issue(alice, bot.project, "refused-task")
    strangers = site.open_issue(carol, bot.project, "as-assigned", "Honest title")
    commented = site.open_issue(alice, bot.project, "commented-task")
    stopped = site.open_issue(alice, bot.project, "linger")
    site.assign(carol, refused, bot.bot)
    bot.tell(commented, "please")
    for topic in (commented, plain, strangers, stopped):
        site.assign(alice, topic, bot.bot)
    site.edit(carol, strangers, "smuggled")
    site.retitle(carol, strangers, "smuggled")
    both = {"title": "Both", "body": f"{bot.handle} both-task", "assignees": [bot.bot.login]}
    site.gitea.api("POST", f"/repos/{bot.project.name}/issues", both, user=alice)
    acted_on(bot, 5)
    bot.api("POST", "/v1/resume").raise_for_status()

    bot.reached("lingering")
    handing_over.unassign(site, alice, stopped, bot.bot)
    site.assign(alice, stopped, bot.bot)
    bot.status(stopped, f"Cancelled.*Stopped by {alice.login}")
    bot.release("lingering")
    assert bot.done(stopped, run=2) == bot.done(plain) == bot.done(strangers) == "finished"
    bot.done(commented)
    until(lambda: prompts(bot, "both-task"))
    handing_over.unassign(site, alice, plain, bot.bot)
    acted_on(bot, 8)

    assert rows(bot, "SELECT count(*) FROM messages") == [(8,)]  # Six tasks and two stops.
    until(lambda: not rows(bot, "SELECT 1 FROM inbox"))
    assert not rows(bot, "SELECT 1 FROM posts WHERE text LIKE '%othing to stop%'")
    [prompt] = prompts(bot, "plain-task")
    assert "Title: Plain title\n\nplain-task" in prompt
    assert prompt.count("plain-task") == 1
    [prompt] = prompts(bot, "as-assigned")
    assert "Honest title" in prompt
    assert f"{carol.login}, who is not an allowed user" in prompt
    seen = (bot.shared / "looked-up").read_text()
    assert [seen.count(each) for each in ("Honest title", "as-assigned", "smuggled")] == [3, 3, 0]
    assert "Plain title" in seen
    assert prompts(bot, "smuggled") == prompts(bot, "refused-task") == []
    assert rows(bot, "SELECT author FROM ignored WHERE reason != ''") == [(carol.login,)]
    assert site.reactions(plain, bot.bot) == ["eyes"]


def test_assignments_by_polling_with_a_rule_and_after_an_upgrade(bot):
    site, alice, carol = bot.site, bot.alice, bot.site.create_user("carol")
    bot.script(AGENT)
    bot.forge["poll_seconds"] = 1
    bot.start(webhook=False)
    until(lambda: rows(bot, "SELECT 1 FROM repos WHERE cursor IS NOT NULL"))
    bot.stop_gateway()

    # As under an earlier release, which leaves a cursor and no time from which assignments count.
    old, edited = (site.open_issue(who, bot.project, "old-task") for who in (alice, carol))
    site.assign(alice, old, bot.bot)
    with closing(sqlite3.connect(bot.private / "data/forgebot.sqlite3")) as db, db:
        db.execute("DELETE FROM flags WHERE name LIKE 'triggers_since/%'")
    later_than(time.time() + 4)
    when = {"source": "home", "types": ["pull_request.assigned"], "assignees": [bot.bot.login]}
    bot.config["rules"] = [{"name": "look", "when": when, "prompt": "ruled-task", "access": "read"}]
    bot.start_gateway()
    until(lambda: rows(bot, "SELECT 1 FROM flags WHERE name LIKE 'triggers_since/%'"))
    until(lambda: rows(bot, "SELECT 1 FROM rules WHERE since IS NOT NULL"))
    bot.stop_gateway()

    site.assign(alice, edited, bot.bot)
    assigned_at = time.time()
    plain = site.open_issue(alice, bot.project, "polled-task")
    site.commit(bot.project, "a.txt", "a\n", new_branch="topic")
    ruled = site.open_pull(alice, bot.project, "topic")
    for topic in (plain, ruled):
        site.assign(alice, topic, bot.bot)
    later_than(assigned_at + 2)
    site.edit(carol, edited, "smuggled")
    bot.start_gateway()

    assert bot.done(plain) == bot.done(ruled) == "finished"
    assert "assign me again" in bot.answer(edited)
    acted_on(bot, 2)
    assert rows(bot, "SELECT count(*) FROM messages") == [(2,)]
    assert len(prompts(bot, "polled-task")) == len(prompts(bot, "ruled-task")) == 1


def later_than(moment):
    """Wait for the clock, since the forge stamps whole seconds."""
    until(lambda: time.time() > moment)
