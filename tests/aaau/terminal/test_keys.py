import termios

import pytest

from aaau.terminal.keys import DetachKey, is_passive
from aaau.terminal.passwords import PasswordDetector


def press(*pieces):
    key, passed = DetachKey(), b""
    for piece in pieces:
        data, detached = key.feed(piece)
        passed += data
        if detached:
            return passed, True
    return passed, False


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        (b"ab\x1ddc", (b"ab", True)),
        (b"a\x1d\x1dd", (b"a\x1dd", False)),
        (b"\x1dx\x1d\x1b[A", (b"\x1dx\x1d\x1b[A", False)),
        (bytes(range(256)), (bytes(range(256)), False)),
    ],
)
def test_the_detach_key_at_every_cut(keys, result):
    assert {press(keys[:cut], keys[cut:]) for cut in range(len(keys))} == {result}


@pytest.mark.parametrize(
    "keys",
    [
        [b"\x1b[93;5u", b"d"],
        [b"\x1b[27;5;93~", b"d"],
        [b"\x1b[93;5:1u", b"\x1b[93;5:3u", b"\x1b[57442;1:3u", b"\x1b[100u"],
        [b"\x1b[93;133u", b"\x1b[100;1", b"29u"],
    ],
)
def test_the_detach_key_works_under_the_newer_keyboard_protocols(keys):
    assert press(*keys) == (b"", True)


def test_focus_and_hovering_are_not_typing():
    assert all(map(is_passive, [b"\x1b[I", b"\x1b[O\x1b[I", b"\x1b[<35;10;2M"]))
    assert not any(map(is_passive, [b"\x1b[Ia", b"\x1b[A", b"\x1b[<0;10;2M", b"\x1b"]))


@pytest.mark.parametrize(
    ("output", "flags", "secret"),
    [
        (b"Code: ", termios.ICANON, True),
        (b"Password: ", termios.ICANON | termios.ECHO, False),
        (b"[sudo] password for agent: ", 0, True),
        (b"Enter passphrase for key '/k': ", 0, True),
        (b"\x1b[1mPaste your API key:\x1b[0m \x1b[?25h", 0, True),
        (b"Password: \r\nagent$ ", 0, False),
        (b"> fix the token parser", 0, False),
    ],
)
def test_password_prompts(output, flags, secret):
    for cut in range(len(output)):
        watch = PasswordDetector()
        watch.saw_output(output[:cut])
        watch.saw_output(output[cut:])
        assert watch.is_secret(b"a", flags) == secret


def test_a_password_stays_secret_until_enter_whatever_is_drawn_meanwhile():
    watch = PasswordDetector()
    watch.saw_output(b"Password: ")
    assert watch.is_secret(b"a", 0)
    watch.saw_output("•\r\nstrength: weak".encode())
    assert [watch.is_secret(key, 0) for key in (b"b", b"\r", b"c")] == [True, True, False]
