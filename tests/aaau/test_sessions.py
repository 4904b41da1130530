"""Starting, joining, leaving and listing, through the real command."""

import json
import os
import re
import signal
import termios

import pytest

from tests.aaau.desk import DETACH, children_of, raw

MOUSE_APP = raw(r"out(b'\x1b[?1049h\x1b[?1002;1006;2004h\x1b[?25lAPP'); time.sleep(600)")


def install(agent, name, script):
    program = agent.home / ".local/bin" / name
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_a_session_runs_as_the_agent_in_its_home_with_a_usable_terminal(desk, cast):
    script = "id -un; pwd; umask; echo err > /dev/stderr; ls /proc/$$/fd | cat"
    script += "; grep -E 'SigIgn|SigBlk|CapEff|NoNewPrivs' /proc/self/status | cut -f2"
    name, home, umask, err, *rest = desk.output("--", "sh", "-c", script).split()
    assert (name, home, umask, err) == (cast.agent.name, str(cast.agent.home), "0022", "err")
    blocked, ignored, capabilities, no_new_rights = (int(mask, 16) for mask in rest[-4:])
    # glibc keeps signals 32 and 33 to itself, and ignores them in whatever `make` starts.
    assert (blocked, ignored & ~(0b11 << 31), capabilities, no_new_rights) == (0, 0, 0, 1)


def test_a_session_inherits_no_descriptor(desk):
    assert desk.output("--", "ls", "/proc/self/fd").split() == ["0", "1", "2", "3"]  # 3 is ls's.


@pytest.mark.parametrize(("script", "status"), [("true", 0), ("exit 42", 42), ("kill -9 $$", 137)])
def test_the_id_is_printed_and_the_exit_status_passed_on(desk, script, status):
    window = desk.open("--", "sh", "-c", script)
    assert window.exit_status() == status
    [id] = re.findall(r"session (\w+)", window.text)
    assert desk.audited(event="ended", session=id, exit_status=status)


def test_arguments_never_pass_through_a_shell(desk):
    words = ["$(id)", "a b", "it's", '"', ";", "*", "", "%h", "é", "-n", "--"]
    assert desk.output("--", "printf", "%s\\n", *words).split("\n") == [*words, ""]
    assert desk.output("-p", "printf '<%s>' $HOME 'a b' ; id") == "<$HOME><a b><;><id>"


@pytest.mark.parametrize(
    ("alias", "flags"),
    [
        ("claude", "--dangerously-skip-permissions "),
        ("codex", "--dangerously-bypass-approvals-and-sandbox "),
        ("gemini", "--approval-mode=yolo "),
        ("opencode", "--auto=true "),
        ("pi", ""),
    ],
)
def test_agents_start_with_their_prompts_off(desk, cast, alias, flags):
    install(cast.agent, alias, 'echo "stand-in $*"')
    assert desk.output(alias, "-p", "hi") == f"stand-in {flags}-p hi\n"


def test_opencodes_other_commands_are_spared_the_flag_that_they_refuse(desk, cast):
    install(cast.agent, "opencode", 'echo "stand-in $*"')
    assert desk.output("opencode", "auth", "list") == "stand-in auth list\n"
    assert desk.output("opencode", "run", "auth") == "stand-in --auto=true run auth\n"


def test_aliases_the_default_program_and_the_environment_are_configurable(own_desk):
    config = """
        path = "/usr/bin"
        pass_env = ["PROXY"]
        env = { EDITOR = "ed" }
        aliases = { claude = ["echo", "mine"], vars = ["printenv", "PROXY", "EDITOR", "PATH"] }
    """
    desk = own_desk(config, args=["-p", "echo 'by default'"], env={"PROXY": "p"})
    assert desk.output("claude") == "mine\n"
    assert desk.output() == "by default\n"
    assert re.fullmatch(r"p\ned\n\S+/.local/bin:/usr/bin\n", desk.output("vars"))


def test_piped_input_reaches_the_program_and_ends(desk):
    assert desk.output("--", "wc", "-l", input=b"a\nb\nc").endswith("2\n")
    assert desk.output("--", "wc", "-l", input=b"") == "0\n"


