import random
import socket
from contextlib import ExitStack, suppress

import asyncssh
import pytest

from aaau import arguments, wire
from aaau.errors import BridgeRefused
from aaau.server import names
from aaau.server.acceptor import MAX_HANDSHAKES
from tests.aaau.desk import DETACH, raw

ECHO = raw("while True: out(os.read(0, 100))")


def connect(server):
    link = socket.socket(socket.AF_UNIX)
    link.connect(str(server.socket))
    return link


def ssh(server):
    options = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}
    return asyncssh.connect("x", sock=connect(server), **options)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["-n", "nothing\x1b[2J"], r"no session nothing\x1b[2J: see `aaau ls`"),
        (["kill", "nothing"], "no session nothing"),
        (["replay", "nothing"], "no session nothing"),
        (["--", "no-such-program"], "cannot run no-such-program: No such file"),
        (["--", "/etc/passwd"], "Permission denied; check that the agent account can run it"),
        (["--", "echo", "\udcff"], "UTF-8"),
        (["vim"], "use `aaau -- vim`"),
        (["-p", "echo 'open"], "cannot split"),
        (["-p", " "], "name a program"),
        (["--name", "a\tb", "--", "true"], "one line"),
        (["replay", "x", "--speed", "nan"], "above 0"),
        (["-H", "127.0.0.1:http", "ls"], "port from 1"),
        (["--wat"], "aaau --help"),
    ],
)
def test_a_mistake_gets_one_line(desk, args, words):
    assert words in desk.refusal(*args)


def test_a_closed_folder_on_the_path_does_not_disguise_a_missing_program(own_desk, cast):
    desk = own_desk(f'path = "{cast.admin.home}/bin:/usr/bin"')
    assert "install it for the agent account" in desk.refusal("--", "no-such-program")


def test_an_ended_session_points_to_its_recording(desk):
    id = desk.start("--", "true")
    desk.audited(event="ended", session=id)
    window = desk.open("-n", id)
    assert window.exit_status() == 1
    assert window.output.decode().splitlines() == [
        f"aaau: session {id} has ended: see what it did with `aaau replay {id}`"
    ]


def test_a_missing_or_dead_server_is_named(desk, public_tmp):
    path = public_tmp / "s"
    assert f"no server is listening at {path}" in desk.refusal("-s", path)
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    path.chmod(0o666)
    assert "aaau-server run" in desk.refusal("-s", path)


def test_a_socket_may_have_an_awkward_path(desk, public_tmp):
    path = public_tmp / "it's 100%h $(é)"
    path.symlink_to(desk.server.socket)
    assert desk.output("-s", path, "ls").startswith("ID")


def test_a_missing_home_stops_the_launch(own_desk, cast):
    desk = own_desk()
    moved = cast.agent.home.rename(f"{cast.agent.home}.moved")
    try:
        assert "home cannot be entered" in desk.refusal("--", "id")
    finally:
        moved.rename(cast.agent.home)


def test_garbage_and_silence_harm_no_session(desk):
    window, pick = desk.open(*ECHO).shows("READY"), random.Random(0)
    with ExitStack() as stack:
        for _ in range(MAX_HANDSHAKES * 3):
            stack.enter_context(connect(desk.server))
        for start in (
            b"",
            b"SSH-2.0-x\r\n",
            b"SSH-2.0-x\r\n\xff\xff\xff\xff",
            b"GET / HTTP/1.1\r\n",
        ):
            with connect(desk.server) as link, suppress(ConnectionError):
                link.sendall(start + pick.randbytes(2**20))
        assert "running" in desk.output("ls")
        window.send(b"alive")
        window.shows("alive")


@pytest.mark.parametrize(
    "request_", [b"", b"\xff", b"[" * 100_000, b'{"type": "Kill", "id": 1}'], ids=len
)
async def test_a_malformed_call_is_refused(desk, request_):
    async with ssh(desk.server) as link:
        process = await link.create_process(subsystem=wire.SUBSYSTEM, encoding=None)
        process.stdin.write(request_)
        process.stdin.write_eof()
        assert b'"refusal":["invalid"' in await process.stdout.read()


@pytest.mark.parametrize(
    ("asked", "got"), [((0, 0), "24 80"), ((1, 1), "1 2"), ((2**32 - 1, 70_000), "500 1000")]
)
async def test_absurd_window_sizes_are_brought_within_bounds(desk, asked, got):
    async with ssh(desk.server) as link:
        command = "-- sh -c 'stty size; read x; stty size'"
        process = await link.create_process(command, term_type="xterm", term_size=asked)
        await process.stdout.readuntil(got)
        for size in ((50, 50), asked):
            process.change_terminal_size(*size)
        process.stdin.write("\r")
        assert got in await process.stdout.read()


def test_limits_on_sessions_and_connections_are_refused_clearly(own_desk, cast):
    desk = own_desk("[limits]\nsessions = 1\nconnections = 3\nconnections_per_person = 2")
    first = desk.open("--name", "only", *ECHO).shows("READY")
    assert "limit of 1 sessions" in desk.refusal("--", "true")
    desk.open("-n", "only").shows("READY")
    assert f"limit of 2 connections for {cast.operator.name}" in desk.refusal("ls")
    desk.open("-n", "only", who=cast.watcher).shows("READY")
    assert "limit of 3 connections" in desk.refusal("ls", who=cast.admin)
    first.send(DETACH)
    first.exit_status()
    desk.until(lambda: desk.run("kill", "only").returncode == 0)
    desk.output("--", "true")


@pytest.mark.parametrize(
    "line",
    [
        "-r",
        "-n",
        "-n a claude",
        "kill",
        "kill a b",
        "ls a",
        "ls -n a",
        "-p a -- b",
        "--",
        "-s a -H b",
    ],
)
def test_wrong_command_lines(line):
    with pytest.raises(BridgeRefused, match="--help"):
        arguments.parse(line.split())


def test_an_exact_id_beats_a_name_which_beats_a_prefix():
    def session(id, name, running=True):
        return wire.SessionInfo(id, name, "o", (), running, None, started_at=len(id))

    sessions = [session("k-3", "a"), session("k-3.2", "k-3"), session("k-4", "a1", running=False)]
    found = [names.resolve(wanted, sessions).id for wanted in ("k-3", "k-3.", "a", "a1", "k-4")]
    assert found == ["k-3", "k-3.2", "k-3", "k-4", "k-4"]
    with pytest.raises(BridgeRefused, match=r"could be k-3, k-3\.2: give more"):
        names.resolve("k", sessions)
