"""The final status is true, whatever the agent does or says."""

import re
import threading

from tests.support.waiting import until

GREEN = "✅ **Done**"
FORGETS = "seq 3 >made && git add made && git commit -qm Made"
FINISHES = "git push -q origin HEAD && echo Text. | forgebot-agent pr --title Made"
REMINDER = "has not reached the forge"


def test_claude_is_reminded_of_a_forgotten_push(bot, site, offline):
    bot.runs["setup"], was_read = ["touch", "from-setup"], threading.Event()
    model = bot.real_agent(
        "claude",
        [
            {"tool": "ToolSearch", "input": {"query": "select:TaskCreate"}},
            {"tool": "TaskCreate", "input": {"subject": "Tell @alice", "description": "Soon"}},
            {"shell": FORGETS, "hold": was_read},
            {"say": "All pushed."},
            {"when": REMINDER, "shell": FINISHES},
            {"say": "Now it is."},
        ],
    )
    bot.start()
    issue = bot.ask()
    assert "0 of 1 done:\n\n- ⬜ `Tell @alice`" in bot.status(issue, "checklist")
    bot.say(issue, "Thanks!")  # It steers nothing, but is news in the thread.
    was_read.set()
    assert bot.done(issue) == "All pushed."
    assert "Thanks!" not in model.turn_requests[-1].history
    branch, [status] = f"forgebot/{issue.number}", bot.statuses(issue)
    tip, pull = bot.git("rev-parse", branch), site.pulls(bot.project)[branch]
    link = re.search(rf"Pull request: \[#{pull.number}\]\(<http\S+/{pull.number}>\)", status)
    assert status.startswith(GREEN)
    assert f"Pushed 1 commit to `{branch}`, now at {tip[:10]}: 1 file changed, +3 -0." in status
    assert re.search(r"tokens in, \d+ out · \$[\d.]+</sub>", status)

    more = "echo 4 >>made; git commit -qam More; git push -q; git commit -qm Kept --allow-empty"
    model.add({"shell": more}, {"say": "Pushed again."}, {"say": "One commit is to stay here."})
    bot.tell(issue, "go on")
    assert bot.done(issue, 2) == "Pushed again."
    status = bot.statuses(issue)[1]
    assert status.startswith("⚠️ **Done**, but **not everything is pushed**")
    assert f"Left in the workspace: 1 unpushed commit on `{branch}`." in status
    assert "1 file changed, +1 -0." in status
    assert "One commit is to stay here." in status
    assert link[0] in status
    assert "Thanks!" in model.turn_requests[-1].history
    assert len(bot.answers(issue)) == 2


def test_background_work_a_subagent_and_a_cut_reply_end_truly(bot, offline):
    work = f"until [ -e $SHARED/go ]; do sleep .05; done; {FORGETS} && git push -q origin HEAD"
    steps = [{"shell": f"touch $SHARED/go.reached; {work}", "background": True}]
    steps += [{"say": "I will report back."}, {"when": "completed", "say": "It is pushed."}]
    model = bot.real_agent("claude", steps)
    bot.start()
    issue = bot.ask()
    bot.reached("go")
    with bot.terminal(bot.aaau("-n", bot.ref(issue), "-r")) as watcher:
        watcher.expect("Waiting for")
        bot.release("go")
    assert bot.done(issue) == "It is pushed."
    assert bot.statuses(issue)[0].startswith(GREEN)
    assert "Pushed 1 commit" in bot.statuses(issue)[0]

    searching = threading.Event()
    model.add(
        {"subagent": "SEARCH-ALL"},
        {"when": "Async agent launched", "say": "I will report back."},
        {"when": "SEARCH-ALL", "hold": searching, "say": "FOUND-IT"},
        {"when": "FOUND-IT", "say": "It is in a.py."},
    )
    bot.tell(issue, "search")
    until(lambda: model.saw("Async agent launched"), "the subagent to start")
    searching.set()
    assert bot.done(issue, 2) == "It is in a.py."
    assert "Nothing changed in the code." in bot.statuses(issue)[1]

    model.add({"shell": "touch draft"}, {"say": "The first half", "finish": "cut", "times": 0})
    bot.tell(issue, "go on")
    assert "Left in the workspace: untracked `draft`." in bot.status(issue, "Failed", 3)


def test_refused_pushes_are_named_and_colour_reaches_no_comment(bot, site):
    bot.script(r"""
        red=$(printf '\033[31mred\033[0m')
        echo "reply $red" | forgebot-agent reply >/dev/null
        forgebot-agent api POST issues/1/comments --data '{"body": "api \u001b[31mred"}' >/dev/null
        git commit -qm Made --allow-empty
        git push -q origin HEAD:refs/tags/v1
        git push -q origin HEAD
        echo "final $red"
    """)
    rule = {"rule_name": "forgebot/*", "enable_push": False}
    site.gitea.api("POST", f"/repos/{bot.project.name}/branch_protections", rule)
    bot.start()
    issue = bot.ask()
    bot.done(issue)
    [status] = bot.statuses(issue)
    assert status.startswith("⚠️")
    assert "A push to `refs/tags/v1` was refused: `a run may not push tags`." in status
    assert re.search(r"A push to `forgebot/1` was refused: `.*protected branch", status)
    assert "Pushed" not in status
    assert "```text\nfinal red\n```" in status
    assert sorted(bot.answers(issue)) == ["api red", "reply red"]