def test_a_session_outlives_its_client_and_can_be_joined_by_a_prefix(desk):
    first = desk.open("--name", "outlives-it").shows("$")
    first.send(b"x=4; echo set$x\r")
    first.shows("set4").send(DETACH)
    assert first.exit_status() == 0
    [id] = re.findall(r"aaau -n (\w+)", first.text)
    second = desk.open("-n", id[:6]).shows("set4")
    third = desk.open("-n", "outlives").shows("set4")
    second.child.kill(signal.SIGHUP)
    third.send(b"exit 1$x\r")
    assert third.exit_status() == 14


def test_a_name_leads_to_a_running_session_before_a_later_one_that_ended(desk):
    id = desk.start("--name", "twin", "--", "sleep", "600")
    desk.output("--name", "twin", "--", "true")
    desk.output("kill", "twin")
    assert desk.audited(event="killed", session=id)


def test_ls(desk, cast):
    command = ["sh", "-c", "sleep 600 # \x1b]0;title\x07\n"]
    id = desk.start("--name", "home:a/b#1", "--", *command)
    [listed] = json.loads(desk.output("ls", "--json"))
    wanted = {"id": id, "name": "home:a/b#1", "owner": cast.operator.name, "command": command}
    assert wanted.items() <= listed.items()
    _, row = desk.output("ls").splitlines()
    assert row.split()[:4] == [id, "home:a/b#1", cast.operator.name, "running"]
    assert row.isprintable()
    desk.output("kill", "home:a/b#1")
    assert json.loads(desk.output("ls", "--json")) == []
    assert re.search(f"{id} .* exit 129", desk.output("ls", "--all"))


def press_detach(desk, window):
    window.send(DETACH)


def kill_session(desk, window):
    desk.output("kill", "mouse")


def signal_client(desk, window):
    window.child.kill(signal.SIGTERM)


def kill_ssh(desk, window):
    os.kill(*children_of(window.child.pid), signal.SIGKILL)


def assert_restored(window):
    window.exit_status()
    assert not any(window.terminal.mode(mode) for mode in (1002, 1006, 2004))
    assert window.terminal.mode(25)
    assert window.terminal.get("active_screen", "int") == 0
    flags = termios.tcgetattr(window.child.child_fd)[3]
    assert flags & termios.ECHO
    assert flags & termios.ICANON


@pytest.mark.parametrize("way_out", [press_detach, kill_session, signal_client, kill_ssh])
def test_the_terminal_is_restored_on_every_way_out(desk, way_out):
    window = desk.open("--name", "mouse", *MOUSE_APP).shows("APP")
    assert window.terminal.mode(1002)
    way_out(desk, window)
    assert_restored(window)


@pytest.mark.parametrize(
    ("how", "words"), [("stop", "server stopped"), ("kill", "link to the server was lost")]
)
def test_the_terminal_is_restored_when_the_server_goes(own_desk, how, words):
    desk = own_desk()
    window = desk.open(*MOUSE_APP).shows("APP")
    getattr(desk.server, how)()
    assert_restored(window)
    assert window.exit_status() != 0
    assert words in window.text


def test_the_terminal_is_restored_when_input_comes_from_a_pipe(desk):
    script = r"echo | aaau -- printf '\033[?1049;1002;2004h\033[?25l'"
    window = desk.open("-c", script, program="sh")
    assert_restored(window)
    assert b"1049;1002;2004h" in window.output


def test_bubblewrap_works_in_a_session(desk):
    sandbox = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc sh -c 'echo $$'"
    assert desk.output("-p", sandbox) == "2\n"


def test_the_commands_run_as_modules(desk):
    assert desk.output("-m", "aaau.cli", "ls", program="python").startswith("ID")
    assert "init" in desk.output("-m", "aaau.server_cli", "--help", program="python")


def test_the_servers_proxy_and_certificates_reach_sessions_by_default(own_desk):
    env = {"https_proxy": "http://127.0.0.1:9", "SSL_CERT_FILE": "/ca.pem", "OTHER": "secret"}
    listed = own_desk(env=env).output("--", "env").splitlines()
    assert {name for name, value in env.items() if f"{name}={value}" in listed} == {
        "https_proxy",
        "SSL_CERT_FILE",
    }
