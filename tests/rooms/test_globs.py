import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.features.rooms.globs import Matcher, tidy
from forgebot.features.rooms.messages import mentioned_in
from forgebot.features.rooms.results import RoomError

OVERLAPPING = [
    ("src/**", "src/a/b.py"),
    ("src/*.py", "src/test_*"),
    ("**/test_*.py", "src/**/*_api.py"),
    ("src/", "**/*.md"),
    ("src", "src/*.py"),
    ("src/auth", "src/**/*.py"),
    (".github", "**/*.yml"),
    ("{src,lib}", "*/a.py"),
    ("*.{js,ts}", "app.t?"),
    ("[a-m]*", "[!a-l]x"),
    ("app/[id]/**", "app/[id]/page.tsx"),
    ("./a//b.py", "a\\b.py"),
    ("caf\u00e9.md", "cafe\u0301.md"),
    (".", ".github/ci.yml"),
]
APART = [
    ("src/*.py", "src/*.js"),
    ("**/*.py", "**/*.md"),
    ("README.md", "**/*.py"),
    ("src/*", "src/a/b.py"),
    ("src/**", "src2/a"),
    ("src/**", "*.py"),
    ("a?", "a??"),
    ("[a-m]*", "[!a-m]*"),
    ("{a,b}/x", "c/*"),
    ("A.py", "a.py"),
]


def test_two_patterns_overlap_only_if_some_path_fits_both():
    for pairs, expected in ((OVERLAPPING, True), (APART, False)):
        for a, b in (*pairs, *map(reversed, pairs)):
            assert Matcher().overlap(tidy(a), tidy(b)) == expected, (a, b)


NAMES = ["".join(each) for n in range(1, 7) for each in itertools.product("ab", repeat=n)]
PIECES = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!b]"]), min_size=1, max_size=3)


@settings(max_examples=150)
@given(PIECES, PIECES)
def test_overlap_agrees_with_trying_every_name(first, second):
    def fitting(pieces):
        words = {"*": ".*", "?": ".", "[!b]": "a"}
        pattern = re.compile("".join(words.get(piece, piece) for piece in pieces))
        return set(filter(pattern.fullmatch, NAMES))

    a, b = "".join(first) + "/x", "".join(second) + "/x"
    assert Matcher().overlap(a, b) == bool(fitting(first) & fitting(second))


def test_a_real_path_has_no_special_characters():
    covers = Matcher().covers
    assert covers("src", "src/a/b.py")
    assert covers("app/[id]/*", "app/[id]/page.tsx")
    assert covers("{a,b}.txt", "{a,b}.txt")
    assert not covers("a.py", "*.py")
    assert not covers("src/*", "src/a/b")


def test_a_path_outside_the_repository_is_refused():
    outside = ["/etc/hosts", "../x", "a/../../x", "~/x", "C:\\x", "{..,a}/x", "{/,a}x", " ", "a\nb"]
    for path in (*outside, "{a,b}" * 6):
        with pytest.raises(RoomError, match=r"(?s)bad_path.*Next: Give a path"):
            tidy(path)


def test_comparing_is_bounded():
    with pytest.raises(RoomError, match="too_complex"):
        Matcher(1000).overlap("*a" * 100 + "b", "*a" * 100 + "c")


def test_mentions():
    names = ["Claude", "Claude Code", "issue-1", "issue-12"]
    for text, expected in {
        "@claude code, look": {"claude code"},
        "@Claude coded it": {"claude"},
        "(@issue-12) @ALL": {"issue-12", "all"},
        "请@issue-1看一下": {"issue-1"},
        "me@claude.ai @allison @issue-123 @claude/sdk @claude-bot": set(),
    }.items():
        assert mentioned_in(text, names) == expected, text
