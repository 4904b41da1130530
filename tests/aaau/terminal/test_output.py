import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyghostty import Terminal

from aaau.terminal.output import MAX_SEQUENCE_BYTES, OutputFilter

COPY = b"\x1b]52;c;aGk=\x07"
UNCHANGED = [
    bytes(range(256)),
    b"\xff\xfe\xc3(\xc2 \xe2\x82",
    "”52;c; ± 世界".encode(),
    b"\x1b[1;38;2;1;2;3m\x1b[4:3m\x1b[2J\x1b[10;20H\x1b[?1049h\x1b[?2004;1002h\x1b[?2048l",
    b"\x1b[>1u\x1b[<u\x1b[=1;1u\x1b[>4;2m\x1b[5 q\x1b[22;0t\x1b[!p\x1b[u\x1b[2S\x1b7\x1b(B",
    b"\x1b]0;what?\x07\x1b]8;;http://a/?b=?\x1b\\\x1b]11;#000000\x07\x1b]521;x\x07",
    "\x1b]2;”quoted”\x07".encode(),
    b"\x1bPq#0;2;0;0;0#0~~\x1b\\",
    b"\x1b\x1b[1\x18\x1b]0;cut\x1b[m\x1b",
]
QUERIES = [
    b"\x1b" + query
    for query in (
        *rb"Z [c [0c [>c [=c [5n [6n [?6n [?996n [?2026$p [4$p [>q [?u [?4m [14t [18t".split(),
        *(b"[21t", b"[?2;1S", b"[?2048h", b"[06\x00n", b"]11;?\x07", b"]4;1;?\x1b\\"),
        *(b"P$qm\x1b\\", b"P+q544e\x1b\\", b"_Gi=1,a=q;AAAA\x1b\\"),
    )
] + [b"\xc2\x9b6n"]
CLIPBOARD = [
    COPY,
    b"\x1b]52;c;aGk=\x1b\\",
    b"\x1b]52;c;?\x07",
    b"\x1b]052;;aGk=\x07",
    b"\x1b\x00]5\x012;c;aGk=\x07",
    b"\xc2\x9d52;c;aGk=\x07",
    b"\x1b]0;t\xc2\x9c\xc2\x9d52;c;aGk=\x07",
    b"\x1b]5522;type=write\x1b\\",
    b"\x1b]1337;Copy=:aGk=\x07",
    b"\x1bPtmux;\x1b\x1b]52;c;aGk=\x07",
    b"\x1bP\x1b]52;c;aGk=\x07",
]


def run(pieces, **options):
    stream = OutputFilter(**options)
    results = [stream.feed(piece) for piece in pieces if piece]
    rest = stream.finish()
    return tuple(b"".join(result[side] for result in results) + rest for side in (0, 1))


def at_every_cut(data, **options):
    results = {run([data[:cut], data[cut:]], **options) for cut in range(len(data))}
    results.add(run([bytes([byte]) for byte in data], **options))
    [result] = results
    return result


@pytest.mark.parametrize("data", UNCHANGED)
def test_ordinary_bytes_pass_unchanged(data):
    assert at_every_cut(data) == (data, data)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_reaches_only_the_emulator(query):
    shown, emulated = at_every_cut(b"a" + query + b"b")
    assert shown == b"ab"
    assert emulated == b"a" + query.replace(b"\0", b"").replace(b"\xc2\x9b", b"\x1b[") + b"b"


def test_a_mode_that_reports_is_taken_out_of_a_list():
    assert at_every_cut(b"\x1b[?1049;2048;25h")[0] == b"\x1b[?1049;25h"


@pytest.mark.parametrize("sequence", CLIPBOARD)
def test_the_clipboard_is_out_of_reach(sequence):
    assert {side.replace(b"\x1b\\", b"") for side in at_every_cut(b"a" + sequence + b"b")} <= {
        b"ab",
        b"a\x1bb",
    }


def test_an_allowed_clipboard_can_be_written_but_never_read():
    assert at_every_cut(COPY + b"\x1b]52;c;?\x07", allow_clipboard=True)[0] == COPY


@pytest.mark.parametrize(
    ("left", "right"), [(b"\x1b", b"]52"), (b"\x1b]5", b"2"), (b"\xc2", b"\x9d52")]
)
def test_dropping_a_sequence_does_not_join_its_neighbours(left, right):
    tail = b";c;aGk=\x07"
    assert at_every_cut(left + COPY + right + tail)[0] == left + b"\x1b\\" + right + tail


def test_a_copy_that_the_program_leaves_unfinished_is_dropped():
    assert at_every_cut(b"a" + COPY[:-1])[0] == b"a"


@pytest.mark.parametrize(("rest", "shown"), [(b"[1m", b"[1m"), (COPY[1:] + b"]", b"\x1b\\]")])
def test_a_lone_escape_can_be_released_without_opening_a_way(rest, shown):
    for cut in range(1, len(rest)):
        stream = OutputFilter()
        assert stream.feed(b"a\x1b")[0] == b"a"
        assert (stream.release(), stream.release()) == (b"\x1b", b"")
        assert stream.feed(rest[:cut])[0] + stream.feed(rest[cut:])[0] == shown


def test_an_endless_sequence_is_not_held_for_ever():
    stream = OutputFilter()
    stream.feed(b"\x1b]52;c;")
    shown = b"".join(stream.feed(b"A" * 4096)[0] for _ in range(MAX_SEQUENCE_BYTES // 4096 + 1))
    assert set(shown) == set(b"A")


FRAGMENTS = st.sampled_from(
    [
        *(bytes([byte]) for byte in b"\x1b\x1b[]P_\\\x07\x18\x00\xc2\x9d\x9b(;?ncm526"),
        b"52;",
        COPY,
        *QUERIES[:6],
    ]
)


@settings(max_examples=500)
@given(st.lists(FRAGMENTS, max_size=14).map(b"".join))
def test_whatever_is_shown_holds_no_query_and_no_copy(data):
    shown, _ = at_every_cut(data)
    assert not re.search(rb"(\x1b\0*\]|\xc2\x9d)52;", shown)
    answers = []
    with Terminal() as terminal:
        terminal.on_reply(answers.append)
        terminal.feed(shown)
    assert not answers
