"""Bases, merges and closes on a real Gitea. The agent runs the last `$ ` line of its prompt."""

import re

from forgebot.model.grant import OWN_NAMESPACE
from tests.support.waiting import until

AGENT = """
    work() { echo $1 > $1; git add $1; git commit -qm $1; }
    propose() { git push -q origin HEAD && forgebot-agent pr --title Work < /dev/null > /dev/null; }
    printf '%s' "$PROMPT" > $SHARED/prompt
    eval "$(sed -n 's/^\\$ //p' <<< "$PROMPT" | tail -1)"
    git branch --show-current
"""


def api(bot, method, path, body=None):
    return bot.site.gitea.api(method, f"/repos/{bot.project.name}{path}", body, user=bot.alice)


def squash(bot, pull, **options):
    """The forge takes a moment to find a pull request mergeable."""
    path = f"/api/v1/repos/{bot.project.name}/pulls/{pull.number}/merge"

    def is_merged():
        body = {"Do": "squash", **options}
        return bot.site.gitea.request("POST", path, body, user=bot.alice).is_success

    until(is_merged, "the merge", pause=0.3)


def proposed(bot, branch, base):
    """Return a branch's open pull request, and the subjects of its commits."""
    pull = bot.site.pulls(bot.project)[branch]
    assert api(bot, "GET", f"/pulls/{pull.number}")["base"]["ref"] == base
    return pull, bot.git("log", "--format=%s", f"{base}..{branch}").split()


def test_work_goes_on_after_squash_merges_between_runs_and_during_one(bot, site):
    site.commit(bot.project, "released", "x", new_branch="release/1")
    bot.runs["base_branch"] = "missing"
    bot.script(AGENT)
    bot.start()
    body = f"{bot.handle} go\n$ test -e released && work one && work two && propose; work three"
    api(bot, "POST", "/issues", {"title": "A task", "body": body, "ref": "refs/heads/release/1"})
    unbased = bot.ask()
    issue = type(unbased)(bot.project, "issue", 1)
    assert bot.done(issue) == "forgebot/1"
    first, commits = proposed(bot, "forgebot/1", "release/1")
    assert commits == ["two", "one"]

    # The gateway is down, and hears nothing of the merge.
    bot.status(unbased, "Failed")
    assert re.search("`missing` does not exist.*`base_branch`", bot.answer(unbased))
    bot.stop_gateway()
    squash(bot, first, delete_branch_after_merge=True)
    bot.start_gateway()
    script = """propose; await merged; work four; git push origin HEAD 2> $SHARED/push
        git push -q origin HEAD:forgebot/1-again; git switch -qc forgebot/1-again
        forgebot-agent pr --title Again < /dev/null 2> $SHARED/pr; git switch -q -
        eval "$(grep -o 'git fetch origin &&[^`]*' $SHARED/push)" >&2; propose"""
    bot.tell(first, "more\n$ " + script.replace("\n", ";"))
    bot.reached("merged")
    assert "was merged, so work starts afresh" in (bot.shared / "prompt").read_text()
    second, commits = proposed(bot, "forgebot/1-2", "release/1")
    assert commits == ["three"]
    merged = bot.git("rev-parse", "forgebot/1-2")
    squash(bot, second)
    bot.release("merged")
    assert bot.done(first) == "forgebot/1-3"
    assert "(1 commit) was carried over to `forgebot/1-2`" in bot.statuses(first)[0]
    assert "has been merged" in (bot.shared / "push").read_text()
    assert "forgebot/1-again repeats its commits" in (bot.shared / "pr").read_text()
    assert bot.git("rev-parse", "forgebot/1-2") == merged
    third, commits = proposed(bot, "forgebot/1-3", "release/1")
    assert commits == ["four"]

    # A person's own pull request from the bot's branch counts too, and so does protection.
    site.set_open(bot.alice, third, False)
    bot.tell(issue, "again\n$ work five; git push -q origin HEAD")
    assert bot.done(issue, 2) == "forgebot/1-4"
    theirs = {"title": "Mine", "head": "forgebot/1-4", "base": "release/1"}
    path = f"/api/v1/repos/{bot.project.name}/pulls"
    until(lambda: site.gitea.request("POST", path, theirs, user=bot.alice).is_success, pause=0.3)
    squash(bot, site.pulls(bot.project)["forgebot/1-4"], delete_branch_after_merge=True)
    api(bot, "POST", "/branch_protections", {"rule_name": "forgebot/1-5"})
    bot.tell(issue, "again\n$ work six; git push -q origin HEAD")
    assert bot.done(issue, 3) == "forgebot/1-5"
    assert "protected branch" in bot.statuses(issue)[2]
    assert "1 unpushed commit on `forgebot/1-5`" in bot.statuses(issue)[2]

    site.set_open(bot.alice, third, True)
    bot.tell(issue, "after all\n$ work seven; propose")
    assert bot.done(issue, 4) == "forgebot/1-3"
    assert proposed(bot, "forgebot/1-3", "release/1") == (third, ["seven", "four"])


