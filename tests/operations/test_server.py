"""`init` and the shipped units, on a throwaway server under a real systemd."""

import json
import re
import threading
from contextlib import closing

import httpx
import pexpect
import pytest

from forgebot.runs.posting import is_status
from tests.support import systemd
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea
from tests.support.waiting import PATIENCE, until

pytestmark = [pytest.mark.systemd, pytest.mark.timeout(600)]

# It answers with what it could do, in the sandbox and under the bridge's hardening.
AGENT = r"""#!/bin/sh
grep -q WAIT && { touch ~/reached; until [ -e ~/go ]; do sleep .05; done; }
echo "I am $(id -un), first process $(cat /proc/1/comm)"
python3 -m venv --without-pip "$TMPDIR/venv" && "$TMPDIR/venv/bin/python" -c 'print("built")'
/opt/tools/bin/node -e 'let n = 0; for (let i = 0; i < 1e7; i++) n += i; console.log("compiled")'
cat /etc/forgebot/home.token >/dev/null 2>&1 || echo 'no token'
git commit -q --allow-empty -m Work && git push -q origin HEAD && echo pushed
"""
STATE = """
find /etc/forgebot /etc/aaau /etc/systemd/system /etc/*.d/forgebot.conf /usr/local/bin \
    /var/lib/forgebot -maxdepth 1 ! -name 'forgebot.sqlite3*' -printf '%p %u %g %m\n' 2>&1 | sort
cat /etc/passwd /etc/group /etc/forgebot/* /etc/systemd/system/*.s* 2>&1 | sha256sum
"""


@pytest.fixture(scope="module")
def forge(installed):
    if obstacle := systemd.obstacle():
        pytest.skip(obstacle)
    with systemd.own_network(), Gitea(installed.forge) as gitea:
        site = GiteaSite(gitea)
        site.alice, site.bot = site.create_user("alice"), site.create_bot()
        yield site


@pytest.fixture(scope="module")
def staged(forge, tmp_path_factory):
    return systemd.stage(tmp_path_factory.mktemp("stage") / "forgebot")


@pytest.fixture
def server(staged, tmp_path):
    with systemd.Server(staged, tmp_path) as booted:
        yield booted


def init(server, forge, *options):
    answers = ["--url", forge.url, "--user", forge.alice.login, "--token-file", "-"]
    return server.forgebot("init", *answers, *options, input=forge.bot.token)


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def answer(forge, issue):
    def posted():
        return [post.text for post in forge.posts(issue, forge.bot) if not is_status(post.text)]

    return until(posted, "an answer", 2 * PATIENCE)[0]


def test_from_init_to_an_answered_mention_and_on_through_restarts(server, forge):
    alice, bot = forge.alice, forge.bot
    project = forge.create_repo(alice, bot, private=True)
    assert project.name in (said := succeeded(init(server, forge, "--repo", project.name)))
    assert f"sudo forgebot hook add {project.name}" in said
    assert f"@{bot.login} what does" in said
    assert bot.token not in said
    assert httpx.get("http://127.0.0.1:8080/healthz").is_success
    assert set(server.sh("stat -c '%U:%G %a' /etc/forgebot/*").split("\n")) == {"root:forgebot 640"}

    server.sh("cat > /usr/local/bin/mine && chmod 755 /usr/local/bin/mine", AGENT)
    table = 'sequence = ["mine"]\nvisible = ["/opt/tools"]\n'
    table += '[agents.mine]\nprotocol = "command"\ncommand = ["mine"]\n'
    server.sh("cat >> /etc/forgebot/forgebot.toml", table)
    before, bridge = server.sh(STATE), server.sh("systemctl show -P MainPID aaau")
    assert "is kept as it is" in succeeded(server.run("forgebot", "init"))
    assert server.sh(STATE) == before
    assert server.sh("systemctl show -P MainPID aaau") == bridge

    succeeded(server.run("forgebot", "hook", "add", project.name, input=alice.token))
    doctor = server.run("forgebot", "doctor", "--json", "--hook", project.name, input=alice.token)
    checks = json.loads(succeeded(doctor))["checks"]
    assert [check for check in checks if check["state"] != "ok"] == []
    # The gateway's unit lets it see the same disk, so it need not keep asking.
    inside = "nsenter -m -t $(systemctl show -P MainPID forgebot)"
    assert server.sh(f"{inside} stat -c %d /home/agent") == server.sh("stat -c %d /home/agent")

    issue = forge.open_issue(alice, project, f"@{bot.login} WAIT, then go")
    reached = until(lambda: server.sh("find /home/agent -name reached || true"), "the agent")
    assert project.name in server.sh("aaau ls --json")
    admin = {"Authorization": f"Bearer {server.sh('cat /etc/forgebot/admin.token')}"}
    name = {"name": f"{project.name}#{issue.number}"}
    screen = httpx.get("http://127.0.0.1:8080/v1/run/screen", params=name, headers=admin)
    assert "then go" in screen.text
    assert refusals_during(lambda: server.sh("systemctl restart forgebot")) == []
    server.sh(f"touch {reached.removesuffix('reached')}go")
    expected = "I am agent, first process bwrap\nbuilt\ncompiled\nno token\npushed"
    assert answer(forge, issue).startswith(expected)
    assert "sessions are ended through cgroups" in server.journal()

    # With the gateway stopped, its socket takes the webhook and starts it.
    server.sh("systemctl stop forgebot")
    assert "/retry" in answer(forge, forge.open_issue(alice, project, f"@{bot.login} /help"))

    server.sh("forgebot backup /var/backups/one && forgebot gc --apply")
    assert "forgebot.socket" in server.forgebot("restore", "/var/backups/one").stderr
    server.sh("systemctl stop forgebot.socket forgebot && rm -r /var/lib/forgebot")
    server.sh("forgebot restore /var/backups/one && systemctl start forgebot")
    assert len(json.loads(server.sh("forgebot status --json"))["threads"]) == 2
    assert server.sh("find /var/lib/forgebot ! -user forgebot") == ""
    assert server.services() == {"systemd-journald", "aaau", "forgebot"}
    server.sh("systemctl stop aaau")
    assert server.sh("systemctl show -P Result aaau") == "success"
    assert "Traceback" not in server.journal()


