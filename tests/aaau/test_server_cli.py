import grp
import os
import subprocess

import pytest

from aaau.errors import BridgeError
from aaau.server import settings
from aaau.spawn.launch import memory_file
from forgebot_agents import environment
from tests.aaau.desk import Desk
from tests.support.accounts import administer, lookup
from tests.support.bridge import BridgeServer
from tests.support.tools import CHECKOUT


def complaint(command, env, **options):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


def test_init_can_be_repeated_and_gives_a_working_server(installed, accounts, public_tmp):
    user, *groups = (accounts.name(role) for role in ("made", "op", "wa", "ad"))
    config = public_tmp / "server.toml"
    config.write_text(f'watcher_group = "{groups[1]}"\nadmin_group = "{groups[2]}"')
    command = [installed.bin / "aaau-server", "init", "-u", user, "-g", groups[0], "-c", config]
    command += ["-s", public_tmp / "run/aaau/s", "-l", public_tmp / "log"]
    command += ["--home", public_tmp / "homes/agent", "--shell", "/bin/false"]
    assert administer(*command).stdout.count("created") == 4
    assert "created" not in administer(*command).stdout

    agent = lookup(user)
    assert not {grp.getgrnam(name).gr_gid for name in groups} & {*os.getgrouplist(user, agent.gid)}
    folders = agent.home, public_tmp / "log", public_tmp / "run/aaau"
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700, 0o700, 0o755]
    with BridgeServer(installed, public_tmp, agent, groups[0]) as server:
        desk = Desk(installed, server, accounts.user("person", groups[0]))
        assert f"<{user}>" in desk.output(input=b"echo \\<$(id -un)\\>; exit\n")


def test_a_second_server_is_refused_and_harms_nothing(desk, public_tmp):
    id, server = desk.start("--", "sleep", "600"), desk.server
    assert "already running" in complaint(server.command, server.env)
    assert "another folder" in complaint([*server.command, "-s", public_tmp / "s"], server.env)
    assert id in desk.output("ls")


def test_a_wrong_start_gets_one_line(installed, public_tmp, cast):
    server = BridgeServer(installed, public_tmp, cast.agent, cast.group)
    for args, words in [
        (["-u", "fbt-nobody"], "aaau-server init -u"),
        (["-g", "fbt-nobody"], "aaau-server init -g"),
        (["-s", server.config], "not a socket"),
        (["-s", public_tmp / ("x" * 100)], "too long"),
        (["-l", cast.agent.home], "the agent can write"),
        (["--listen", "2222"], "HOST:PORT"),
    ]:
        assert words in complaint([*server.command, *args], server.env)
    for command in (server.command, [server.command[0], "init", *server.command[2:]]):
        assert "sudo" in complaint(command, server.env, **cast.operator.popen_options())


def test_an_audit_log_that_the_agent_put_in_a_shared_folder_is_refused(installed, public_tmp, cast):
    server = BridgeServer(installed, public_tmp, cast.agent, cast.group)
    server.log_dir.mkdir()
    server.log_dir.chmod(0o1777)
    subprocess.run(cast.agent.command("touch", server.log_dir / "audit.jsonl"), check=True)
    assert "belongs to another account" in complaint(server.command, server.env)


def test_an_unprivileged_server_needs_no_options(installed, public_tmp, cast):
    server = BridgeServer(installed, public_tmp, run_as=cast.colleague)
    server.command = server.command[:2]
    with server:
        assert (cast.colleague.home / ".local/state/aaau/server.sock").is_socket()


def test_the_example_settings_are_the_defaults(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.delenv("AAAU_SOCKET", raising=False)
    assert settings.load(str(CHECKOUT / "config/aaau.toml")) == settings.load()


def test_settings_as_people_save_them(tmp_path):
    file = tmp_path / "s.toml"
    file.write_text('group = "a"\nuser = "b"\n[limits]\nsessions = 2', "utf-8-sig", newline="\r\n")
    loaded = settings.load(str(file), user="c", group=None)
    assert (loaded.user, loaded.admin_group, loaded.limits.sessions) == ("c", "a-admin", 2)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[limits]\nsesions = 1", "unknown field `sesions`"),
        (b"[limits]\nsessions = 0", ">= 1 - at `limits.sessions`"),
        (b'[aliases]\nx = "vim"', "Expected `array`"),
        (b'[aliases]\nls = ["ls"]', "name of a command"),
        (b"user = ", "Invalid value"),
        ('user = "a"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_wrong_settings_name_the_file_and_the_fault(tmp_path, content, words):
    file = tmp_path / "s.toml"
    file.write_bytes(content)
    with pytest.raises(BridgeError) as caught:
        settings.load(str(file))
    assert str(file) in str(caught.value)
    assert words in str(caught.value)


def test_the_default_pass_env_is_what_the_runner_hands_to_agents():
    handed_on = {*environment.CERTIFICATES, *environment.PROXIES, *environment.EXEMPTIONS}
    assert set(settings.load().pass_env) == handed_on


def test_a_launch_stays_in_memory_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with os.fdopen(memory_file("launch"), "w+") as file:
        assert os.readlink(f"/proc/self/fd/{file.fileno()}").startswith("/memfd:launch")
        assert not os.get_inheritable(file.fileno())
