"""Runs on hosts that are reached over SSH."""

import re
import signal
from contextlib import closing

import pexpect
from typer.testing import CliRunner

from forgebot.cli import app
from tests.support.balancer import Balancer
from tests.support.hosts import RemoteHost, add_host
from tests.support.receiver import Receiver
from tests.support.waiting import until

PUSH_AND_WAIT = """
SHARED=$HOME/shared
case "$PROMPT" in *"moved to another machine"*) git log -1 --format=%s; ls; exit;; esac
git commit -q --allow-empty -m Pushed && git push -q origin HEAD && touch unpushed
await back
git commit -q --allow-empty -m Late && git push -q origin HEAD
"""


def reach(host, name):
    until((host.shared / f"{name}.reached").exists, f"the agent to reach {name}")


def test_a_lost_hosts_thread_goes_on_from_what_was_pushed_and_its_run_is_shut_out(bot):
    bot.script('echo "$FORGEBOT_TOKEN" >$HOME/token; ' + PUSH_AND_WAIT)
    with closing(Balancer(bot.folder, "127.0.0.1", bot)) as balancer, Receiver() as channel:
        bot.config["channels"] = {"ops": {"url": channel.url}}
        one = add_host(bot, "one", lost_after_minutes=0.1)
        two = add_host(bot, "two", env=balancer.trust, gateway_url=balancer.url, capacity=1)
        bot.start(bridge=False)
        issue = bot.ask()
        reach(one, "back")
        assert f"-r -H {one.address}`" in bot.status(issue, "Running")

        one.process.send_signal(signal.SIGSTOP)
        try:
            assert "After 6 s of that" in bot.status(issue, "Out of reach")
            assert bot.done(issue) == "Pushed\nREADME.md"
            assert [host["lost"] for host in bot.state()["hosts"]] == [True, False]
            internal = f"http://{bot.config['server']['internal_listen']}/agent/view"
            token = (one.home / "token").read_text().strip()
            assert bot.api("GET", internal, token).status_code == 401
            (one.shared / "back").touch()
        finally:
            one.process.send_signal(signal.SIGCONT)
        until(lambda: not bot.state()["hosts"][0]["lost"] and one.audit(event="ended"))
        channel.wait_for("Host one is back")
        assert len(channel.having("Host one is lost")) == 1

    assert "`one` was lost, so this thread goes on from what was pushed" in bot.answers(issue)[0]
    assert len(bot.answers(issue)) == 2
    assert bot.git("log", "-1", "--format=%s", f"forgebot/{issue.number}") == "Pushed"
    sessions = bot.api("GET", "/v1/run", params={"name": bot.ref(issue)}).json()["sessions"]
    assert [re.search(r"-H (\S+)", s["command"])[1] for s in sessions] == [one.address, two.address]


def test_threads_spread_keep_their_host_and_leave_a_drained_one(bot, postgres):
    bot.config["server"]["database_url"] = postgres.create()
    bot.script("SHARED=$HOME/shared; echo at work; await go")
    one = add_host(bot, "one", capacity=1, agents=["script"])
    two = add_host(bot, "two", capacity=1)
    bot.start(bridge=False)
    first = bot.ask()
    reach(one, "go")
    second = bot.ask()
    reach(two, "go")
    third = bot.ask()
    until(lambda: [host["queued"] for host in bot.state()["hosts"]] == [1, 1])

    with bot.terminal(bot.command("attach", bot.ref(second), "-r")) as watcher:
        watcher.expect("at work")
        (two.shared / "go").touch()
        watcher.expect(pexpect.EOF)
    bot.done(third)
    assert bot.thread(third)["host"] == "two"

    assert "Runs still under way: 1" in bot.forgebot("host", "drain", "One").stdout
    (one.shared / "go").touch()
    bot.done(first)
    bot.tell(first, "again")
    bot.done(first, run=2)
    assert "`one` is drained, so this thread goes on" in bot.answers(first)[1]

    assert bot.api("POST", "/v1/hosts/one/resume").json() == {"host": "one", "draining": False}
    assert bot.api("POST", "/v1/hosts/three/drain").status_code == 404
    bot.tell(first, "and again")
    bot.done(first, run=3)
    assert bot.thread(first)["host"] == "two"


def test_host_add_pins_the_key_says_what_is_missing_and_extends_the_config(bot):
    bot.script("true")
    del bot.config["hosts"]
    bot.write_config()
    before = bot.config_path.read_text()
    bot._stack.callback((host := RemoteHost(bot)).stop)

    def add(*more):
        done = bot.forgebot("host", "add", "Box", f"ssh://{host.address}", *more, input="")
        return done.returncode, done.stdout + done.stderr

    fingerprint = host.host_key.get_fingerprint()
    wrong = ["-c", str(bot.config_path), "host", "add", "box", host.address, "--fingerprint", "x"]
    assert f"key is {fingerprint}, not the one" in str(CliRunner().invoke(app, wrong).exception)
    status, said = add("--fingerprint", fingerprint)
    assert (status, bot.config_path.read_text()) == (1, before)

    host.keys.write_text(re.search("^forgebot operator .*", said, re.MULTILINE)[0])
    status, said = add("--fingerprint", fingerprint, "--capacity", "8", "--agent", "script")
    assert status == 0, said
    assert re.search(r"ok +tunnel box.*ok +sandbox box.*ok +agent script", said, re.DOTALL)
    assert bot.config_path.read_text().startswith(f"{before}\n[hosts.local]\n\n[hosts.box]\n")
    assert (bot.private / "hosts.key").stat().st_mode & 0o077 == 0
