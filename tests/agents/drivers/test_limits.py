from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgebot_agents.drivers import limits


def at(text):
    return datetime.fromisoformat(text).timestamp()


NOW = at("2026-03-28T17:00:30Z")  # Europe's clocks go forward in the night that follows.


@pytest.mark.parametrize(
    ("error", "status", "ending"),
    [
        ("You've hit your limit · resets 1am (Europe/Oslo)", None, "usage_limit"),
        ("You've hit your 5-hour limit · resets 6:05pm (UTC)", 429, "usage_limit"),
        ('429: {"type":"usage_limit_reached"}', None, "usage_limit"),
        ("You have exhausted your daily quota on this model.", 429, "usage_limit"),
        ('429: {"type":"insufficient_quota"}', None, "quota"),
        ("Credit balance is too low", 400, "quota"),
        ("You have reached your request rate limit", None, "rate_limit"),
        ("scripted API error (429): {}", None, "rate_limit"),
        ("words that nobody has seen", 429, "rate_limit"),
        ("words that nobody has seen", 529, "overload"),
        ("Connection error.: connect ECONNREFUSED 127.0.0.1:41431", None, "overload"),
        ("Not logged in · Please run /login", None, "login"),
        ("No API key found for the selected model.", None, "login"),
        ("Internal error: Invalid API key.", None, "login"),
        ("Server is temporarily limiting requests (not your usage limit)", None, "rate_limit"),
        ("You exceeded your current quota. Please retry in 4.5s.", 429, "rate_limit"),
        ("You exceeded your current quota (PerDay). Please retry in 4.5s.", 429, "quota"),
        ("You have exhausted your capacity. Your quota will reset after 0s.", 429, "rate_limit"),
        ("You have exhausted your capacity. Your quota will reset after 3h.", 429, "usage_limit"),
        ("OAuth refresh failed for anthropic: TimeoutError: aborted", None, "overload"),
        ("OAuth refresh failed for x: status=403\n at post (x.js:512:9)", None, "login"),
        ("OAuth refresh failed for x: status=503\n at post (x.js:401:9)", None, "overload"),
        ("API Error: 400 This organization has been disabled.", 400, "login"),
        ("Provider returned error", None, "overload"),
        ("Stream ended without finish_reason", None, "overload"),
        ("408: {}", None, "overload"),
        ('HTTP request failed. status=400; body={"error":"invalid_grant"}', None, "login"),
        ("OpenAI Codex token refresh failed (400): {}", None, "login"),
        ("Internal error: Token refresh failed: 401", None, "login"),
        ("Token refresh failed: 503", None, "overload"),
        ("OAuth refresh failed for anthropic: fetch failed", None, "overload"),
        ("HTTP request failed. status=502", None, "overload"),
        ("getaddrinfo EAI_AGAIN api.example.org", None, "overload"),
        ("Throttling error: Too many tokens, please wait.", None, "rate_limit"),
        ("prompt is too long: 213462 tokens > 200000 maximum", 400, "overflow"),
        ("the request exceeds the available context size", 400, "overflow"),
        ("Request too large: 40000 tokens per min (TPM)", 429, "rate_limit"),
        ("API Error: 400 Bad teapot.", 400, None),
        ("You have reached your context limit", None, None),
        ("line 429 of the prompt is too long", None, None),
        ("EDQUOT: Disk quota exceeded, write", None, None),
        ("", None, None),
    ],
)
def test_classify(error, status, ending):
    assert limits.classify(error, status) == ending


def test_patterns_extend_the_wordings():
    assert limits.classify("The well is dry") is None
    assert limits.classify("The well is dry", extra=["WELL is dry"]) == "usage_limit"


@pytest.mark.parametrize(
    ("error", "moment"),
    [
        ("You've hit your limit · resets 1am (Europe/Oslo)", "2026-03-29T01:00+01:00"),
        ("resets 9am (Europe/Oslo)", "2026-03-29T09:00+02:00"),
        ("resets 6:05pm (UTC)", "2026-03-28T18:05Z"),
        ("resets 12am (UTC)", "2026-03-29T00:00Z"),
        ("resets 12pm (UTC)", "2026-03-29T12:00Z"),
        ("resets 5pm (UTC)", "2026-03-28T17:01Z"),
        ("resets at 21:30 UTC", "2026-03-28T21:30Z"),
        ("resets Apr 2, 10am (America/New_York)", "2026-04-02T10:00-04:00"),
        ("try again at Apr 1st, 2026 3:45 PM UTC.", "2026-04-01T15:45Z"),
        ("resets at 2026-03-30T08:00:00Z.", "2026-03-30T08:00Z"),
        (f'429: {{"resets_at":{int(NOW) + 90}}}', "2026-03-28T17:02Z"),
        (f"Claude AI usage limit reached|{int(NOW) + 90}", "2026-03-28T17:02Z"),
        ("Try again in ~5 min.", "2026-03-28T17:05:30Z"),
        ("try again in 2 days 3 hours and 1 minute", "2026-03-30T20:01:30Z"),
        ("Your quota will reset after 1h2m3s.", "2026-03-28T18:02:33Z"),
        ('{"retryDelay":"30s"}', "2026-03-28T17:01Z"),
    ],
)
def test_reset_time(error, moment):
    assert limits.find_reset(error, NOW) == at(moment)


def test_a_reset_in_the_new_year():
    assert limits.find_reset("resets Jan 2, 1am (UTC)", at("2026-12-30T00:00Z")) == at(
        "2027-01-02T01:00Z"
    )


@pytest.mark.parametrize(
    "error",
    [
        "Usage limit reached.",
        "resets 1am (Mars/Olympus)",
        "resets 1am (/etc/passwd)",
        "resets 1am (Europe)",
        "resets Feb 31, 1am",
        "resets 77:00",
        "retry 3 of 10",
        "try again in 999999 days",
        '"resets_at": 1000000000',
    ],
)
def test_a_doubtful_reset_time_is_unknown(error):
    assert limits.find_reset(error, NOW) is None


WORDS = ["resets ", "try again in ", "at ", "Mar ", "1", "99", ":", "am", "h", " ", "(UTC)", "-"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3)).map("".join))
def test_any_reset_time_lies_ahead(error):
    moment = limits.find_reset(error, NOW)
    assert moment is None or NOW < moment <= NOW + limits.FURTHEST_SECONDS


@pytest.mark.parametrize(
    ("ending", "delays", "gives_up_at"),
    [
        ("usage_limit", [1], 1),
        ("login", [1, 1], 2),
        ("rate_limit", [1, 1, 1, 1], 4),
        ("rate_limit", [60], 1),
        ("overload", [5, 10, 20], 3),
    ],
)
def test_retry_budget(ending, delays, gives_up_at):
    patience = limits.RetryBudget()
    verdicts = [patience.exhausted(ending, n, delay) for n, delay in enumerate(delays, 1)]
    assert verdicts.index(True) + 1 == gives_up_at


def test_separate_blips_do_not_add_up():
    patience = limits.RetryBudget()
    assert not any(patience.exhausted("overload", 1, 15) for _ in range(10))


def test_a_token_gets_its_one_retry_after_another_error():
    budget = limits.RetryBudget()
    errors = enumerate(["overload", "login", "login"], 1)
    assert [budget.exhausted(ending, n, 1) for n, ending in errors] == [False, False, True]
