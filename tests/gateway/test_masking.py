from hypothesis import given
from hypothesis import strategies as st

from forgebot.masking import mask
from forgebot.runs import tokens


def test_overlapping_secrets_leave_nothing():
    assert mask("x abcdefgh y abcd", ["abcdef", "defgh", "abcd"]) == "x *** y ***"


def test_a_short_value_is_not_masked():
    assert mask("1 of 12", ["1", ""]) == "1 of 12"


def test_any_runs_token_is_masked_by_its_shape():
    assert mask(f"a {tokens.issue(b'key', 'agent', 'abc-1.2')}.", []) == "a ***."


@given(st.text("ab ", max_size=40), st.lists(st.text("ab", min_size=4, max_size=6), max_size=3))
def test_no_secret_survives(text, secrets):
    assert not any(secret in mask(text, secrets) for secret in secrets)


def test_a_token_opens_only_its_own_session_and_role():
    token = tokens.issue(b"key", "agent", "abc-1")
    assert tokens.session_of(b"key", "agent", token) == "abc-1"
    assert tokens.session_of(b"key", "runner", token) is None
    assert tokens.session_of(b"key", "runner", token.replace("agent", "runner")) is None
    assert tokens.session_of(b"key", "agent", token.replace("abc-1", "abc-2")) is None
    assert tokens.session_of(b"other", "agent", token) is None
    assert tokens.session_of(b"key", "agent", "é") is None
