"""Which words ask for a review, and what `/apply` and `/remember` do to a file's bytes."""

import pytest

from forgebot.errors import Refusal
from forgebot.features.review import edits
from forgebot.intake import mentions
from forgebot.model import phrases
from forgebot.services.findings.model import Finding


@pytest.mark.parametrize(
    "text",
    [
        "@bot review",
        "@bot Review this.",
        "@bot, could you please review this PR again? Thanks!",
        "@bot --model=opus re-review",
        "@bot do a quick code review of my changes",
        "@bot review `auth.py` for races, and don't push anything",
        "@bot review this and leave comments",
        "@bot review this for outdated comments",
        "It adds a flag. Fix #3.\n\nPlease review, @bot",
        "@bot PTAL",
    ],
)
def test_plain_words_ask_for_a_review(text):
    assert mentions.read(text, ["bot"]).asks_for_review


@pytest.mark.parametrize(
    "text",
    [
        "@bot review this and fix what you find",
        "@bot review the PR, then push the fixes",
        "@bot review bob's comments",
        "@bot review comments are in",
        "@bot address the review",
        "@bot review.py crashes",
        "@bot reviewers want a test",
        "@bot take a look at the failing test",
        "> review this\n\n@bot go on",
    ],
)
def test_other_words_are_a_task(text):
    assert not mentions.read(text, ["bot"]).asks_for_review


def test_the_rest_is_the_focus():
    assert phrases.review_focus("review this PR, mostly the SQL") == "mostly the SQL"
    assert phrases.review_focus("review the code.py parser") == "the code.py parser"


def finding(line, old, new, name="F1"):
    quote = tuple(old.split("\n"))
    end = line + len(quote) - 1
    return Finding(
        id=name, severity="major", title="T", line=line, end_line=end, quote=quote, suggestion=new
    )


@pytest.mark.parametrize(
    ("before", "findings", "after"),
    [
        (
            b"a\r\nb\r\nc",
            [finding(1, "a", "x\ny"), finding(3, "c", "z\nw")],
            b"x\r\ny\r\nb\r\nz\r\nw",
        ),
        (b"a\nb\nc\n", [finding(3, "c", "z"), finding(1, "a\nb", "")], b"z\n"),
        (b"\xef\xbb\xbfa\n", [finding(1, "\ufeffa", "é")], b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"\xe9\x0c\rx\nb\r\n", [finding(2, "b", "c")], b"\xe9\x0c\rx\nc\r\n"),
    ],
)
def test_suggestions_change_their_lines_and_no_other_byte(before, findings, after):
    assert edits.with_suggestions(before, findings) == after


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        ([finding(1, "was", "x")], "lines of F1 have changed"),
        ([finding(9, "a", "x")], "lines of F1 have changed"),
        ([finding(1, "a\nb", "x"), finding(2, "b", "y", "F2")], "F1 and F2 change the same lines"),
        ([finding(1, "a", "é")], "not UTF-8"),
    ],
)
def test_a_suggestion_that_does_not_fit_is_refused(findings, words):
    with pytest.raises(Refusal, match=words):
        edits.with_suggestions(b"a\nb\n\xe9\n", findings)


def test_a_decision_is_one_more_line_and_is_not_added_twice():
    assert edits.with_decision(b"", "No tabs") == b"# Decisions\n\n- No tabs\n"
    saved = b"\xef\xbb\xbf- One.\r\n- Two"
    assert edits.with_decision(saved, "Three") == saved + b"\r\n- Three\r\n"
    with pytest.raises(Refusal, match="already"):
        edits.with_decision(saved, "one")
