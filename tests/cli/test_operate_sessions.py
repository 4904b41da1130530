"""`attach`, `login` and `stop`, on a real bridge and gateway."""

import shutil
from contextlib import contextmanager

import pexpect
import pytest

from forgebot.cli.sessions import login_command
from forgebot.config.load import load
from forgebot.errors import ForgebotError
from tests.support.deployment import ADMIN_TOKEN
from tests.support.waiting import PATIENCE, until


@contextmanager
def typed(bot, *arguments, **env):
    """As the person, where there is one."""
    command = bot.command(*arguments)
    program, *rest = bot.person.command(*command) if bot.person else command
    options = {"env": bot.installed.env(**env), "timeout": PATIENCE, "cwd": "/"}
    with pexpect.spawn(program, rest, dimensions=(30, 200), **options) as terminal:
        yield terminal


def test_a_person_attaches_to_a_live_run_and_then_to_the_idle_thread(separated):
    bot = separated
    bot.script("echo left-behind > note; echo early words; await one")
    token_file = bot.private / "admin.token"
    token_file.write_text(ADMIN_TOKEN)
    bot.config["server"]["admin_token"] = {"file": str(token_file)}
    del bot.config["server"]["viewer_token"]
    bot.start()
    private = bot.config_path
    bot.config_path = shutil.copy(bot.config_path, bot.folder / "readable.toml")
    issue = bot.ask()
    bot.reached("one")
    name = bot.ref(issue).removeprefix("home:").upper()

    # The bridge's group is enough to watch, even with no config that the account can read.
    readable, bot.config_path = bot.config_path, private
    socket = {"AAAU_SOCKET": str(bot.bridge.socket)}
    with typed(bot, "attach", f"{bot.thread(issue)['url']}#issuecomment-1", **socket) as teammate:
        teammate.expect("early words")
        teammate.send("\x1dd")
        teammate.expect(pexpect.EOF)
    with typed(bot, "attach", "alice/other#1", **socket) as refused:
        refused.expect("no live session has that name, and this account cannot read .*/shell")
    bot.config_path = readable
    with typed(bot, "attach", name, "-r") as watcher:
        watcher.expect("read-only")
        watcher.expect("early words")
        bot.release("one")
        watcher.expect(pexpect.EOF)
    bot.done(issue)
    with typed(bot, "attach", name) as refused:
        refused.expect("no live session has that name, and no admin token.*FORGEBOT_ADMIN_TOKEN")
    with typed(bot, "attach", name, "-r", FORGEBOT_ADMIN_TOKEN=ADMIN_TOKEN) as refused:
        refused.expect("nothing is running")

    url = bot.thread(issue)["url"]
    with typed(bot, "attach", url, FORGEBOT_ADMIN_TOKEN=ADMIN_TOKEN) as terminal:
        terminal.expect("You have the controls")
        assert bot.thread(issue)["reason"] == f"{bot.person.name} has the controls."
        terminal.sendline("echo $(cat note) $(id -un); exit")
        terminal.expect(f"left-behind {bot.agent_account.name}")
        terminal.expect("What now")
        terminal.sendline("f")
        terminal.expect(pexpect.EOF)
    assert f"Finished by {bot.person.name}" in bot.status(issue, "Done", run=2)


def test_login_runs_in_the_agent_account_and_ends_the_cooldown(separated):
    bot = separated
    bot.script('[ -e "$SHARED/key" ] || exit 75; cat "$SHARED/key"')
    ask = 'printf "Code? "; read code; [ "$code" = 42 ] && echo "$(id -un) $WHERE" > "$SHARED/key"'
    bot.config["agents"]["script"] |= {"login": ["sh", "-c", ask], "env": {"WHERE": "here"}}
    bot.start()
    bot.config_path = shutil.copy(bot.config_path, bot.folder / "readable.toml")
    issue = bot.ask()
    bot.status(issue, "Waiting")

    for code, status, last_words in (("41", 1, "ended with status 1"), ("42", 0, "is cleared")):
        assert bot.state()["agents"][0]["cooldown_until"]
        with typed(bot, "login", "Script") as terminal:
            terminal.expect(r"Code\?")
            terminal.sendline(code)
            terminal.expect(last_words)
            assert terminal.wait() == status
    assert bot.done(issue) == f"{bot.agent_account.name} here"

    bot.stop_gateway()
    with typed(bot, "login", "script") as terminal:
        terminal.expect(r"Code\?")
        terminal.sendline("42")
        terminal.expect("no gateway answers")
        assert terminal.wait() == 0


def test_stop_returns_when_the_run_has_ended(bot):
    bot.script("await one")
    bot.start()
    issue = bot.ask()
    bot.reached("one")
    until(lambda: bot.thread(issue)["session"])

    stopped = bot.forgebot("stop", bot.ref(issue), env=bot.installed.env(SUDO_USER="@dana"))
    assert stopped.stdout == f"Stopped {bot.ref(issue)}.\n"
    thread = bot.thread(issue)
    assert (thread["state"], thread["last_result"]) == ("idle", "cancelled")
    assert "Stopped by _dana." in bot.status(issue, "Cancelled")
    assert "Nothing was running" in bot.forgebot("stop", thread["id"]).stdout

    # It would hold a slot, with nobody there.
    assert "needs a terminal" in bot.forgebot("attach", thread["id"], input="").stderr
    assert bot.thread(issue)["run"] == thread["run"]


def test_attach_waits_its_turn_and_opens_a_thread_that_has_no_agent(bot):
    bot.script("exit 75")
    bot.start()
    issue = bot.ask()
    bot.status(issue, "Waiting")
    bot.api("POST", "/v1/pause")
    with typed(bot, "attach", bot.ref(issue)) as terminal:
        terminal.expect("The operator has paused")
        bot.api("POST", "/v1/resume")
        terminal.expect("You have the controls")
        terminal.send("\x1dd")
        terminal.expect("detached")
    assert bot.thread(issue)["reason"].endswith("has the controls.")


CONFIG = """
[forges.home]
kind = "gitea"
url = "https://git.example.org"
token = { file = "unreadable" }
allowed_users = ["alice"]
allowed_repos = ["*"]

[agents.codex]
command = ["/opt/codex"]

[agents.codex.env]
CODEX_HOME = "/srv/codex"
OPENAI_API_KEY = "inline-secret"
HTTPS_PROXY = "http://me:password@proxy"
OTHER = { file = "unreadable" }

[agents.mine]
protocol = "command"
command = ["mine"]
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "forgebot.toml").write_text(CONFIG)
    return load(tmp_path / "forgebot.toml", with_secrets=False)


def test_the_login_command_reads_and_carries_no_secret(settings):
    assert login_command(settings, "claude") == ["claude", "auth", "login"]
    expected = "/usr/bin/env CODEX_HOME=/srv/codex /opt/codex login --device-auth"
    assert login_command(settings, "codex") == expected.split()


@pytest.mark.parametrize(
    ("agent", "cause"), [("mine", "set `login` under"), ("cloud", "expected one of claude")]
)
def test_a_login_that_cannot_be_run_names_the_cause(settings, agent, cause):
    with pytest.raises(ForgebotError, match=cause):
        login_command(settings, agent)
