"""Runs in a room, on a real Gitea, bridge and gateway."""

import json
import threading

from tests.support.waiting import until

PUBLISH = """
echo {0} > shared.txt && git add -A && git commit -qm {0} --allow-empty &&
git push -q origin HEAD && echo Done. | forgebot-agent pr --title {0} && echo OPEN''ED
"""
"""It can be repeated, and only its output has the word by which a script sees that it worked."""
FILE = {"paths": ["shared.txt"]}


def room_of(bot):
    [room] = bot.api("GET", "/v1/rooms").json()["rooms"]
    return bot.api("GET", f"/v1/rooms/{room['id']}").json()


def test_claude_and_codex_contend_for_a_file_and_both_pull_requests_arrive(bot, site, offline):
    bot.runs["room"], codex_waits = True, threading.Event()
    claude = bot.real_agent(
        "claude",
        [
            {"tool": "claim_files", "input": FILE},
            {"when": "Granted", "shell": 'until [ -e "$SHARED/asked" ]; do sleep .05; done'},
            {"when": "Another agent, issue-2", "shell": PUBLISH.format("first")},
            {"when": "OPENED", "tool": "release_files", "hold": codex_waits},
            {"say": "First is done."},
        ],
    )
    codex = bot.real_agent(
        "codex",
        [
            {"tool": "claim_files", "input": {"paths": ["*.txt"]}},
            {"when": "PREVENTED", "shell": PUBLISH.format("second")},
            {"when": "held by issue-1", "tool": "request_handoff", "input": {"path": "shared.txt"}},
            # The room's steer may make Codex drop a reply and ask again, so these stay usable.
            # It may also come after the pull request, when it must not start the work again.
            {"history": "OPENED", "say": "Second is done.", "times": 0},
            {"when": "Granted", "shell": PUBLISH.format("again"), "times": 0},
            {"when": "is released", "tool": "claim_files", "input": FILE, "times": 0},
            {"when": "wait_for_update", "tool": "wait_for_update", "times": 0},
            {"when": "latestSeq", "tool": "wait_for_update", "times": 0},
        ],
    )
    bot.start()
    first = bot.ask("change the shared file")
    until(lambda: claude.saw("Granted"), "the first claim")
    second = site.open_issue(bot.alice, bot.project, f"{bot.handle}:codex change it too")

    def is_steered():
        return "steered by" in bot.statuses(first)[0].lower()

    until(is_steered, "the hand-off to reach the holder's run", pause=0.2)
    bot.release("asked")
    until(lambda: claude.saw("OPENED"), "the first pull request")
    until(lambda: room_of(bot)["participants"][1]["status"] == "listening", pause=0.2)
    assert [(m["name"], m["brand"]) for m in room_of(bot)["participants"]] == [
        ("issue-1", "claude"),
        ("issue-2", "codex"),
    ]
    codex_waits.set()

    assert (bot.done(first), bot.done(second)) == ("First is done.", "Second is done.")
    assert codex.saw("shared.txt is released")
    assert (len(bot.answers(first)), len(bot.answers(second))) == (1, 1)
    pulls = site.pulls(bot.project)
    assert sorted(pulls) == ["forgebot/1", "forgebot/2"], codex.turn_requests[-1]
    assert (room_of(bot)["participants"], room_of(bot)["claims"]) == ([], [])

    merged, closed = pulls["forgebot/1"], pulls["forgebot/2"]
    path = f"/repos/{bot.project.name}/pulls/{merged.number}"
    until(lambda: site.gitea.api("GET", path)["mergeable"], pause=0.2)
    site.gitea.api("POST", f"{path}/merge", {"Do": "merge"})
    site.set_open(bot.alice, closed, False)
    for words in ("of issue-1 was merged", "of issue-2 was closed without"):
        until(lambda words=words: words in json.dumps(room_of(bot)["messages"]), words, pause=0.2)


def test_a_command_agents_push_is_held_to_the_pause_and_to_approval(bot):
    bot.script(r"""
        attempt() { git push -q 2>&1 | grep -Eo 'paused|cover \w+|needs a person' || echo pushed; }
        case "$PROMPT" in
        *"You asked for approval"*)
            touch other; git add other; git commit -qm more; attempt; git reset -q --hard HEAD~
            attempt; git commit -q --allow-empty -m unseen; attempt;;
        *)
            echo log > "$TMPDIR/a.log"; touch mine; git add mine; git commit -qm work
            forgebot-agent room | grep -c '^claim_files {paths: array'
            forgebot-agent room send_message '{"text": "hi"}' --attach "$TMPDIR/a.log" >/dev/null
            file=$(forgebot-agent room read_messages | grep -o 'att_\w*' | head -1)
            forgebot-agent room --fetch "$file"
            await paused; attempt; await resumed; attempt
            forgebot-agent room request_approval --json \
                '{"action": "git_push", "details": "my work", "files": ["mine"], "maxWaitMs": 0}' |
                grep -o pending;;
        esac
    """)
    bot.start()
    options = ("--repo", bot.project.name, "--approve", "git_push", "--json")
    made = json.loads(bot.forgebot("room", "create", "team", *options).stdout)
    assert (made["repo"], made["session_id"][:14]) == (f"home:{bot.project.name}", "forgebot_room_")
    issue = bot.ask()
    for step, verb in (("paused", "pause"), ("resumed", "resume")):
        bot.reached(step)
        bot.api("POST", f"/v1/rooms/team/{verb}").raise_for_status()
        bot.release(step)
    bot.status(issue, r"\*\*Done\*\*")
    question, answer = bot.answers(issue)
    assert "asks to approve: git_push" in question
    assert answer.splitlines() == ["1", "log", "paused", "needs a person", "pending"]
    assert "my work" in bot.forgebot("room", "show", "team").stdout
    bot.say(issue, "approve")
    assert bot.done(issue, run=2) == "cover other\nneeds a person\npushed\nneeds a person"
    assert bot.git("log", "-1", "--format=%s", f"forgebot/{issue.number}") == "work"