def test_each_night_of_a_rule_proposes_only_its_own_work(bot, site):
    site.commit(bot.project, "developed", "x", new_branch="develop")
    bot.runs["base_branch"] = "develop"
    bot.config["sources"] = {"clock": {"token": "the-clocks-token"}}
    prompt = "Tidy up.\n$ work night-$(cat $SHARED/night); propose"
    rule = {"name": "nightly", "when": {"source": "clock"}, "prompt": prompt}
    bot.config["rules"] = [rule | {"repo": f"home:{bot.project.name}"}]
    bot.script(AGENT)
    bot.start(webhook=False)
    for night in range(1, 5):
        (bot.shared / "night").write_text(str(night))
        event = {"id": f"night-{night}", "type": "night"}
        bot.api("POST", "/v1/events", "the-clocks-token", json=event).raise_for_status()
        [branch] = until(lambda: site.pulls(bot.project), "the night's pull request", pause=0.3)
        until(lambda: not bot.api("GET", "/v1/rules").json()["rules"][0]["running"], pause=0.2)
        assert branch.startswith(f"{OWN_NAMESPACE}job-")
        pull, commits = proposed(bot, branch, "develop")
        assert commits == [f"night-{night}"]
        if night == 2:
            site.set_open(bot.alice, pull, False)
        else:
            squash(bot, pull, delete_branch_after_merge=night == 3)
    files = bot.git("ls-tree", "--name-only", "develop").split()
    assert files == ["README.md", "developed", "night-1", "night-3", "night-4"]


def test_an_amended_copy_of_a_merged_commit_is_not_proposed_again(bot, site):
    bot.script(AGENT)
    bot.start()
    script = """work one; propose; await merged; touch two; git add two
        git commit -q --amend --no-edit; git switch -qc forgebot/1-again; propose 2> $SHARED/pr
        eval "$(grep -o 'git fetch origin &&[^`]*' $SHARED/pr)" >&2; propose"""
    issue = bot.ask("go\n$ " + script.replace("\n", ";"))
    bot.reached("merged")
    squash(bot, site.pulls(bot.project)["forgebot/1"])
    bot.release("merged")
    assert bot.done(issue) == "forgebot/1-2"
    assert "forgebot/1-again repeats its commits" in (bot.shared / "pr").read_text()
    assert list(site.pulls(bot.project)) == ["forgebot/1-2"]
    assert bot.git("diff", "--name-only", "main...forgebot/1-2") == "two"


def test_a_later_run_takes_the_issues_branch_as_it_is_when_the_run_starts(bot, site):
    for name in ("one", "two"):
        site.commit(bot.project, "line", name, new_branch=f"release/{name}")
    bot.script("cat line || echo none")
    bot.start()
    issue = bot.ask()
    assert bot.done(issue) == "none"

    api(bot, "PATCH", f"/issues/{issue.number}", {"ref": "refs/heads/release/one"})
    bot.tell(issue, "again")
    assert bot.done(issue, run=2) == "one"

    bot.api("POST", "/v1/pause").raise_for_status()
    bot.tell(issue, "once more")
    bot.status(issue, "paused", run=3)
    api(bot, "PATCH", f"/issues/{issue.number}", {"ref": "refs/heads/release/two"})
    bot.api("POST", "/v1/resume").raise_for_status()
    assert bot.done(issue, run=3) == "two"
