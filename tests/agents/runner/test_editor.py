import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgebot_agents.runner.editor import MAX_CHARACTERS, Editor, Signal, window
from forgebot_agents.runner.text import width


def entered(*chunks):
    editor = Editor()
    return [entry for chunk in chunks for entry in editor.feed(chunk)]


@pytest.mark.parametrize(
    ("keys", "lines"),
    [
        ("héllo 漢\x7f字\r", ["héllo 字"]),
        ("ac\x1b[Db\x1b[C\x1b[Cd\r", ["abcd"]),
        ("bc\x01a\x05d\x1b[H\x1b[3~\r", ["bcd"]),
        ("one two  \x17three\r", ["one three"]),
        ("gone\x15kept lost\x1bOD\x02\x02\x02\x0b\r", ["kept"]),
        ("a\x1b\rb\r", ["a\nb"]),
        ("\x1b[200~a\r\nb\x1b[2J\x15\r\x1b[201~c\r", ["a\nb\nc"]),
        ("\x1b[200~never closed\x03\x15next\r", ["next"]),
        ("a\x1b[A\x1b[<0;1;1M\x1b[?62;4c\x1bb\r", ["ab"]),
        ("oops\x03next\r", [Signal.INTERRUPT, "next"]),
    ],
)
def test_keys_make_the_same_lines_however_they_are_split(keys, lines):
    data = keys.encode()
    for at in range(len(data)):
        assert entered(data[:at], data[at:]) == lines
    assert entered(*(bytes([byte]) for byte in data)) == lines


def test_an_overlong_line_is_refused_whole():
    chunks = [b"x" * (MAX_CHARACTERS // 2)] * 3
    assert entered(*chunks, b"\rnext\r") == [Signal.TOO_LONG, "next"]


@given(st.binary(max_size=40))
def test_ctrl_c_recovers_from_any_input(noise):
    assert entered(noise, b"\x03\x03fine\r")[-1] == "fine"


@given(st.text(max_size=60), st.text(max_size=60), st.integers(1, 40))
def test_the_row_never_wraps(before, after, columns):
    assert width("".join(window(before, after, columns))) <= columns


def test_the_row_shows_the_text_at_the_cursor():
    assert window("first line\nsecond", "", 9) == ("ne↵second", "")
