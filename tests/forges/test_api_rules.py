from contextlib import suppress
from urllib.parse import unquote

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.errors import Refusal
from forgebot.forges.api_rules import ApiRule, ApiRules

RULES = ApiRules(
    rules=(
        ApiRule("GET", ""),
        ApiRule("GET", "issues/{id}"),
        ApiRule("GET", "pulls/{id}.diff"),
        ApiRule("GET", "commits/{name}/status"),
        ApiRule("GET", "compare/{ref}"),
        ApiRule("GET", "raw/{path}"),
        ApiRule("DELETE", "labels/{id}"),
        ApiRule("POST", "reviews", fields=("event", "body"), choices={"event": ("COMMENT",)}),
    ),
    query_keys=frozenset({"ref"}),
    prefixes=("repos/{name}", "projects/{id}"),
)


def vet(target, method="GET", body=None):
    return RULES.vet(method, target, body, repo_name="alice/widgets", repo_id="7")


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("issues/1", "/issues/1"),
        ("/issues/1/", "/issues/1"),
        ("/repos/Alice/Widgets/issues/1", "/issues/1"),
        ("repos/alice%2Fwidgets/issues/1", "/issues/1"),
        ("projects/7/issues/1", "/issues/1"),
        ("repos/alice/widgets", ""),
        ("pulls/1.diff", "/pulls/1.diff"),
        ("commits/forgebot%2F1/status", "/commits/forgebot%2F1/status"),
        ("compare/main...forgebot/1", "/compare/main...forgebot/1"),
        ("raw/a b/修#.md", "/raw/a%20b/%E4%BF%AE%23.md"),
        ("raw/100%25", "/raw/100%25"),
    ],
)
def test_allowed_paths_are_rebuilt(target, path):
    assert vet(target).path == path


@pytest.mark.parametrize(
    "target",
    [
        "hooks",
        "issues/one",
        "issues/١",
        "issues/1/lock",
        "issues%2F1",
        "issues//1",
        "issues/1\n",
        "pulls/1xdiff",
        "commits/a/b/status",
        "compare/main...bob:x",
        "compare/main...bob%3Ax",
        "compare/main...bob%253Ax",
        "raw/../hooks",
        "raw/%2e%2e/hooks",
        "raw/%252e%252e/hooks",
        "raw/a%2F..%2F..%2Fhooks",
        "raw/..\\hooks",
        "raw/a%00",
        "raw/\udc80",
        "repos/alice/widgets-private/issues/1",
        "projects/70/issues/1",
        "//127.0.0.1/issues/1",
        "issues/1?sudo=admin",
        "issues/1?%73udo",
    ],
)
def test_refused_targets(target):
    with pytest.raises(Refusal):
        vet(target)


def test_a_query_is_for_reading_only():
    assert vet("raw/a?ref=x%26sudo%3Dadmin", "get").query == (("ref", "x&sudo=admin"),)
    with pytest.raises(Refusal, match="'ref'"):
        vet("labels/1?ref=x", "DELETE")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (None, "JSON object"),
        ([], "JSON object"),
        ({}, "It must be COMMENT"),
        ({"event": "APPROVED"}, "It must be COMMENT"),
        ({"event": ["COMMENT"]}, "It must be COMMENT"),
        ({"event": "COMMENT", "EVENT": "APPROVED"}, "Allowed: event, body"),
    ],
)
def test_refused_bodies_say_why(body, reason):
    with pytest.raises(Refusal, match=reason):
        vet("reviews", "POST", body)


def test_bodies_pass_unchanged_and_only_where_a_rule_has_fields():
    body = {"event": "COMMENT", "body": "Fine"}
    assert vet("reviews", "POST", body).body == body
    assert vet("labels/1", "DELETE").body is None
    with pytest.raises(Refusal, match="Allowed: none"):
        vet("issues/1", body={"sudo": "admin"})


PIECES = st.sampled_from(["/", ".", "..", "%2e", "%2F", "%25", "%", "2e", "\\", "?", "#", ";", "a"])
DOTS = st.sampled_from([".", "%2e", "%252E"])
SLASHES = st.sampled_from(["/", "%2f", "%252F", "\\", "%5c", "%255c"])
CLIMBS = st.tuples(SLASHES, DOTS, DOTS, SLASHES).map("".join)


@settings(max_examples=300)
@given(st.lists(PIECES | CLIMBS | st.text(st.characters(), max_size=2), max_size=8).map("".join))
def test_no_target_leaves_its_rule_even_if_it_is_decoded_twice(tail):
    with suppress(Refusal):
        call = vet(f"raw/a{tail}")
        url = httpx.URL(f"http://forge.test/repo{call.path}")
        assert url.raw_path.decode() == f"/repo{call.path}"
        assert url.path.startswith("/repo/raw/a")
        assert ".." not in unquote(url.path).replace("\\", "/").split("/")
