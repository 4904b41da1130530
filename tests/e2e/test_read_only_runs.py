"""What each real agent can do in a read-only run, in the sandbox and under its own account."""

import re
import tomllib

import pytest

from tests.support import agent_clis
from tests.support.scripted_model.replies import SHELL_TOOLS
from tests.support.tools import CHECKOUT

TRIAGE = tomllib.loads((CHECKOUT / "config/recipes/issue-triage.toml").read_text())["rules"][0]
LOOK_AROUND = """
echo "hi-$((6 * 7))"; git log -1 --format='by-%an'; forgebot-agent label Seen
touch in-checkout || echo "checkout-$?"; touch ~/notes/left || echo "notes-$?"
touch ~/left ~/.claude/left ~/.codex/left; touch "$TMPDIR/left" && echo "scratch-$?"
"""


@pytest.mark.timeout(900)
def test_each_agent_triages_without_a_shell_and_has_one_for_a_member(separated, site, offline):
    bot, stranger = separated, site.create_user("bob")
    (bot.bridge.home / "notes").mkdir()
    models, projects, bot.config["rules"] = {}, {}, []
    for agent in agent_clis.AGENTS:
        models[agent] = bot.real_agent(agent, [])
        projects[agent] = project = site.create_repo(bot.alice, bot.bot)
        older = site.open_issue(bot.alice, project, title="An OLDER report")
        for name in ("Bug", "Seen"):
            site.label(bot.alice, older, name)
        site.commit(project, "crash.py", "raise SystemExit('the CAUSE')\n")
        site.add_webhook(project, f"{bot.url}/webhooks/home")
        own = {"repo": f"home:{project.name}", "agent": agent}
        when = {"source": "home", "types": ["issue.labelled"], "labels": ["look", "again"]}
        look = {"when": when, "prompt": "Look around.", "access": "read", "resume": True}
        bot.config["rules"] += [
            TRIAGE | own | {"name": f"triage {agent}"},
            look | own | {"name": f"look {agent}"},
        ]
    bot.start(webhook=False)

    for agent, model in models.items():
        print("The agent is", agent)
        issue = check_triage(bot, stranger, projects[agent], model)
        check_a_members_run(bot, issue, model)
    assert not list(bot.bridge.home.rglob("left"))
    kept = bot.bridge.home / ".local/share/forgebot/conversations"
    files = [path for path in bot.bridge.home.rglob("*") if path.is_file()]
    talked = [path for path in files if b"Look around." in path.read_bytes()]
    assert talked
    assert [path for path in talked if kept not in path.parents] == []


def check_triage(bot, stranger, project, model):
    model.add(
        {"tool": "view"},
        {"when": "NOT an allowed user", "tool": "api", "input": {"path": "issues"}},
        {"when": "An OLDER report", "tool": "git_log", "input": {"path": "crash.py"}},
        {"when": bot.alice.login, "tool": "git_read", "input": {"path": "crash.py"}},
        {"when": "the CAUSE", "tool": "label", "input": {"names": ["Bug"]}},
        {"when": "Added: Bug", "tool": "reply", "input": {"text": "Which version?"}},
        {"when": "on its way", "say": "Triaged."},
    )
    issue = bot.site.open_issue(stranger, project, "It CRASHES.")
    bot.status(issue, r"\*\*Done\*\*")
    assert bot.site.labels(issue) == ["Bug"], model.turn_requests[-1]
    assert bot.answers(issue) == ["Which version?"]
    first = model.turn_requests[0]
    assert re.search(r"<(issue-data-\w+)>\nTitle: A task\n\nIt CRASHES.\n</\1>", first.history)
    assert "You have no shell." in first.history
    assert not {*SHELL_TOOLS, "write_stdin"} & set(first.tools)
    assert not [name for name in first.tools if name.endswith(("later", "api_write"))]
    return issue


def check_a_members_run(bot, issue, model):
    model.clear()
    model.add({"when": "You can run commands.", "shell": LOOK_AROUND}, {"say": "I LOOKED."})
    bot.site.label(bot.alice, issue, "look")
    assert bot.done(issue, 2) == "I LOOKED."
    seen = model.turn_requests[-1].latest
    for words in ("hi-42", f"by-{bot.alice.login}", "checkout-1", "notes-1", "scratch-0"):
        assert words in seen
    assert "Seen" in bot.site.labels(issue)
    assert "Triage this issue" not in model.turn_requests[-1].history

    model.add({"history": "I LOOKED.", "say": "I remember."})
    bot.site.label(bot.alice, issue, "again")
    assert bot.done(issue, 3) == "I remember."
