"""Reading the forge's verdict on a push."""

import pytest

from forgebot.proxy.push import Push, Update
from forgebot.proxy.push_results import refusals

UPDATES = (Update("refs/heads/a", False), Update("refs/heads/b", False))


def packets(*parts):
    return b"".join(b"%04x%s" % (len(part) + 4, part) for part in parts) + b"0000"


STATUS = packets(b"unpack ok\n", b"ok refs/heads/a\n", b"ng refs/heads/b hook declined\n")


def test_each_ref_has_its_own_verdict():
    assert refusals(Push(UPDATES, frozenset()), STATUS) == {"refs/heads/b": "hook declined"}


def test_the_hooks_words_are_the_reason():
    answer = packets(b"\x02b is\n", b"\x01" + STATUS[:20], b"\x02locked", b"\x01" + STATUS[20:])
    found = refusals(Push(UPDATES, frozenset(["side-band-64k"])), answer)
    assert found == {"refs/heads/b": "hook declined: b is locked"}


@pytest.mark.parametrize("answer", [b"", b"<html>", STATUS[:22]])
def test_what_the_forge_does_not_confirm_is_not_pushed(answer):
    assert set(refusals(Push(UPDATES, frozenset()), answer)) == {"refs/heads/a", "refs/heads/b"}
