"""Which base and which branch a thread's next work gets."""

import pytest

from forgebot.forges.model import Head
from forgebot.model.branching import Base, Pull, choose, configured_base

OWN = "forgebot/7"


@pytest.mark.parametrize(
    ("field", "setting", "base"),
    [
        ("refs/heads/release/1", "develop", "release/1"),
        ("release", None, "release"),
        ("", "develop", "develop"),
        ("refs/tags/v1", "develop", "develop"),
        ("refs/heads/forgebot/3", None, "main"),
    ],
)
def test_the_issues_branch_comes_before_the_setting(field, setting, base):
    assert configured_base(field, setting, "main").branch == base


def pull(number, words):
    state, branch = words.split()
    return Pull(
        number=number,
        url="",
        head=Head(commit="c", ref="r", base_branch="theirs", branch=None, repo_id="1"),
        branch=branch.replace("@", OWN),
        is_open=state == "open",
        is_merged=state == "merged",
    )


@pytest.mark.parametrize(
    ("last", "pulls", "branch", "base"),
    [
        (None, [], "@", "main"),
        ("@", ["open @"], "@", "theirs"),
        (None, ["merged @"], "@-2", "main"),
        ("@-9", ["closed @-9"], "@-10", "main"),
        ("@-40", ["merged @-39"], "@-40", "main"),
        ("@-2", ["open @"], "@", "theirs"),  # Reopened.
        ("@", ["closed @", "open @"], "@", "theirs"),
        ("@", ["open @", "merged @-docs"], "@", "theirs"),
        ("@", ["open @-docs"], "@", "main"),
        ("@", ["merged @", "open @-more"], "@-more", "theirs"),
        ("@", ["open @-docs", "merged @"], "@-2", "main"),
        (None, ["merged topic"], "@", "main"),
    ],
)
def test_an_open_pull_request_goes_on_and_an_ended_one_uses_its_name_up(last, pulls, branch, base):
    known = [pull(number, words) for number, words in enumerate(pulls, 8)]
    found = choose(OWN, last and last.replace("@", OWN), Base("main"), known)
    assert (found.branch, found.base.branch) == (branch.replace("@", OWN), base)
    assert found.branch not in [each.branch for each in found.ended]
