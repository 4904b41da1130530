"""The commands that look, and `pause` and `resume`."""

import json
import re
import subprocess
from contextlib import closing

import pytest
from sqlmodel import Session
from typer.main import get_command

from forgebot.cli import app, output, remote
from forgebot.config.load import load
from forgebot.store.database import DATABASE_NAME, open_sqlite
from forgebot.store.tables import ThreadRow
from tests.support.tools import CHECKOUT
from tests.support.waiting import PATIENCE
from tests.web import stage


def printed(bot, *arguments):
    done = bot.forgebot(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_operator_with_no_configured_token_looks_into_a_run(bot, site):
    del bot.config["server"]["admin_token"], bot.config["server"]["viewer_token"]
    bot.script("exit 75", "busy")
    bot.script(r"await one; printf 'start\033]0;title\007\n'; seq 30000; echo the-end")
    secret = bot.folder / "forge.token"
    secret.write_text(bot.forge["token"])
    bot.forge["token"] = {"file": str(secret)}
    bot.start()
    secret.unlink()
    assert str(bot.private / "data" / "admin.token") in bot.log
    title = "[red]Red[/red] \x1b[2J\u202e :smile:"
    issue = site.open_issue(bot.alice, bot.project, f"{bot.handle} count", title)
    unheard = site.open_issue(site.create_user("eve"), bot.project, f"{bot.handle} me too")
    bot.reached("one")

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(bot.command("pause", "--wait"), **options) as pausing:
        assert pausing.stderr.readline() == "Paused. Waiting for the runs under way: 1\n"
        bot.release("one")
        assert "Runs still under way: 0." in pausing.communicate(timeout=PATIENCE)[0]
    assert "forgebot why" in bot.done(issue)

    status = printed(bot, "status")
    assert status.startswith("Paused.")
    assert r"[red]Red[/red] \x1b[2J\u202e :smile:" in status
    assert "is unavailable; tried again in" in status
    [run] = json.loads(printed(bot, "runs", bot.ref(issue), "--json", "-n", "9" * 20))
    story = printed(bot, "why", run["id"])
    for part in ("busy is unavailable", "script starts", " 20000\n", "the-end", "unknown"):
        assert part in story
    assert "\x1b" not in status + story
    assert "not in allowed_users" in printed(bot, "why", bot.ref(unheard))
    usage = [line.split() for line in printed(bot, "usage", "--by", "agent").splitlines()]
    # The run fell back, and counts once.
    assert ["busy", "0", *["unknown"] * 3] in usage
    assert ["script", "1", *["unknown"] * 3] in usage
    assert printed(bot, "resume").startswith("Resumed.")
    assert "action='pause' person=" in bot.log
    assert f"event='result' run='{run['id']}' detail='done' thread='{bot.ref(issue)}'" in bot.log

    missing = bot.forgebot("why", "no\x1bsuch")
    assert missing.stderr == "forgebot: No thread or run is called no\\x1bsuch.\n"
    bot.stop_gateway()
    down = bot.forgebot("status")
    assert (down.returncode, "no gateway answers at" in down.stderr) == (1, True)


def test_status_as_json_has_every_page_even_while_threads_move(bot, monkeypatch):
    bot.script("true")
    bot.start(webhook=False, bridge=False)
    count = remote.PAGE + 5
    engine = open_sqlite(bot.private / "data" / DATABASE_NAME, writes=True)

    def write(change):
        with Session(engine) as db, db.begin():
            change(db)
        engine.dispose()

    write(lambda db: db.add_all(stage.thread(number)[0] for number in range(count)))
    state = json.loads(printed(bot, "status", "--json"))
    assert (len(state["threads"]), state["next_page"]) == (count, None)
    assert state.keys() == bot.state().keys()

    with closing(remote.GatewayClient(load(bot.config_path).server)) as gateway:
        get = gateway.get

        def get_after_a_change(path, **query):
            if query.get("page") == 2:
                write(lambda db: setattr(db.get(ThreadRow, "t0"), "updated_at", count))
            return get(path, **query)

        monkeypatch.setattr(gateway, "get", get_after_a_change)
        found = [thread["id"] for thread in gateway.state()["threads"]]
    assert sorted(found) == sorted(f"t{number}" for number in range(count))


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("a\r\nb\tc", "a\nb\tc"),
        ("over\rwrite\b\x9b2J\0", r"over\rwrite\x08\x9b2J\x00"),
        ("\u2028\u2067\udc80", r"\u2028\u2067\udc80"),
        ("naïve 日本語 👩\u200d💻", "naïve 日本語 👩\u200d💻"),
    ],
)
def test_text_cannot_command_the_terminal(text, safe):
    assert output.lines(text) == safe


def test_a_narrow_terminal_cuts_nothing_from_a_table(capsys, monkeypatch):
    rows = [["home:alice/widgets#12", "queued", "Every slot is taken."], ["日本", "idle", "Title"]]
    output.table(["thread", "state", "detail"], rows, prose=True)
    assert capsys.readouterr().out.splitlines()[1:] == [
        "home:alice/widgets#12  queued  Every slot is taken.",
        "日本                   idle    Title",
    ]
    monkeypatch.setattr(output, "_UNLIMITED", 40)
    output.table(["thread", "state", "detail"], rows[:1], prose=True)
    assert capsys.readouterr().out.splitlines()[1:] == [
        "home:alice/widgets#12  queued",
        "  Every slot is taken.",
    ]


def test_the_manual_lists_every_command():
    manual = (CHECKOUT / "docs/reference/commands.md").read_text()
    assert [name for name in get_command(app).commands if f"| `{name}" not in manual] == []


def test_the_manual_lists_every_option():
    lines = (CHECKOUT / "docs/reference/commands.md").read_text().splitlines()

    def lacking(name, command):
        for below, each in getattr(command, "commands", {}).items():
            yield from lacking(f"{name} {below}", each)
        start = "| `--" if name == "init" else f"| `{name}"
        listed = " ".join(line for line in lines if line.startswith(start))
        for option in (each.opts for each in command.params if each.opts[0].startswith("-")):
            if not any(re.search(rf"[`\[]{spelling}\b", listed) for spelling in option):
                yield name, option[0]

    commands = get_command(app).commands
    assert [gap for name in commands for gap in lacking(name, commands[name])] == []
