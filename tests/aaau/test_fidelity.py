"""What viewers see and what the program gets."""

import hashlib
import os
import signal

import pytest

from tests.aaau.desk import children_of, raw

SIZES = """
import signal
def tell(*_): out(b'size %dx%d\\r\\n' % tuple(os.get_terminal_size()))
while True:
    os.read(0, 1)
    tell()
"""
# Whatever arrives before the full stop is an answer, or was caused by a viewer.
ASK = r"""
until(b'!')
out(b'\x1b[5;7H\x1b[6n\x1b[c\x1b]11;?\x07\x1b[?u\x1b[18t')
got = until(b't') + b't'
out(b'ASKED')
out(b'\r\n' + repr(got + until(b'.')).encode() + b' END')
time.sleep(600)
"""
ANSWERS = b"\x1b[5;7R\x1b[?62;22c\x1b]11;rgb:0000/0000/0000\x07\x1b[?0u"
FLOOD = r"""
until(b'!')
for number in range(100_000): sys.stdout.write('\x1b[32m%08d %s\x1b[0m\r\n' % (number, 'é' * 44))
out(b'\x1b[?2004hFINISHED')
until(b'.')
"""
FLOODED = "".join(
    f"\x1b[32m{number:08} {'é' * 44}\x1b[0m\r\n" for number in range(100_000)
).encode()


def cells(window):
    columns, rows = window.terminal.size
    styles = [window.terminal.style(x, y) for y in range(rows) for x in range(0, columns, 7)]
    return window.text.rstrip(), window.terminal.cursor, styles


def test_every_byte_passes_both_ways(desk):
    data = bytes(range(256)) + b"\xff\xc3(\r\n~.\x01"
    window = desk.open(*raw("out(b'<' + until(b'END') + b'>')")).shows("READY")
    window.send(data + b"END")
    assert window.exit_status() == 0
    assert b"<" + data + b">" in window.output


def test_a_lone_escape_is_not_held_back(desk):
    window = desk.open(*raw("out(os.read(0, 1)); time.sleep(600)")).shows("READY")
    window.send(b"\x1b")
    assert desk.until(lambda: window.output.endswith(b"READY\x1b"))


def test_ctrl_c_interrupts_the_program(desk):
    window = desk.open("--", "sh", "-c", "echo up; exec sleep 600").shows("up")
    window.send(b"\x03")
    assert window.exit_status() == 128 + signal.SIGINT


def test_a_large_paste_waits_for_a_slow_program_and_arrives_whole(desk):
    paste = b"0123456789abcdef" * 2**18
    script = "import hashlib; time.sleep(0.5)\n"
    script += f"out(hashlib.md5(sys.stdin.buffer.read({len(paste)})).hexdigest().encode())"
    id = desk.start(*raw(script))
    desk.open("-n", id, "-r").shows("READY")
    assert hashlib.md5(paste).hexdigest() in desk.output("-n", id, input=paste)


def test_a_paste_and_its_enter_arrive_as_they_were_sent(desk):
    paste = b"\x1b[200~one\rtwo\rthree\x1b[201~"
    script = (
        r"out(b'\x1b[?2004h'); out(repr(until(b'201~')).encode()); out(b' then %r' % os.read(0, 9))"
    )
    window = desk.open(*raw(script)).shows("READY")
    window.send(paste)
    window.shows(repr(paste[:-4])).send(b"\r")
    assert window.shows(r"then b'\r'")


@pytest.mark.parametrize(
    ("program", "keys", "leave"),
    [
        (["vim", "-u", "NONE", "-N", "-n", "+syntax on", "+set nu"], b"120G:vsplit\r", b":qa\r"),
        (["less", "-N"], b"/line 120\r", b"q"),
    ],
)
def test_a_full_screen_program_looks_the_same_to_a_late_joiner(
    desk, public_tmp, program, keys, leave
):
    file = public_tmp / "code.py"
    file.write_text("".join(f'print("line {number} 世界")  # é\n' for number in range(300)))
    script = 'echo before; "$@"; echo after; exec sleep 600'
    first = desk.open("--name", "editor", "--", "sh", "-c", script, "sh", *program, file)
    first.shows("line 1 ").send(keys)
    first.shows("line 120")
    late = desk.open("-n", "editor", "-r").shows("line 120")
    assert desk.until(lambda: cells(late) == cells(first), lambda: (first.text, late.text))
    first.send(leave)
    assert cells(late.shows("after")) == cells(first.shows("after"))
    assert "before" in late.text


def test_modes_from_long_ago_reach_a_joiner_who_causes_no_input(desk):
    script = r"""
out(b'\x1b[?1049h\x1b[?2004;1002;1006;1004;2048h\x1b[>1u\x1b[c')
until(b'c')
out(b'x' * 200 * 1024 + b'\r\nFILLED')
out(b' got %r' % until(b'.'))
time.sleep(600)
"""
    id = desk.start(*raw(script))
    desk.open("-n", id, "-r").shows("FILLED")
    late = desk.open("-n", id).shows("FILLED")
    assert all(late.terminal.mode(mode) for mode in (1049, 2004, 1002, 1006, 1004))
    assert late.terminal.get("kitty_keyboard_flags", "uint8_t") == 1
    late.send(b"\x1b[I")  # As a terminal does when focus reports are switched on.
    desk.run("ls")
    late.send(b".")
    late.shows("got b''")
    assert late.answers == []


