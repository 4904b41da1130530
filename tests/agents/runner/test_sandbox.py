import ctypes
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from forgebot_agents import wire
from forgebot_agents.profiles import Profile
from forgebot_agents.sandbox import mounts
from forgebot_agents.sandbox.mounts import MountRule
from tests.agents.runner.rig import AGENTS, processes_with, unique_seconds
from tests.support.network import CLONE_NEWNS
from tests.support.waiting import until


@pytest.fixture(params=["world", "unprivileged_world"])
def any_world(request, installed):
    return request.getfixturevalue(request.param)


def script_at(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def succeeding(run, *commands):
    """Those of the commands that work for the agent."""
    script = "".join(
        f"if ({c}) >/dev/null 2>&1; then echo {n}; fi\n" for n, c in enumerate(commands)
    )
    return [commands[int(number)] for number in run.ask(script).split()]


def test_a_run_sees_only_its_own_things_and_the_home(any_world):
    seconds = unique_seconds()
    other = any_world.start({"workspace": "other", "cache": "other"})
    other.begin(f"touch ~/login /tmp/x /var/tmp/x /dev/shm/x $TMPDIR/x; sleep {seconds}")
    until(lambda: processes_with(seconds))
    run = any_world.start()
    listing = run.ask("cd ~/.local/share/forgebot; ls -d caches/* workspaces/*; ls; ls tmp | wc -l")
    assert listing.split() == [
        *("caches/widgets", "workspaces/thread-7"),
        *("caches", "tmp", "workspaces"),
        "1",
    ]
    allowed = ["test -e ~/login", "touch ~/new /tmp/y /var/tmp/y $TMPDIR/y"]
    forbidden = [
        *(f"test -e {folder}/x" for folder in ("/tmp", "/var/tmp", "/dev/shm", "$TMPDIR")),
        f"grep -qa {seconds} /proc/[0-9]*/cmdline --exclude=/proc/self/*".replace("600.", "600[.]"),
        f"test -e {any_world.origin.bare}",
        "touch ~/.local/share/forgebot/caches/widgets/planted",
        "test -w /etc",
        "grep -q '^CapEff:.*[1-9a-f]' /proc/self/status",
    ]
    assert succeeding(run, *allowed, *forbidden) == allowed


def test_hidden_files_folders_and_sockets_cannot_be_reached(world):
    folder, file, door = (world.home / name for name in ("a/folder", "b/file", "door.sock"))
    script_at(folder / "secret", "secret")
    script_at(file, "secret")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(door))
        run = world.start(hidden=(*map(str, (folder, file, door)), "/no/such/path"))
        commands = (f"test -e {folder}/secret", f"grep secret {file}", f"test -S {door}")
        assert succeeding(run, *commands, "mv ~/a ~/moved", "mv ~/b ~/moved") == []


def test_a_home_inside_a_hidden_folder_still_works(world):
    assert world.start(hidden=(str(world.folder),)).ask("ls ~/..") == "home"


def test_nothing_can_be_planted_for_the_next_runner_or_a_login(any_world):
    world = any_world
    world.visit()
    (world.home / ".profile").touch()
    run = world.start(inherited={"PATH": f"{world.home}/.local/bin:{world.installed.path}"})
    attempts = (
        "touch ~/.local/bin/bwrap",
        "touch ~/.ssh/authorized_keys",
        "echo >>~/.profile",
        *(f"mv ~/{name} ~/{name}.old" for name in (".profile", ".local/bin", ".local/share")),
        "mv ~/.local ~/.local.old",
        "mv ~/.local/share/forgebot ~/.local/share/old",
    )
    assert succeeding(run, *attempts, "mkdir ~/.local/state") == ["mkdir ~/.local/state"]


def test_what_is_in_the_home_or_the_workspace_never_runs_outside(world):
    proof = world.folder / "ran-outside"
    trap = script_at(world.home / "trap", f"touch {proof}")
    for name in ("bwrap", "git"):
        script_at(world.home / "bin" / name, f"touch {proof}")
    hooks = world.home / "hooks"
    script_at(hooks / "reference-transaction", f"touch {proof}")
    world.visit(
        f"git config --global core.hooksPath {hooks}; git config --global http.proxy 127.0.0.1:9;"
        f"git config filter.x.smudge '{trap}; cat'; echo '* filter=x' >.git/info/attributes"
    )
    head = world.origin.commit({"code.txt": "two\n"})
    run = world.start(inherited={"PATH": f"{world.home}/bin:{world.installed.path}"})
    assert run.event(wire.Prepared).head == head
    assert not proof.exists()


