"""A session's end is the end of all that it started, and of nothing else."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from aaau.client import Bridge
from aaau.spawn import cgroups
from tests.aaau.desk import children_of, is_alive, parent_of, processes_of
from tests.support.waiting import until

# The child is detached by a double fork and setsid, and ignores polite signals.
STUBBORN = """
(setsid sh -c 'trap "" HUP TERM; echo $$ > "$AAAU_SESSION.part"; mv "$AAAU_SESSION.part" \
    "$AAAU_SESSION.pid"; exec $0 sleep 600' "$0" </dev/null >/dev/null 2>&1 &)
read line
"""


@pytest.fixture(params=["cgroups", "subreaper"])
def ending(request, own_desk):
    """Where the machine has no cgroup v2 to write to, both use the subreaper."""
    desk = own_desk(f"cgroups = {json.dumps(request.param == 'cgroups')}")
    expected = request.param if cgroups.usable_parent() else "subreaper"
    assert expected in desk.server.output
    return desk


def start_stubborn(desk, agent, wrapper="env -i"):
    id = desk.start("--", "sh", "-c", STUBBORN, wrapper)
    file = agent.home / f"{id}.pid"
    until(file.exists)
    return id, int(file.read_text())


def test_killing_or_exiting_ends_detached_children_and_nothing_else(ending, cast):
    (killed, first), (exits, second) = (start_stubborn(ending, cast.agent) for _ in "12")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **cast.agent.popen_options()) as outsider:
        ending.output("kill", killed)
        assert (is_alive(first), is_alive(second)) == (False, True)
        ending.output("-n", exits, input=b"\n")
        assert processes_of(cast.agent.uid) == [outsider.pid]
    if parent := cgroups.usable_parent():
        assert not [*parent.glob(f"aaau-*-{killed}"), *parent.glob(f"aaau-*-{exits}")]


def test_a_program_gets_a_moment_to_clean_up(desk):
    script = (
        "trap 'sleep 0.1; echo tidied; exit 3' HUP; trap '' TERM; echo up; while :; do read x; done"
    )
    window = desk.open("--name", "tidy", "--", "sh", "-c", script).shows("up")
    desk.output("kill", "tidy")
    assert window.shows("tidied").exit_status() == 3


def test_stopping_the_server_ends_its_sessions(own_desk, cast):
    desk = own_desk()
    id, _ = start_stubborn(desk, cast.agent)
    desk.server.stop()
    assert desk.server.process.returncode == 0
    assert not processes_of(cast.agent.uid)
    assert not desk.server.socket.exists()
    assert desk.server.audit(event="ended", session=id, cause="the server stopped")


def test_under_nohup_a_hangup_ends_neither_server_nor_client(own_desk):
    desk = own_desk()
    desk.server.stop()
    desk.server.command.insert(0, "nohup")
    desk.server.start()
    script = "trap '' HUP; exec aaau -- sh -c 'echo up; read x; exit 4'"
    window = desk.open("-c", script, program="sh").shows("up")
    desk.server.process.send_signal(signal.SIGHUP)
    window.child.kill(signal.SIGHUP)
    assert "running" in desk.output("ls")
    window.send(b"\r")
    assert window.exit_status() == 4


@pytest.mark.parametrize("keeper_too", [False, True])
def test_a_restarted_server_serves_only_when_the_old_sessions_are_gone(ending, cast, keeper_too):
    id, child = start_stubborn(ending, cast.agent, "env" if keeper_too else "env -i")
    [forker] = children_of(ending.server.process.pid)
    [keeper] = children_of(forker)
    if keeper_too:
        os.kill(keeper, signal.SIGSTOP)
    ending.server.kill()
    if keeper_too:
        os.kill(keeper, signal.SIGKILL)
        assert is_alive(child)
    ending.server.start()
    assert not processes_of(cast.agent.uid)
    assert "has ended" in ending.refusal("-n", id)


def test_the_server_carries_on_when_its_helpers_are_killed(ending, cast):
    id, child = start_stubborn(ending, cast.agent, "env")
    [forker] = children_of(ending.server.process.pid)
    keeper = until(lambda: parent_of(parent_of(child)) == forker and parent_of(child))
    for pid in (forker, keeper):
        os.kill(pid, signal.SIGKILL)
    ending.audited(event="ended", session=id)
    assert not processes_of(cast.agent.uid)
    assert ending.output("--", "echo", "again") == "again\n"


def test_a_session_cannot_pass_its_limits(own_desk):
    desk = own_desk("[limits]\nmemory_mib = 100\nprocesses = 20")
    calm = desk.start("--", "sleep", "600")
    for script in (
        "python -c 'import time; held = b\"x\" * 200 * 2**20; time.sleep(600)'",
        "for i in $(seq 30); do sleep 600 & done; wait",
    ):
        done = desk.run("--", "sh", "-c", script)
        assert done.returncode != 0
        assert "kernel" in desk.server.output or b"passed the limit of" in done.stderr
    assert calm in desk.output("ls")
    if "kernel" not in desk.server.output:
        limits = {session["limit"] for session in json.loads(desk.output("ls", "--all", "--json"))}
        assert limits == {None, "100 MiB of memory", "20 processes"}


async def test_a_session_can_lower_its_limits_but_not_raise_them(own_desk):
    desk = own_desk("cgroups = false\n[limits]\nprocesses = 20")
    command = ["sh", "-c", "for i in $(seq 30); do sleep 600 & done; wait"]
    async with Bridge(desk.server.socket) as bridge:
        for asked in (10, 1000):
            await bridge.start(command, id=f"asks-{asked}", name="many", processes=asked)

    def limits():
        found = {each["limit"] for each in json.loads(desk.output("ls", "--all", "--json"))}
        return None not in found and found

    assert until(limits) == {"10 processes", "20 processes"}


def test_systemd_hears_when_the_server_is_ready(own_desk, public_tmp):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{public_tmp}/notify")
        desk = own_desk(env={"NOTIFY_SOCKET": systemd.getsockname()})
        assert systemd.recv(100) == b"READY=1"
        assert "NOTIFY_SOCKET" not in desk.output("--", "env")


@pytest.mark.parametrize(
    ("root", "mount_point", "own", "found"),
    [
        ("/", "/sys/fs/cgroup", "/a/b.service", "/sys/fs/cgroup/a/b.service"),
        ("/", "/sys/fs/cgroup/unified", "/", "/sys/fs/cgroup/unified"),
        ("/box", "/sys/fs/cgroup", "/box/a", "/sys/fs/cgroup/a"),
        ("/box", "/sys/fs/cgroup", "/elsewhere", None),
    ],
)
def test_the_cgroup_mount_is_looked_up(root, mount_point, own, found):
    mounts = f"1 0 0:1 / /v1 rw - cgroup cgroup rw\n2 0 0:2 {root} {mount_point} rw - cgroup2 x rw"
    assert cgroups.locate(mounts, f"4:memory:/m\n0::{own}\n") == (found and Path(found))


def test_in_a_delegated_cgroup_the_server_steps_aside_and_sets_limits(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu pids\n")
    assert not cgroups.enable_limits(tmp_path)
    (tmp_path / "cgroup.controllers").write_text("cpu memory pids\n")
    (tmp_path / "cgroup.procs").write_text(f"{os.getpid()}\n")
    assert cgroups.enable_limits(tmp_path)
    cgroups.create(tmp_path / "s", 4096, 7)
    written = "server/cgroup.procs", "cgroup.subtree_control", "s/memory.max", "s/pids.max"
    values = [(tmp_path / name).read_text() for name in written]
    assert values == [str(os.getpid()), "+memory +pids", "4096", "7"]
