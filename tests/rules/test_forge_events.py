import pytest

from tests.rules.rig import Ruled, data_in
from tests.support.waiting import until


@pytest.mark.parametrize(("webhook", "poll_seconds"), [(True, 0), (False, 0.5), (True, 0.5)])
def test_an_allowed_users_event_runs_once_however_it_is_heard(
    installed, gitea, webhook, poll_seconds
):
    with Ruled.made(installed, gitea) as bot:
        site, bob = bot.site, bot.site.create_user("bob")
        when = {"source": "home", "types": ["issue.opened", "issue.labelled"], "labels": ["go"]}
        bot.config["rules"] = [bot.rule("watch", "Watched.", when=when)]
        bot.forge["poll_seconds"] = poll_seconds
        bot.start(webhook=webhook)
        strangers = site.open_issue(bob, bot.project)
        issue = site.open_issue(bot.alice, bot.project, "Seen <!-- hidden -->")
        assert bot.done(issue) == "finished"
        site.label(bot.alice, issue, "other")
        site.label(bot.bot, strangers, "go")
        site.label(bot.alice, issue, "Go")
        bot.done(issue, run=2)
        bot.settle()
        bot.drained()

        events = [data_in(prompt) for prompt in bot.prompts("Watched.")]
        here = [event for event in events if event["subject"] == bot.ref(issue)]
        assert [event["type"] for event in here] == ["issue.opened", "issue.labelled"]
        assert (here[0]["data"]["text"].strip(), here[1]["data"]["label"]) == ("Seen", "Go")
        assert bot.statuses(strangers) == []
        [refused] = [event for event in bot.events() if event["subject"] == bot.ref(strangers)]
        assert refused["note"] == f"{bob.login}: the user is not in allowed_users"


def test_a_strangers_event_can_only_reply_and_label(bot):
    site, bob = bot.site, bot.site.create_user("bob")
    site.label(bot.alice, site.open_issue(bot.alice, bot.project), "Bug")
    bot.settle()
    tries = {
        "touch file": "Read-only file system",
        "git push origin HEAD:refs/heads/forgebot/x": "push",
        'forgebot-agent api POST issues --data \'{"title": "t"}\'': "may write only with",
        "forgebot-agent later 1m again": "may not schedule",
        "forgebot-agent label invented": "No label is called 'invented'",
    }
    lines = [
        f'$ {{ {each} && echo WORKED; }} > "$SHARED/try{n}" 2>&1' for n, each in enumerate(tries)
    ]
    prompt = "\n".join([*lines, "$ forgebot-agent label; forgebot-agent label bug"])
    when = {"source": "home", "types": ["issue.opened"]}
    bot.use(bot.rule("open", prompt, when=when, anyone=True))
    issue = site.open_issue(bob, bot.project)
    assert bot.done(issue) == "Bug\nAdded: Bug\nfinished"
    assert site.labels(issue) == ["Bug"]
    for number, words in enumerate(tries.values()):
        said = (bot.shared / f"try{number}").read_text()
        assert words in said
        assert "WORKED" not in said


def test_a_failed_check_of_the_default_branch_starts_a_run(bot):
    bot.forge["poll_seconds"] = 0.5
    bot.config["rules"] = [
        bot.rule("red", "Red.", when={"source": "home", "types": "check.failed"})
    ]
    bot.stop_gateway()
    bot.start_gateway()
    commit = bot.site.commit(bot.project, "broken.py", "(")
    bot.site.set_check(bot.project, commit, "tests", "failure", "3 failed")
    data = data_in(until(lambda: bot.prompts("Red."))[0])["data"]
    assert (data["commit"], data["check"]["summary"]) == (commit, "3 failed")
