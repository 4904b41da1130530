"""One pull request's month on a real Gitea, as a teammate sees it and as git holds it."""

import pytest

from tests.pull_requests.team import Team
from tests.support.waiting import PATIENCE, until

# The agent takes the next step of the story each time that it runs.
AGENT = """
    step=$(($(cat $SHARED/step) + 1)); echo $step > $SHARED/step
    printf '%s' "$PROMPT" > $SHARED/prompt
    commit() { echo "$2" > $1; git add $1; git commit -qm "$3"; }
    case $step in
    1)  commit greeting.txt Helo 'Add a greeting'
        git push -q origin HEAD
        echo 'Greets the user.' | forgebot-agent pr --title 'Add a greeting' >&2
        echo 'I added the greeting.' ;;
    2)  commit greeting.txt Hello 'Mend the spelling'
        git push -q origin HEAD
        echo 'Mended.' | forgebot-agent reply --to $(cat $SHARED/inline) >&2
        echo 'The spelling is right now.' ;;
    3)  commit usage.md 'Run it.' 'Describe the usage'
        await pushed
        git push -qf origin HEAD 2> $SHARED/refusal
        eval "$(grep -o 'git pull --no-rebase [^`]*' $SHARED/refusal) -q --no-edit" >&2
        git push -q origin HEAD
        echo 'I described the usage.' ;;
    4)  git fetch -q origin
        git merge -q origin/main >&2
        commit greeting.txt 'Hello and welcome' 'Merge main'
        git push -q origin HEAD
        echo 'I kept both greetings.' ;;
    5)  commit farewell.txt Bye 'Add a farewell'
        git push -q origin HEAD
        echo 'Says goodbye.' | forgebot-agent pr --title 'Add a farewell' >&2
        echo 'The farewell is in a new pull request.' ;;
    esac
"""


@pytest.mark.timeout(900)
def test_a_pull_requests_month(bot, site):
    alice, project = bot.alice, bot.project
    bot.runs["conflict_rounds"] = 1
    bot.script(AGENT)
    (bot.shared / "step").write_text("0")
    bot.start()
    team = Team(bot)

    def subjects(branch):
        team.fetch()
        return sorted(team.git("log", "--format=%s", f"main..{branch}"))

    def asked_for_review(pull, times):
        def count():
            events = team.read(f"/issues/{pull.number}/timeline")
            asked = [each for each in events if each["type"] == "review_request"]
            return [each["assignee"]["login"] for each in asked] == [alice.login] * times

        until(count, f"request {times} for review", pause=0.3)

    # It is opened, and tied to its issue and to who asked.
    issue = bot.ask("add a greeting")
    assert bot.done(issue) == "I added the greeting."
    first = site.pulls(project)["forgebot/1"]
    ties = f"Closes #1. Requested by @{alice.login}."
    assert team.read("/pulls/2")["body"].strip() == f"{ties}\n\nGreets the user."
    assert "/pulls/2" in bot.statuses(issue)[0]
    assert subjects("forgebot/1") == ["Add a greeting"]
    [credit] = team.git("log", "-1", "--format=%(trailers:key=Co-authored-by)", "forgebot/1")
    assert alice.login in credit
    assert team.site.gitea.api("GET", "/user", user=alice)["email"] not in credit
    asked_for_review(first, 1)

    # A review starts a round with no mention, and its remark is answered on its line.
    bot.api("POST", "/v1/pause").raise_for_status()
    remark = ("greeting.txt", 1, "A letter is missing.")
    [inline] = site.review(alice, first, "Nearly.", verdict="request_changes", inline=[remark])
    (bot.shared / "inline").write_text(inline.id)
    bot.api("POST", "/v1/resume").raise_for_status()
    assert bot.done(first) == "The spelling is right now."
    [reply] = [post for post in site.posts(first, bot.bot) if post.kind == "inline"]
    assert (reply.text.split()[0], reply.path, reply.line) == ("Mended.", "greeting.txt", 1)
    assert subjects("forgebot/1") == ["Add a greeting", "Mend the spelling"]
    asked_for_review(first, 2)

    # Alice pushes during a run. The agent forces, is refused, and does as the refusal says.
    bot.tell(first, "describe the usage")
    bot.reached("pushed")
    hers = site.commit(project, "notes.md", "By Alice.\n", branch="forgebot/1")
    bot.release("pushed")
    assert bot.done(first, 2) == "I described the usage."
    assert hers[:10] in (bot.shared / "refusal").read_text()
    assert bot.statuses(first)[1].startswith("✅")
    team.fetch()
    assert hers in team.git("rev-list", "forgebot/1")

    # The base moves into a conflict. One comment says so, and later that it is resolved.
    theirs = site.commit(project, "greeting.txt", "Welcome\n")
    until(lambda: "**Resolved.**" in "".join(bot.answers(first)), "the round", 5 * PATIENCE, 1)
    assert bot.done(first, 3) == "I kept both greetings."
    [notice] = [text for text in bot.answers(first) if "conflict" in text]
    assert "`greeting.txt`" in notice
    assert "0 files" not in bot.statuses(first)[2]
    team.fetch()
    assert {hers, theirs} <= {*team.git("rev-list", "forgebot/1")}
    assert not team.conflicts("forgebot/1")

    # A squash merge closes the issue.
    assert team.merge(first, "squash")
    until(lambda: team.read("/issues/1")["state"] == "closed", "the issue to close", pause=0.3)
    merged = team.fetch()
    assert team.files("main") == {"README.md", "greeting.txt", "notes.md", "usage.md"}
    assert team.git("show", "main:greeting.txt") == ["Hello and welcome"]

    # A follow-up starts from the base, and its pull request holds nothing else.
    bot.tell(first, "add a farewell too")
    assert bot.done(first, 4) == "The farewell is in a new pull request."
    fresh = "/pulls/2 was merged, so work starts afresh from `main`, on `forgebot/1-2`."
    assert fresh in bot.statuses(first)[3]
    assert fresh in (bot.shared / "prompt").read_text()
    assert "/pulls/3" in bot.statuses(first)[3]
    [(branch, second)] = site.pulls(project).items()
    assert (branch, subjects(branch)) == ("forgebot/1-2", ["Add a farewell"])
    assert team.git("rev-parse", f"{branch}^", "forgebot/1") == [
        merged["main"],
        merged["forgebot/1"],
    ]
    asked_for_review(second, 1)

    # Each run has one status and one answer. Only the inline reply and the notice are extra.
    counts = [(len(bot.statuses(at)), len(bot.answers(at))) for at in (issue, first, second)]
    assert counts == [(1, 1), (4, 6), (0, 0)]
