"""Work that has waited is checked against today's rights and today's forge, on a real Gitea."""

import time

from forgebot.features.rules.starting import AT_ONCE_SECONDS
from tests.rules.rig import Ruled
from tests.support.waiting import until

AGENT = """
    echo "$PROMPT" >> "$SHARED/prompts"
    case "$PROMPT" in
    *decide*) forgebot-agent ask "Go on?" --option Proceed --option Halt >&2 ;;
    *linger*) forgebot-agent later 1s the-note >&2; await lingering ;;
    esac
    echo finished
"""


def reload(bot):
    before = bot.log.count("config reloaded")
    bot.write_config()
    until(lambda: bot.log.count("config reloaded") > before, "the reload")


def queued(bot, topic, count=1):
    """Wait until the thread has taken that many messages that have not run."""

    def has_them():
        with bot.database() as db:
            rows = db.execute(
                "SELECT ref FROM messages JOIN threads ON threads.id = thread_id "
                "WHERE messages.state = 'open'"
            )
            return [ref for (ref,) in rows].count(bot.ref(topic)) == count

    until(has_them, "the messages to be queued")
    return topic


def test_what_was_taken_back_or_is_no_longer_allowed_does_not_run(bot):
    site, alice = bot.site, bot.alice
    bob, carol = site.create_user("bob"), site.create_user("carol")
    org = site.gitea.create_org(alice, f"org-{alice.login}")
    team = site.gitea.create_team(org, "crew", [carol, bot.bot])
    bot.forge |= {"allowed_users": [alice.login, bob.login], "allowed_teams": [f"{org}/crew"]}
    bot.script(AGENT)
    bot.start()
    repo = f"/repos/{bot.project.name}"

    asking = site.open_issue(bob, bot.project, f"{bot.handle} decide")
    bot.done(asking)
    planning = site.open_issue(bob, bot.project, f"{bot.handle} linger")
    bot.reached("lingering")
    site.comment(bob, planning, f"{bot.handle} lapsed-behind")
    queued(bot, planning, 3)
    bot.api("POST", "/v1/pause").raise_for_status()
    bot.say(asking, "Proceed")
    bot.status(asking, "paused", run=2)

    mixed = site.open_issue(alice, bot.project)
    deleted, edited = bot.tell(mixed, "lapsed-deleted"), bot.tell(mixed, "lapsed-edited")
    site.comment(bob, mixed, f"{bot.handle} lapsed-removed")
    site.comment(carol, mixed, f"{bot.handle} lapsed-team")
    bot.tell(mixed, "still-wanted")
    queued(bot, mixed, 5)
    unsaid, gone = queued(bot, bot.ask("lapsed-body")), queued(bot, bot.ask("lapsed-issue"))

    site.delete_comment(alice, deleted)
    site.edit(alice, edited, f"{bot.handle} lapsed-reworded")
    site.edit(alice, unsaid, "I will do it myself.")
    site.gitea.api("DELETE", f"{repo}/issues/{gone.number}")
    site.gitea.api("DELETE", f"/teams/{team}/members/{carol.login}")
    bot.forge["allowed_users"] = [alice.login]
    reload(bot)
    bot.release("lingering")
    bot.api("POST", "/v1/resume").raise_for_status()

    status = bot.status(mixed, "Done")
    for words in (
        "comment was deleted",
        "was edited",
        f"{bob.login} is no",
        f"{carol.login} is no",
    ):
        assert words in status
    assert "I did not start on the following" in bot.answers(mixed)[0]
    bot.status(unsaid, "Cancelled.*the text was edited")
    bot.status(asking, f"Cancelled.*{bob.login} is no longer an allowed user", run=2)
    assert bot.status(planning, "Done").count(f"{bob.login} is no longer an allowed user") == 2
    until(lambda: bot.thread(gone)["state"] == "idle")
    assert "the issue was deleted" in bot.forgebot("why", bot.ref(gone)).stdout
    prompts = (bot.shared / "prompts").read_text()
    assert "still-wanted" in prompts
    assert not any(words in prompts for words in ("lapsed-", "the-note", "The answer: "))


def test_a_hidden_repository_waits_and_a_retry_keeps_authors_and_agents(bot):
    site, bob = bot.site, bot.site.create_user("bob")
    bot.project = site.create_repo(bot.alice, bot.bot, bob, private=True)
    bot.forge["allowed_users"] += [bob.login]
    bot.script('echo "$PROMPT" > "$SHARED/one"; await go; echo from-one', "one")
    bot.script('echo "$PROMPT" > "$SHARED/two"; echo from-two', "two", listed=False)
    bot.start()
    bot.api("POST", "/v1/pause").raise_for_status()
    issue = bot.ask("first-task")
    bot.status(issue, "paused")
    access = f"/repos/{bot.project.name}/collaborators/{bot.bot.login}"
    site.gitea.api("DELETE", access)
    bot.api("POST", "/v1/resume").raise_for_status()
    until(lambda: "cannot see the repository" in (bot.thread(issue)["reason"] or ""))
    site.gitea.api("PUT", access, {"permission": "write"})
    bot.reached("go")

    site.comment(bob, issue, f"{bot.handle}:two second-task")
    queued(bot, issue, 2)
    assert bot.forgebot("stop", bot.ref(issue)).returncode == 0
    until(lambda: bot.thread(issue)["state"] == "idle")
    bot.release("go")
    bot.api("POST", "/v1/thread/retry", params={"name": bot.ref(issue)}).raise_for_status()
    until(lambda: (t := bot.thread(issue))["state"] == "idle" and t["run"].endswith("-3"))
    one, two = ((bot.shared / name).read_text() for name in ("one", "two"))
    assert ("first-task" in one, "second-task" in one, "second-task" in two) == (True, False, True)
    runs = [f"{bot.thread(issue)['id']}-{number}" for number in (1, 2, 3)]
    stopped, first, second = (bot.forgebot("why", run).stdout for run in runs)
    assert f"Dropped the message from {bob.login} for two" in stopped
    assert (f"from {bot.alice.login}" in first, f"from {bob.login}" in second) == (True, True)


def test_a_held_rule_job_needs_its_label_and_its_assignment(installed, gitea):
    with Ruled.made(installed, gitea) as bot:
        site, alice = bot.site, bot.alice
        when = {"source": "home", "types": ["issue.labelled", "issue.assigned"]}
        bot.config["rules"] = [bot.rule("watch", "Watched.", when=when)]
        bot.start()
        bot.api("POST", "/v1/pause").raise_for_status()
        bot.cli("rules", "pause", "watch")
        unlabelled, unassigned, kept = (site.open_issue(alice, bot.project) for _ in range(3))
        site.label(alice, unlabelled, "go")
        site.assign(alice, unassigned, bot.bot)
        site.label(alice, kept, "go")
        until(lambda: len(bot.events()) == 3)
        site.label(alice, unlabelled, "go", remove=True)
        path = f"/repos/{bot.project.name}/issues/{unassigned.number}"
        site.gitea.api("PATCH", path, {"assignees": []})
        latest = max(event["at"] for event in bot.events())
        until(lambda: time.time() > latest + AT_ONCE_SECONDS, "the jobs to count as having waited")
        bot.cli("rules", "resume", "watch")
        bot.status(unlabelled, "paused")
        bot.api("POST", "/v1/resume").raise_for_status()
        bot.status(unlabelled, "Cancelled.*the label that asked for it was removed")
        bot.status(unassigned, "Cancelled.*the assignment that asked for it was taken back")
        bot.done(kept)
        assert len(bot.prompts("Watched.")) == 1
