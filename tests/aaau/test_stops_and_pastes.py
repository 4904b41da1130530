"""Keys that could freeze a session, typed through the real client."""

import os
import select
import signal
import time

import pytest

from aaau.spawn.waker import LOOK_SECONDS
from aaau.terminal.pastes import MAX_PASTE_BYTES, PASTE_END, PASTE_START
from tests.aaau.desk import DETACH, children_of, raw
from tests.support.suspending import EVERY_STOP, INTERFACE, WRAPPED
from tests.support.waiting import PATIENCE

LINES = "while True: out(b'got %r\\r\\n' % until(b'\\r'))"


def paste(window, data):
    os.set_blocking(window.child.child_fd, False)
    rest = memoryview(data)

    def all_sent():
        nonlocal rest
        try:
            while rest:
                rest = rest[os.write(window.child.child_fd, rest[: 2**16]) :]
        except BlockingIOError:
            select.select([], [window.child.child_fd], [], 0.1)
        return not rest

    deadline = time.monotonic() + 4 * PATIENCE
    while not all_sent():
        assert time.monotonic() < deadline, "the terminal is blocked"
    os.set_blocking(window.child.child_fd, True)


@pytest.mark.parametrize(("wrapper", "keys"), [((), EVERY_STOP), (WRAPPED, "zsSb")])
def test_a_program_that_stops_itself_is_continued(desk, wrapper, keys):
    window = desk.open("--", *wrapper, "python", "-c", INTERFACE, size=(120, 24)).shows("READY")
    for key in keys:
        window.send(key)
        window.shows(f"woke-{key}")
    window.send("q")
    assert window.exit_status() == 0


def test_ctrl_z_does_not_freeze_a_program_that_leaves_it_to_the_terminal(desk):
    window = desk.open("--", "sh", "-c", "echo up; read x; echo got-$x").shows("up")
    window.send(b"\x1a")
    window.shows("^Z").send(b"it\r")
    window.shows("got-it")


def test_a_shell_keeps_its_job_control(desk):
    window = desk.open("--", "bash", "--norc").shows("$")
    window.send(b"sh -c 'echo job-$((1 + 1)); read x; echo got-$x'\r")
    window.shows("job-2").send(b"\x1a")
    window.shows("Stopped").send(f"sleep {2 * LOOK_SECONDS + 1}; echo still-$(jobs -sp | wc -l)\r")
    window.shows("still-1").send(b"fg; suspend; echo back-$?\rit\n")
    window.shows("got-it").shows("back-0")


@pytest.mark.parametrize("how", ["dies", "detaches", "hangs"])
def test_half_a_paste_never_reaches_the_program_or_the_next_person(desk, cast, how):
    first = desk.open("--name", f"half-{how}", *raw(LINES)).shows("READY")
    first.send(PASTE_START + b"rm -rf\rhalf")
    first.shows("Ctrl-C discards it")
    if how == "dies":
        os.kill(*children_of(first.child.pid), signal.SIGKILL)
    elif how == "detaches":
        first.send(DETACH)
        assert first.exit_status() == 0
    second = desk.open("-n", f"half-{how}", who=cast.colleague).shows("READY")
    second.send(b"/takeover\r")
    second.shows("READYgot b'/takeover'")
    if how == "hangs":
        first.send(b" whole" + PASTE_END + b"\r")
        second.shows(r"got b'\x1b[200~rm -rf'").shows(r"got b'half whole\x1b[201~'")


def test_a_pipe_that_ends_in_a_paste_has_it_closed(desk):
    assert "^[[200~half^[[201~" in desk.output("--", "wc", "-c", input=PASTE_START + b"half")


def test_the_detach_key_works_behind_input_that_the_program_does_not_read(desk):
    window = desk.open(*raw("time.sleep(600)")).shows("READY")
    paste(window, PASTE_START + b"x" * (MAX_PASTE_BYTES - 100) + PASTE_END + b"y" * 2**22)
    window.shows("input is dropped").send(DETACH)
    assert window.exit_status() == 0
    assert "detached" in window.text
