import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aaau.terminal import modes
from aaau.terminal.emulator import Emulator, Size, clamp_size
from aaau.terminal.grid import PLAIN, read_grid

SIZE = Size(12, 5)
MODES = (*modes.OFF_BY_DEFAULT, *modes.ON_BY_DEFAULT, 6, 66)
EVERY_MODE = b"".join(b"\x1b[?%dh" % mode for mode in (*modes.OFF_BY_DEFAULT, 1049, 2048))
EVERY_MODE += b"\x1b[?7;25l\x1b[4h\x1b=\x1b[>5u\x1b[2;4r\x1b[5 q"


def state(emulator):
    terminal = emulator._terminal
    grid = read_grid(terminal)
    blanks = [(" ", PLAIN)] * emulator.size.columns
    return {
        "cells": [(row.cells + blanks)[: len(blanks)] for row in grid.rows],
        "cursor": (terminal.cursor, grid.cursor_shape),
        "modes": [mode for mode in MODES if terminal.mode(mode)] + [terminal.mode(4, True)],
        "screen": terminal.get("active_screen", "int"),
        "keyboard": terminal.get("kitty_keyboard_flags", "uint8_t"),
    }


def joined(data, window=SIZE):
    first, late = Emulator(SIZE), Emulator(window)
    first.feed(data)
    late.feed(b"$ aaau -n x\r\n")
    assert late.feed(first.paint(window, joining=True)) == b""
    return first, late


STEPS = st.sampled_from(
    [
        *(text.encode() for text in ("a", "wraps around here", "世", "e\u0301", "\r\n", "\n\n\n")),
        *(b"\x1b[%sm" % code for code in b"0 1;31 4:3 44 48;2;1;2;3 38;5;200 7 95".split()),
        *(b"\x1b[" + code for code in b"K 2J H 3;4H 5;12H 3C L M 2;4r ?25l ?2004h".split()),
        *(b"\x1b]8;;http://a\x1b\\", b"\x1b]8;;\x1b\\", b"\x1b[>1u"),
    ]
)


@settings(max_examples=300)
@given(
    st.lists(STEPS, max_size=16),
    st.sampled_from([b"", b"\x1b[?1049h"]),
    st.lists(STEPS, max_size=6),
)
def test_a_late_joiner_has_the_same_screen(steps, switch, more):
    first, late = joined(b"".join([*steps, switch, *more]))
    assert state(late) == state(first)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\x1b[1;32mgreen", b" still"),
        (b"exactly full", b"next"),
        (b"\x1b[2;4r\x1b[?6h\x1b[2;2H", b"x\n\n\ny"),
        (b"\x1b(0lq", b"qk"),
        (b"half \xe4\xb8", b"\x96"),
        (b"half \x1b", b"[1mx"),
        (b"shell\r\n$ \x1b[?1049h\x1b[Heditor", b"\x1b[?1049lback"),
        (EVERY_MODE, b"x"),
    ],
)
def test_later_output_lands_alike(before, after):
    first, late = joined(before)
    for emulator in (first, late):
        emulator.feed(after)
    assert state(late) == state(first)


def test_a_joiner_gets_the_history_and_keeps_its_own():
    lines = [f"line {number}" for number in range(40)]
    _, late = joined("\r\n".join(lines).encode(), Size(30, 9))
    assert late.screen().text.split("\n") == lines[-5:]
    assert [line for line in late._terminal.contents().split("\n") if line] == [
        "$ aaau -n x",
        *lines,
    ]


def test_a_small_window_gets_the_part_with_the_cursor():
    _, late = joined(b"1\r\n2\r\n3\r\n4 is too long\r\n5"[:-8] + b"\r\n5", Size(4, 2))
    assert late.screen().text == "4 is\n5"


def test_a_repaint_undoes_what_the_viewer_missed_being_undone():
    first, stale = joined(EVERY_MODE + b"\x1b[?6hold")
    first.feed(b"\x1bcnew")
    assert stale.feed(first.paint(SIZE, joining=False)) == b""
    assert state(stale) == state(first)


@pytest.mark.parametrize("left_on", [b"", EVERY_MODE])
def test_reset_restores_every_mode_and_keeps_the_cursor(left_on):
    used, untouched = Emulator(SIZE), Emulator(SIZE)
    used.feed(b"a\r\nb" + left_on + modes.RESET)
    untouched.feed(b"a\r\nb")
    assert state(used) == state(untouched)


def test_answers_know_the_size_and_the_background():
    emulator = Emulator(SIZE, light=True)
    answers = emulator.feed(b"ab\x1b[?6n\x1b[18t\x1b[?996n\x1b]11;?\x07")
    assert answers == b"\x1b[?1;3;1R\x1b[8;5;12t\x1b[?997;2n\x1b]11;rgb:ffff/ffff/ffff\x07"
    emulator.feed(b"\x1b[?2048h")
    assert emulator.resize(Size(20, 6)) == b"\x1b[48;6;20;96;160t"


def test_random_bytes_and_sizes_can_always_be_painted():
    pick, emulator = random.Random(0), Emulator(SIZE)
    for _ in range(100):
        emulator.feed(pick.randbytes(4000) + pick.choice([b"", EVERY_MODE, b"\x1b[?6h"]))
        emulator.resize(clamp_size(pick.randrange(60), pick.randrange(20)))
        assert emulator.paint(SIZE, joining=True)
        assert len(emulator.screen().lines) == emulator.size.rows
