import re
import signal

import pytest

from forgebot_agents import wire
from forgebot_agents.drivers.process import UNATTENDED
from forgebot_agents.profiles import Profile
from tests.agents.runner.rig import AGENTS, BRANCH, processes_with, unique_seconds
from tests.support.waiting import until


def test_a_run_commits_and_pushes_as_the_bot(unprivileged_world):
    world = unprivileged_world
    run = world.start()
    asked = run.begin("echo two >code.txt; git commit -qam Fix; git push -q; id -u")
    assert run.answer(asked) == str(world.account.uid)
    run.finish()
    assert run.events == [
        wire.Hello(surveys=True),
        wire.Prepared(head=world.origin.git("rev-parse", "trunk")),
        wire.Taken(attempt=1, prompt=asked.id),
        wire.TurnCompleted(attempt=1, prompts=(asked.id,), answer=str(world.account.uid)),
    ]
    log = world.origin.git("log", "-1", "--format=%s|%an|%ae|%cn", BRANCH)
    assert log == "Fix|The Bot|bot@example.org|The Bot"


def test_the_note_and_remark_precede_the_first_prompt(world):
    world.visit("echo draft >notes.txt")
    run = world.start()
    first = run.answer(run.begin("Fix it", agent="echo", note="Be brief."))
    remark = run.event(wire.Prepared).remark
    assert "notes.txt" in remark
    assert first == f"Be brief.\n\nThe workspace, as this run found it:\n{remark}\n\nFix it"
    # A plain command remembers nothing, so it needs the note each time.
    assert run.answer(run.deliver("And this")) == "Be brief.\n\nAnd this"


def test_a_successor_gets_the_workspace_and_an_account(world):
    run = world.start()
    run.begin("git commit -q --allow-empty -m Halfway; touch left.txt; echo Ran dry; exit 75")
    ended = run.event(wire.AttemptEnded)
    assert (ended.attempt, ended.ending) == (1, "unavailable")
    for fact in ("Ran dry", "Halfway", "left.txt", BRANCH, "Not pushed: 1 commit."):
        assert fact in ended.account
    late = run.deliver("touch too-late")
    assert run.ask("ls") == "README\ncode.txt\nleft.txt"
    assert late.id not in [taken.prompt for taken in run.all(wire.Taken)]


def test_a_start_ends_the_earlier_agent_and_frees_its_locks(world):
    run, seconds = world.start(), unique_seconds()
    run.begin(f"touch .git/index.lock; exec flock lock sleep {seconds}")
    until(lambda: len(processes_with(seconds)) == 2)
    assert run.ask("git add -A; flock --nonblock lock echo alone") == "alone"
    assert not run.all(wire.AttemptEnded)


def test_agents_that_cannot_start_are_reported_and_the_next_one_works(world):
    agents = {
        "missing": Profile(protocol="command", command=("no-such-agent",)),
        "strange": Profile(protocol="smoke-signals", command=("sh",)),
        **AGENTS,
    }
    run = world.start(agents=agents)
    causes = {"missing": "no-such-agent", "strange": "smoke-signals", "unknown": "'unknown'"}
    for number, (agent, cause) in enumerate(causes.items(), 1):
        run.begin("hello", agent=agent)
        ended = run.event(wire.AttemptEnded, number)
        assert (ended.attempt, ended.ending) == (number, "launch")
        assert cause in ended.detail
    assert run.ask("echo fine") == "fine"


def test_a_silent_agent_stalls_and_is_ended(world):
    run, seconds = world.start(stall_seconds=0.3), unique_seconds()
    run.begin(f"sleep {seconds}")
    assert run.event(wire.AttemptEnded).ending == "stall"
    assert not processes_with(seconds)


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("cause", ["finish", "revoked", signal.SIGTERM, signal.SIGHUP])
def test_no_process_outlives_the_run(world, cause, sandbox):
    run, seconds = world.start(sandbox=sandbox), unique_seconds()
    run.begin(f"(setsid sh -c 'trap \"\" TERM HUP; exec sleep {seconds}' &); sleep {seconds}")
    until(lambda: len(processes_with(seconds)) == 2)
    if cause == "finish":
        run.send(wire.Finish(reason="stopped"))
    elif cause == "revoked":
        run.mailbox.refuse(401)
    else:
        run.process.send_signal(cause)
    assert run.exit_status() == (cause == "revoked" if isinstance(cause, str) else 128 + cause)
    assert not processes_with(seconds)
    assert not run.all(wire.AttemptEnded)
    assert not list((world.data / "tmp").iterdir())