def test_a_query_is_answered_with_no_viewer(desk):
    id = desk.start(*raw(r"out(b'\x1b[3;4H\x1b[6n'); out(b'%r' % until(b'R')); time.sleep(600)"))
    desk.audited(event="started", session=id)
    desk.until(lambda: "x1b[3;4'" in desk.output("replay", id))
    assert not desk.server.audit(event="joined", session=id)


def test_a_query_is_answered_once_with_many_viewers(desk):
    first = desk.open("--name", "ask", *raw(ASK), size=(120, 24)).shows("READY")
    others = [desk.open("-n", "ask", *flag, size=(120, 24)) for flag in ([], [], ["-r"])]
    for window in others:
        window.shows("READY")
    first.send(b"!")
    for window in (first, *others):
        assert window.shows("ASKED").answers == []
    first.send(b".")
    assert first.shows("END").shows(repr(ANSWERS + b"\x1b[8;24;120t"))


def test_the_operator_who_typed_last_sets_the_size(desk, cast):
    first = desk.open("--name", "size", *raw(SIZES), size=(100, 30)).shows("READY")
    second = desk.open("-n", "size", who=cast.colleague, size=(120, 40)).shows("READY")
    watcher = desk.open("-n", "size", who=cast.watcher, size=(130, 50)).shows("READY")
    watcher.send(b"x")
    watcher.resize(140, 50)
    second.resize(121, 41)
    first.send(b"x")
    watcher.shows("size 100x30")
    second.send(b"x")
    watcher.shows("size 121x41")
    second.resize(122, 42)
    [resized] = desk.audited(event="resized", who=cast.colleague.name, columns=122)
    first.send(b"x")
    desk.until(lambda: watcher.text.count("size 100x30") == 2)
    sizes = desk.server.audit(event="resized", session=resized["session"])
    assert [record["columns"] for record in sizes] == [121, 122, 100]


def test_a_larger_window_that_takes_over_agrees_with_the_session_again(desk):
    script = r"""
until(b'!')
out(b''.join(b'line %d\r\n' % number for number in range(30)) + b'x' * 100 + b'\x1b[24;1HEND')
until(b'.')
out(b' typed')
time.sleep(600)
"""
    first = desk.open("--name", "grow", *raw(script)).shows("READY")
    large = desk.open("-n", "grow", size=(120, 40)).shows("READY")
    first.send(b"!")
    large.shows("END").send(b".")
    late = desk.open("-n", "grow", "-r", size=(120, 40)).shows("typed")
    assert cells(large.shows("typed")) == cells(late)


def test_a_window_that_is_too_small_is_told_both_sizes(desk, cast):
    desk.open("--name", "big", *raw(SIZES), size=(200, 50)).shows("READY")
    small = desk.open("-n", "big", who=cast.watcher, size=(80, 24))
    small.shows("session is 200x50, your window is 80x24")
    small.resize(200, 50)
    desk.until(lambda: "your window" not in small.text and "READY" in small.text)


def test_the_clipboard_is_dropped_unless_allowed(desk, own_desk):
    copy = ["--", "printf", r"a\033]52;c;aGk=\007b"]
    assert desk.output(*copy) == "ab"
    assert own_desk("allow_clipboard = true").output(*copy) == "a\x1b]52;c;aGk=\x07b"


def test_a_viewer_that_keeps_up_loses_no_byte_even_at_the_exit(desk):
    script = FLOOD.replace("until(b'!')", "").replace("until(b'.')", "")
    assert desk.run(*raw(script)).stdout == b"READY" + FLOODED + b"\x1b[?2004hFINISHED"


@pytest.mark.parametrize("how", ["terminal stops reading", "ssh is suspended"])
def test_a_stalled_viewer_holds_nobody_up_and_is_repainted(desk, how):
    first = desk.open("--name", "flood", *raw(FLOOD)).shows("READY")
    stalled = desk.open("-n", "flood", "-r").shows("READY")
    [ssh] = children_of(stalled.child.pid)
    stalled.reading = False
    if how == "ssh is suspended":
        os.kill(ssh, signal.SIGSTOP)
    try:
        first.send(b"!")
        first.shows("FINISHED")
    finally:
        os.kill(ssh, signal.SIGCONT)
    assert FLOODED in first.output
    stalled.reading = True
    assert cells(stalled.shows("FINISHED")) == cells(first)
    assert stalled.terminal.mode(2004)
    assert len(stalled.output) < 4 * 2**20  # All that the server and ssh had kept for it.


def test_a_lone_stalled_viewer_does_not_stop_the_program_and_sees_its_end(desk):
    window = desk.open(*raw(FLOOD.replace("until(b'.')", "sys.exit(9)"))).shows("READY")
    window.reading = False
    window.send(b"!")
    desk.audited(event="ended", exit_status=9)
    window.reading = True
    assert window.exit_status() == 9
    assert "FINISHED" in window.text
