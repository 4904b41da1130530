import pytest

from forgebot.access.rules import allowed_name, repo_claims
from forgebot.forges.model import Repo


def repo(name, repo_id="1", owner_id="10"):
    return Repo(id=repo_id, name=name, owner_id=owner_id, default_branch="main", url="")


def admit(candidate, patterns, pins, before=None):
    for key, value in repo_claims(candidate, patterns).items():
        pins.setdefault(key, value)
    return allowed_name(candidate, patterns, pins, before)


@pytest.mark.parametrize(
    ("name", "pattern", "allowed"),
    [
        ("Alice/Widgets", "alice/widgets", True),
        ("alice/widgets", "alice/*", True),
        ("group/sub/widgets", "group/*", True),
        ("bob/docs", "*/docs", True),
        ("bob/docs", "*", True),
        ("alice2/widgets", "alice/*", False),
        ("alice/widgets2", "alice/widgets", False),
    ],
)
def test_patterns(name, pattern, allowed):
    assert (admit(repo(name), [pattern], {}) is not None) is allowed


@pytest.mark.parametrize("pattern", ["alice/widgets", "alice/*"])
def test_a_moved_repository_keeps_its_right_and_a_newcomer_gets_none(pattern):
    pins = {}
    first = admit(repo("alice/widgets"), [pattern], pins)
    assert admit(repo("bob/gadgets", owner_id="11"), [pattern], pins, first) == "alice/widgets"
    assert admit(repo("alice/widgets", "2", "12"), [pattern], pins) is None


def test_a_renamed_owner_keeps_the_right_for_new_repositories():
    pins = {}
    admit(repo("alice/widgets"), ["alice/*"], pins)
    assert admit(repo("alicia/new", "2"), ["alice/*"], pins) == "alice/new"


def test_taking_a_name_off_the_list_takes_the_right_away():
    assert admit(repo("alice/widgets"), ["bob/*"], {}, "alice/widgets") is None
