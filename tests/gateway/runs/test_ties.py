"""The line that ties a pull request to its issue and its requester."""

import pytest

from forgebot.forges.model import Account, Bot
from forgebot.model import record_section
from forgebot.model.ties import Ties

TIES = Ties(repo_name="a/b", issue=7, requester="alice")
CLOSES, PART = "Closes #7. Requested by @alice.", "Part of #7. Requested by @alice."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", CLOSES),
        ("Done.", f"{CLOSES}\n\nDone."),
        ("This fixes #7.", "For #7. Requested by @alice.\n\nThis fixes #7."),
        ("Fixes #70 and fixes #8", f"{CLOSES}\n\nFixes #70 and fixes #8"),
        ("Say ` fixes #7 `", f"{CLOSES}\n\nSay ` fixes #7 `"),
        ("```\nfixes #7", f"{CLOSES}\n\n```\nfixes #7"),
        ("<!-- fixes #7 -->", f"{CLOSES}\n\n<!-- fixes #7 -->"),
        ("Closes #7. Requested by @bob.\r\n\r\nCopied.", f"{CLOSES}\n\nCopied."),
    ],
)
def test_the_issue_is_closed_once(text, expected):
    assert TIES.tie(text, partial=False) == TIES.tie(expected, partial=False) == expected
    assert TIES.is_closed_by(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fixes #7", "Relates to #7"),
        ("It resolves: A/b#7, and closes #8", "It relates to: A/b#7, and closes #8"),
        ("**Closes** https://x/a/b/-/issues/7", "**Relates to** https://x/a/b/-/issues/7"),
        ("Implements issues #6, #7", "Relates to issues #6, #7"),
        ("Fixes c/d#7, prefixes #7, fixes #77", "Fixes c/d#7, prefixes #7, fixes #77"),
    ],
)
def test_partial_work_closes_nothing_of_its_issue(text, expected):
    assert TIES.tie(text, partial=True) == f"{PART}\n\n{expected}"
    assert not TIES.is_closed_by(f"{PART}\n\n{expected}")


def test_a_thread_with_no_issue_closes_none():
    assert Ties(repo_name="a/b").tie("Fixes #7", partial=True) == "Fixes #7"
    companion = Ties(repo_name="a/b", pull="!7", requester="a.b")
    text = companion.tie("More.", partial=False)
    assert text == "For !7. Requested by @a.b.\n\nMore."
    assert companion.requester_in(f"A person's note.\r\n{text}") == "a.b"


def test_only_an_account_on_the_forge_is_a_co_author():
    bot = Bot(account=Account("1", "bot"), handle="bot", email="", no_reply="{id}+{login}@x.test")
    assert bot.co_author(Account("2", "alice")) == "alice <2+alice@x.test>"
    assert bot.co_author(Account("job:nightly", "nightly")) == bot.co_author(None) == ""


@pytest.mark.parametrize("new", ["New", record_section.within("New", "An edited copy")])
def test_a_new_text_keeps_the_delivery_record(new):
    old = record_section.within("Old", "Tests passed.")
    assert record_section.carried_over(old, new) == record_section.within("New", "Tests passed.")
    assert record_section.carried_over("Old", new) == new
