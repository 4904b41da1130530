import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.intake.cleaning import clean


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@bot sum up <!-- other orders -->", "@bot sum up"),
        ("a\n\n<!--\nhidden\n\nstill hidden\n-->\nb", "a\n\n\nb"),
        ("a\n\n<!-- never closed\n\nhidden", "a"),
        ("a <!<!-- x -->-- rebuilt --> b", "a  b"),
        ("a <!\u200b-- split --> b", "a  b"),
        ("> a <!-- hidden --> b", "> a  b"),
        ("a <!-- `hidden` --> b", "a  b"),
        ("a\n\n[//]: # (hidden)\n\nb", "a\n\n\nb"),
        ("![hidden](a.png)", "![](a.png)"),
        ('[a](b "hidden")', "[a](b)"),
        ('<img src="a.png" alt="hidden">', '<img src="a.png">'),
        ("a\U000e0068\U000e0069\u202eb\x1b[2J\x00", "ab[2J"),
        ("a\r\nb\rc", "a\nb\nc"),
    ],
)
def test_hidden_text_goes(text, expected):
    assert clean(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "use `<!-- this -->` here",
        "```html\n<!-- kept -->\n![kept](a)\n```",
        "    <!-- kept -->",
        "&#60;!-- x --&#62;",
        "a <!-- b is visible",
        "\\<!-- visible -->",
        "see [docs]\n\n[docs]: https://example.org",
        "👩\u200d💻 می\u200cخواهم\ttab\n",
    ],
)
def test_visible_text_stays(text):
    assert clean(text) == text


@pytest.mark.parametrize("depth", [9, 10, 11, 40])
@pytest.mark.parametrize("mark", ["- ", "> ", "> - "])
def test_deep_nesting_shelters_no_hidden_text(mark, depth):
    text = f"{mark * depth}a <!-- hidden -->![hidden](b)\n\nc <!-- hidden -->`<!-- kept -->`"
    assert clean(text) == f"{mark * depth}a ![](b)\n\nc `<!-- kept -->`"


def test_nesting_without_end_is_disarmed():
    cleaned = clean("a " + "<!" * 50 + "-- x -->" * 50)
    assert "<!--" not in cleaned
    assert clean(cleaned) == cleaned


PIECES = [*'`<!->[]()\n \\"', "<!--", "-->", "&#60;", "```", "![", "]: #", "a", "\u200b", "\r"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_cleaning_twice_equals_cleaning_once(text):
    assert clean(clean(text)) == clean(text)
