"""A review's Markdown keeps its marker and its suggestion whatever the text holds."""

from forgebot.forges.review_text import DiffLine, LineComment, NewReview, inline, summary

REVIEW = NewReview(key="r", commit="c" * 40, summary="```\n" + "long\n" * 2000)


def text_of(limit=5000, **fields):
    comment = LineComment(
        **{"key": "F1", "path": "a", "line": DiffLine(new=1), "text": "T"} | fields
    )
    text = inline(REVIEW, comment, limit, block="suggestion", shows_range=True)
    assert text.endswith(f"\n\n{REVIEW.marker(comment)}")
    return text.rpartition("\n\n")[0]


def test_an_open_fence_is_closed_before_the_suggestion():
    assert text_of(text="```py\nx", suggestion="y\r\n") == "```py\nx\n```\n\n```suggestion\ny\n```"


def test_an_empty_suggestion_deletes_and_one_on_the_old_side_cannot_be_applied():
    assert text_of(suggestion="") == "T\n\n```suggestion\n```"
    assert text_of(suggestion="y", line=DiffLine(old=1)) == "T\n\n```diff\n+y\n```"


def test_a_suggestion_is_never_cut_and_a_summary_is():
    assert text_of(suggestion="y\n" * 5000) == "T"
    text = summary(REVIEW, [], 5000)
    assert len(text) <= 5000
    assert text.endswith(f"```\n\n(The rest is too long for the forge.)\n\n{REVIEW.marker()}")