def test_a_killed_runner_takes_its_sandbox_along(world):
    run, seconds = world.start(), unique_seconds()
    run.begin(f"touch $TMPDIR/old /tmp/old; setsid sleep {seconds} & wait")
    until(lambda: processes_with(seconds))
    run.process.kill()
    until(lambda: not processes_with(seconds))
    assert world.start().ask("find $TMPDIR /tmp -maxdepth 1 -name old") == ""


def test_the_environment_is_an_allow_list(world):
    agents = {"env": Profile(protocol="command", command=("env",), env={"MODEL": "m", "B": "2"})}
    inherited = {"STRAY": "x", "SSL_CERT_DIR": "/etc/ssl/certs", "NO_PROXY": "intranet"}
    inherited["https_proxy"] = "http://127.0.0.1:9"
    run = world.start(agents=agents, inherited=inherited, env={"A": "1", "B": "1"})
    lines = run.answer(run.begin("", agent="env")).split("\n")
    env = dict(line.split("=", 1) for line in lines if not line.startswith("GIT_"))
    assert env.pop("PATH").endswith(world.installed.path)
    assert env.pop("TMPDIR").startswith(str(world.data))
    assert env.pop("USER")
    assert env == {
        **{name: value for name, value in UNATTENDED.items() if not name.startswith("GIT_")},
        "HOME": str(world.home),
        "PWD": str(world.workspace),
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "SSL_CERT_DIR": "/etc/ssl/certs",
        "https_proxy": "http://127.0.0.1:9",
        "no_proxy": "intranet,127.0.0.1",
        "NO_PROXY": "intranet,127.0.0.1",
        "A": "1",
        "B": "2",
        "MODEL": "m",
        "FORGEBOT_LOCATION": run.launch.location,
        "FORGEBOT_GATEWAY": world.gateway.url,
        "FORGEBOT_TOKEN": "[masked]",
    }


def test_the_tool_is_on_the_path_without_the_rest_of_its_folder(world):
    run = world.start(env={"PATH": "/usr/bin:/bin"})
    found = run.ask("realpath $(command -v forgebot-agent); command -v aaau || echo none")
    assert found.split() == [str(world.installed.bin / "forgebot-agent"), "none"]


def test_secrets_are_masked_in_the_transcript_and_in_every_report(world):
    secret = "ghs_" + ".".join(["Zq8xW"] * 100)
    halves = 'printf %s "$S" | head -c 250; sleep 0.1; printf "%s\\n" "$S" | tail -c +251'
    hook = ("sh", "-c", halves)
    run = world.start(env={"S": secret}, secrets=(secret,), setup=hook, teardown=hook)
    assert run.ask(f"{halves}; echo $FORGEBOT_TOKEN") == "[masked]\n[masked]"
    assert "Basic [masked]" in run.ask("git config --list")
    run.type(f"use {secret}\r")
    assert run.event(wire.Typed).text == "use [masked]"
    run.begin(f"touch $FORGEBOT_TOKEN; echo {secret}; echo $S >&2; exit 1")
    assert "[masked]" in run.event(wire.AttemptEnded).detail
    run.finish()
    for seen in (run.output, *run.mailbox.bodies):
        assert b"Zq8xW" not in seen
        assert run.launch.agent_token.encode() not in seen


def test_neither_agent_nor_thread_can_drive_the_terminal(world):
    run = world.start()
    script = r"printf '\033]52;c;eA==\007a\033[2Jb\302\233c\033Pd\n'; echo e >/dev/tty || true"
    run.ask(f"# \x1b[?1049h\x07\n{script}")
    run.finish()
    assert "abcPd" in run.screen
    ours = re.sub(r"\x1b\[(K|[\d;]*m|\d+D|\?2004[hl])|\r\n?", "", run.screen)
    assert not re.search("[\x00-\x1f\x7f-\x9f]", ours)


def test_a_flood_that_nobody_reads_neither_blocks_nor_piles_up(world):
    flood = "yes $(printf %01500d 0) | head -n 20000 >&2"
    run = world.start(setup=("sh", "-c", f"until [ -e go ]; do sleep .05; done; {flood}"))
    run.event(wire.SettingUp)
    run.watching.clear()
    (world.workspace / "go").touch()
    assert run.ask(f"{flood}; echo over") == "over"
    run.watching.set()
    run.wait(lambda: run.ask("echo more") and "too fast to show" in run.screen, "the notice")
    assert len(run.output) < 3_000_000
    assert run.ask(f"{flood}; echo over") == "over"
    run.wait(lambda: "so some is not shown here" in run.screen, "the driver's own notice")
