"""From another tool's JSON to an event."""

import json
import re

import pytest

from forgebot.config.rules import EventMap
from forgebot.errors import ConfigError
from forgebot.features.rules.events import BadEvent
from forgebot.features.rules.mapping import mapped


def event(body, **expressions):
    text = body if isinstance(body, bytes) else json.dumps(body)
    return mapped(text, "tool", EventMap(**{"id": "id", "type": "'ping'"} | expressions))


def test_the_whole_body_is_the_data_and_may_be_a_list_or_have_a_bom():
    found = event(b'\xef\xbb\xbf[{"n": 7}]\r\n', id="[0].n", subject="missing")
    assert (found.id, found.type, found.subject, found.data) == ("7", "ping", "", [{"n": 7}])


def test_wordy_values_are_shortened_and_stay_apart():
    one, two = (event({"id": "x" * 600 + end, "s": "a\n\0 b"}, subject="s") for end in "12")
    assert (len(one.id), one.id != two.id, one.subject) == (500, True, "a b")


@pytest.mark.parametrize(
    ("body", "expressions", "said"),
    [
        ({}, {}, 'map.id = "id" finds nothing'),
        ({"id": 1}, {"type": "site.down"}, """For a fixed text, write "'site.down'\""""),
        ({"id": [1]}, {}, 'map.id = "id" gives a list'),
        ({"id": 1}, {"id": "join('-', [id])"}, """map.id = "join('-', [id])" failed: In func"""),
        ({"id": 1}, {"subject": "nope(id)"}, "Unknown function: nope()"),
        ({"id": 1, "a": "x"}, {"subject": "a < id"}, 'map.subject = "a < id" failed'),
        ({"id": 1, "log": "x" * 300_000}, {}, "over 256 KiB. Pick less with map.data"),
        (b"id=1", {}, "expected JSON"),
        (b'{"id": 1, "a": %b}' % (b"[" * 50 + b"]" * 50), {}, "nested more than 32 deep"),
    ],
    ids=range(9),
)
def test_a_body_that_does_not_map_says_why(body, expressions, said):
    with pytest.raises(BadEvent, match=re.escape(said)):
        event(body, **expressions)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('map = { id = "a[", type = "b" }', r"sources\.alerts\.map\.id: expected a JMESPath"),
        ('map = { id = "a", type = "b", subjet = "c" }', "did you mean subject"),
        ('signature = { header = "X-Sig", secret = "s" }', "either token or signature"),
    ],
)
def test_a_wrong_source_is_named(read, text, said):
    with pytest.raises(ConfigError, match=said):
        read(text)