def refusals_during(action):
    """Each on a new connection. An unsigned webhook that is heard gets a 401."""
    outcomes, is_over = [], threading.Event()

    def knock():
        with httpx.Client(headers={"Connection": "close"}, timeout=PATIENCE) as client:
            while not is_over.wait(0.01):
                try:
                    outcomes.append(client.post("http://127.0.0.1:8080/webhooks/home").status_code)
                except httpx.HTTPError as error:
                    outcomes.append(error)

    (knocker := threading.Thread(target=knock)).start()
    try:
        until(lambda: outcomes, "a first answer")
        action()
        heard = len(outcomes)
        until(lambda: len(outcomes) > heard, "a later answer")
    finally:
        is_over.set()
        knocker.join()
    return [outcome for outcome in outcomes if outcome != 401]


def test_a_dry_run_and_a_refusal_change_nothing(server, forge):
    before = server.sh(STATE)
    plan = succeeded(init(server, forge, "--dry-run"))
    assert "Would write /etc/forgebot/forgebot.toml" in plan
    assert "Would run `systemctl restart forgebot.service`" in plan
    assert server.sh(STATE) == before

    server.sh("groupadd -f sudo && useradd -G sudo -d /usr agent")
    before = server.sh(STATE)
    refused = init(server, forge, "--listen", forge.url.removeprefix("http://"))
    assert refused.returncode == 1
    assert "already in use. Choose another with --listen" in refused.stderr
    assert "is in the group sudo" in refused.stderr
    assert "does not own its home, /usr" in refused.stderr
    assert server.sh(STATE) == before


def test_it_asks_on_a_terminal_and_follows_the_config_to_other_places(server, forge):
    program, *arguments = server.command("/opt/forgebot/bin/forgebot", "init")
    options = {"env": systemd.ENV, "timeout": PATIENCE, "encoding": "utf-8"}
    with closing(pexpect.spawn(program, arguments, **options)) as terminal:
        for question, typed in (
            ("address: ", f"{forge.url}/ "),
            ("token: ", forge.bot.token),
            (r"names\): ", f"@{forge.alice.login.upper()}"),
            (r"/\*\]: ", ""),
        ):
            terminal.expect(question)
            assert forge.bot.token not in terminal.before
            terminal.sendline(typed)
        terminal.expect("forgebot is installed")
        terminal.expect(pexpect.EOF)
    config = server.sh("cat /etc/forgebot/forgebot.toml")
    assert f'kind = "{Gitea.kind}"' in config

    moved = '[server]\nlisten = "localhost:80"\ndata_dir = "/srv/bot"'
    server.sh("cat > /etc/forgebot/forgebot.toml", re.sub(r"\[server\]", moved, config))
    # As root leaves them when it copies them in from a backup.
    server.sh("mkdir -p /srv/bot && touch /srv/bot/lock && chmod 600 /etc/forgebot/*.token")
    succeeded(server.forgebot("init"))
    assert httpx.get("http://127.0.0.1:80/healthz").is_success
    with pytest.raises(httpx.ConnectError):
        httpx.get("http://127.0.0.1:8080/healthz")
    assert server.sh("stat -c '%U %a' /srv/bot/forgebot.sqlite3") == "forgebot 600"

    server.sh("sed -i s/localhost:80/localhost:81/ /etc/forgebot/forgebot.toml")
    assert server.run("systemctl", "restart", "forgebot").returncode != 0
    until(lambda: "listens on 127.0.0.1:80, which the config does not" in server.journal())