def test_programs_under_tmp_still_run_but_their_neighbours_stay_hidden(world):
    script = script_at(world.folder / "plain/agent.sh", 'ls "${0%/*}"; helper; touch "$0"')
    script_at(world.folder / "plain/config.toml", "")
    script_at(world.folder / "kit/lib/helper.sh", "echo helped")
    real = script_at(
        world.folder / "kit/bin/helper", '. "$(realpath "$0" | sed s,/bin/.*,,)"/lib/*'
    )
    (world.folder / "links").mkdir()
    (world.folder / "links/helper").symlink_to(real)
    run = world.start(
        agents={"mine": Profile(protocol="command", command=("sh", str(script))), **AGENTS},
        inherited={"PATH": f"{world.folder}/links:{world.installed.path}"},
    )
    run.begin("", agent="mine")
    ended = run.event(wire.AttemptEnded)
    assert "agent.sh\nhelped" in ended.account
    assert "config.toml" not in ended.account
    assert "Read-only file system" in ended.detail


def test_an_agent_inside_a_hidden_folder_of_the_home_still_runs(world):
    script = script_at(world.home / "data/agent.sh", 'ls "${0%/*}"')
    (world.home / "data/database").touch()
    agents = {"mine": Profile(protocol="command", command=(str(script),))}
    run = world.start(agents=agents, hidden=(str(script.parent),))
    assert run.answer(run.begin("", agent="mine")) == "agent.sh"


def test_root_can_run_an_agent_from_another_accounts_private_folder(world, accounts):
    script = script_at(world.home / "private/agent.sh", "echo ran")
    os.chown(script.parent, accounts.user("owner").uid, -1)
    script.parent.chmod(0o700)
    run = world.start(agents={"mine": Profile(protocol="command", command=(str(script),))})
    assert run.answer(run.begin("", agent="mine")) == "ran"


def test_without_the_sandbox_the_runners_memory_is_still_closed(unprivileged_world):
    run = unprivileged_world.start(sandbox=False)
    runner = f"/proc/{run.process.pid}"
    visible = f"grep -qa forgebot_agents.runner {runner}/cmdline"
    closed = (f"cat {runner}/environ", f"cat {runner}/maps", f": <{runner}/mem", f"ls {runner}/fd")
    assert succeeding(run, visible, *closed, ": <&3") == [visible]


def test_a_missing_bubblewrap_stops_the_run_with_advice(world):
    folder = world.folder / "only-git"
    folder.mkdir()
    (folder / "git").symlink_to("/usr/bin/git")
    failed = world.start(inherited={"PATH": str(folder)}).event(wire.PreparationFailed)
    assert failed.step == "sandbox"
    assert "Install the package bubblewrap" in failed.detail


def test_a_bubblewrap_that_cannot_work_stops_the_run_with_its_reason(world):
    broken = script_at(world.folder / "broken/bwrap", "echo 'bwrap: No permissions' >&2; exit 1")
    run = world.start(inherited={"PATH": f"{broken.parent}:{os.defpath}"})
    run.begin("touch ~/ran")
    assert run.exit_status() == 1
    assert run.events[-1].step == "sandbox"
    assert "bwrap: No permissions" in run.events[-1].detail
    assert not (world.home / "ran").exists()


def test_deeper_wishes_win_and_folders_on_the_way_are_pinned():
    wishes = [
        MountRule(Path("/h/a/b/data/mine"), "write"),
        MountRule(Path("/h/a/b/data/theirs"), "hide"),
        MountRule(Path("/h/a/b/data"), "hide"),
        MountRule(Path("/usr/bin"), "read"),
        MountRule(Path("/h"), "write"),
    ]
    assert " ".join(mounts.arguments(wishes)) == (
        "--ro-bind-try / / --bind /h /h --bind /h/a /h/a --bind /h/a/b /h/a/b --tmpfs /h/a/b/data "
        "--bind /h/a/b/data/mine /h/a/b/data/mine"
    )


def test_ssh_starts_where_the_systems_config_includes_a_file(unprivileged_world):
    world = unprivileged_world
    script_at(world.folder / "included/proxy.conf", "Host machine/*\n  User root")

    def start_on_such_a_system():
        # Only this thread and its children see the mount.
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        bind = ["mount", "--bind", world.folder / "included", "/etc/ssh/ssh_config.d"]
        subprocess.run(bind, check=True)
        return world.start().ask("ssh -G example.invalid 2>&1 | grep -i '^hostname\\|bad owner'")

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(start_on_such_a_system).result() == "hostname example.invalid"
