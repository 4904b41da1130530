import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgebot_agents.masking import MaskedStream, Secrets

# A small alphabet makes secrets overlap, nest and repeat.
words = st.text("xyé", min_size=1, max_size=6)
texts = st.text("xyé-", max_size=30)
LONG = "ghs_" + ".".join(f"{number * 7919**9:x}" for number in range(1, 17))


def reference(secrets, text):
    """The text outside every occurrence of a secret."""
    hidden = {
        index
        for secret in secrets
        for start in range(len(text))
        if text.startswith(secret, start)
        for index in range(start, start + len(secret))
    }
    marked = "".join("*" if index in hidden else char for index, char in enumerate(text))
    return re.sub(r"\*+", "*", marked)


@given(st.lists(words, max_size=3), texts)
def test_exactly_the_secrets_are_hidden(values, text):
    masked = Secrets(values).mask(text)
    assert re.sub(r"(\[masked\])+", "*", masked) == reference(values, text)


@given(st.lists(words, max_size=3), texts)
def test_a_stream_is_masked_alike_however_it_is_split(values, text):
    secrets, data = Secrets(values), text.encode()
    splits = [(data[:at], data[at:]) for at in range(len(data) + 1)]
    for chunks in (*splits, [bytes([byte]) for byte in data]):
        stream = MaskedStream(secrets)
        written = b"".join(map(stream.feed, chunks)) + stream.feed(b"", final=True)
        assert written.decode() == secrets.mask(text)


def test_a_long_token_is_masked_at_every_split_point():
    secrets, data = Secrets([LONG]), f"<{LONG}>".encode()
    assert len(LONG) > 500
    for at in range(len(data)):
        stream = MaskedStream(secrets)
        assert stream.feed(data[:at]) + stream.feed(data[at:]) == b"<[masked]>"


def test_what_cannot_begin_a_secret_is_not_held_back():
    assert MaskedStream(Secrets([LONG])).feed(b"prompt$ ") == b"prompt$ "


@pytest.mark.parametrize(("secret", "shown"), [("tops3cret-value", b"top"), ("pin", b"")])
def test_releasing_gives_away_three_bytes_at_most(secret, shown):
    stream = MaskedStream(Secrets([secret]))
    written = b"".join(stream.feed(bytes([byte])) + stream.release() for byte in secret.encode())
    assert written == shown + b"[masked]"


def test_a_token_that_was_cut_or_wrapped_is_still_unusable():
    token = f"{7919**30:x}"
    wrapped = Secrets([token]).mask(f"…{token[11:60]}\n{token[60:]}")
    assert not re.search("[0-9a-f]{8}", wrapped)


def test_the_ordinary_parts_of_a_secret_url_stay_readable():
    secrets = Secrets(["https://git.example.org/hooks/services/s3cr3t"])
    assert secrets.mask("https://git.example.org/alice") == "https://git.example.org/alice"


@pytest.mark.parametrize(
    "spell", [str.strip, json.dumps, lambda s: quote(s, safe=""), lambda s: s.replace("\n", "\r\n")]
)
def test_common_spellings_are_masked(spell):
    secret = 'pä$$ "word"/\nsecond'
    assert Secrets([f"{secret}\n"]).mask(spell(secret)).strip('"') == "[masked]"


def test_each_long_line_of_a_key_is_masked_alone():
    secrets = Secrets(['{\n  "key": "c2VjcmV0/IGtleQ"\n}'])
    assert secrets.mask('1: {\n2:   "key": "c2VjcmV0/IGtleQ"') == "1: {\n2:   [masked]"


def test_empty_secrets_mask_nothing():
    assert Secrets(["", " \n"]).mask("a b\n") == "a b\n"
