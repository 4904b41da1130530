import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.lines import TAIL_BYTES, Lines, Tail


def read(chunks, bound):
    seen = []
    lines = Lines(seen.extend, lambda: seen.append(None), bound)
    for chunk in chunks:
        lines.feed(chunk)
    lines.close()
    return seen


@given(st.lists(st.text("aé語", max_size=8)), st.integers(1, 9))
def test_lines_do_not_depend_on_how_they_arrive(lines, size):
    data = "".join(f"{line}\n" for line in lines).encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert read(chunks, 12) == [line if len(line.encode()) <= 12 else None for line in lines]


def test_a_bom_crlf_bad_bytes_and_no_last_newline():
    assert read([b"\xef\xbb\xbfone\r\n\xff\nlast"], 99) == ["one", "\ufffd", "last"]


def test_an_endless_line_is_not_kept():
    tracemalloc.start()
    try:
        assert read((b"x" * 2**16 for _ in range(1000)), 2**20) == [None]
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_tail_never_begins_with_half_a_secret():
    tail = Tail()
    tail.feed(b"token=SECRETSECRET " + b"y" * (TAIL_BYTES - 6))
    assert str(tail) == "y" * (TAIL_BYTES - 6)


def test_fields_of_the_wrong_type_read_as_empty():
    fields = Fields.parse('{"text": 1, "count": true, "nan": NaN, "half": "a\\ud83d"}')
    assert (fields["text"].text, fields["text"]["deeper"].text, list(fields["text"])) == (
        "",
        "",
        [],
    )
    assert (fields["count"].number, fields["nan"].number) == (None, None)
    assert fields["half"].text == "a?"
    assert Fields.parse("[" * 100_000) is None
