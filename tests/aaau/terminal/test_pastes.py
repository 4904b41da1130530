from aaau.terminal.pastes import MAX_PASTE_BYTES, PASTE_END, PASTE_START, PasteBuffer

PASTE = PASTE_START + b"one\r\x03\x1b[200~two" + PASTE_END


def passed(*pieces):
    buffer = PasteBuffer()
    return b"".join(buffer.feed(piece)[0] for piece in pieces)


def test_complete_input_is_unchanged_at_every_pair_of_cuts():
    keys = b"a\x1b" + PASTE + PASTE_START + PASTE_END + b"\r" + PASTE_END + PASTE + b"\x1b"
    for first in range(len(keys)):
        for second in range(first + 2, len(keys)):  # A lone Ctrl-C would be the key.
            assert passed(keys[:first], keys[first:second], keys[second:]) == keys


def test_nothing_of_an_unfinished_paste_passes():
    for end in range(len(PASTE_START), len(PASTE)):
        assert passed(b"a" + PASTE[:end]) == b"a"


def test_ctrl_c_discards_an_unfinished_paste():
    assert passed(PASTE[:-3], b"\x03", b"next", b"\x03") == b"next\x03"


def test_a_paste_over_the_limit_is_dropped_whole_and_the_next_is_not():
    buffer = PasteBuffer()
    assert buffer.feed(PASTE_START + bytes(MAX_PASTE_BYTES)) == (b"", False)
    assert buffer.feed(PASTE_END + b"a") == (b"a", True)
    assert buffer.feed(PASTE) == (PASTE, False)
