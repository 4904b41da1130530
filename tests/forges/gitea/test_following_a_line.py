"""Where an answer goes once the file under a discussion has changed. Each letter is a line."""

import pytest

from forgebot.forges.gitea.answers import follow


@pytest.mark.parametrize(
    ("shown", "number", "now", "found"),
    [
        ("bcde", 5, "abcdef", 5),
        ("bcde", 5, "++abcdef", 7),
        ("bcde", 5, "cdef", 3),
        ("bcde", 5, "abcXef", 5),
        ("bcde", 5, "abcdXf", 5),
        ("bcde", 5, "+abcdXf", 6),
        ("a", 1, "Xbc", 1),
        ("bcde", 5, "+bcde+bcde", 5),
        ("bcde", 5, "bcde+bcde", None),
        ("bcde", 5, "abcd+ef", None),
        ("bcde", 5, "abcd", None),
        ("bcde", 5, "XXXXXX", None),
        ("e", 5, "XXXXXX", None),
        ("   e", 5, "   XYZ", None),
    ],
)
def test_a_line_is_followed_only_where_there_is_no_doubt(shown, number, now, found):
    assert follow(list(shown), number, list(now)) == found
