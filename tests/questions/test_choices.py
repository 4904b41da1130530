import pytest

from forgebot.errors import Refusal
from forgebot.services.questions import choices
from forgebot.services.questions.choices import Choice
from forgebot.services.questions.follow_ups import seconds_in

OPTIONS = ["Roll back", "Wait", "1", "http://a:1"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("roll  BACK\r\n", Choice("Roll back")),
        ("`Wait`.", Choice("Wait")),
        ("2", Choice("Wait")),
        ("2.", Choice("Wait")),
        ("1", Choice("1")),
        ("http://a:1", Choice("http://a:1")),
        ("wait: until Monday", Choice("Wait", "until Monday")),
        ("Wait\n\nuntil Monday", Choice("Wait", "until Monday")),
        ("wait for me, then roll back", None),
        ("5", None),
        ("0", None),
        ("...", None),
    ],
)
def test_an_option_is_chosen_by_its_words_or_number(text, expected):
    assert choices.match(text, OPTIONS) == expected


def test_a_long_first_line_is_kept_in_the_details():
    assert choices.split(" Deploy?\r\nIt is Friday. ") == ("Deploy?", "It is Friday.")
    title, detail = choices.split("x" * 400)
    assert (len(title), detail) == (300, "x" * 400)


@pytest.mark.parametrize("options", [["a", "A"], [" "], ["x" * 201], list(map(str, range(21)))])
def test_bad_options(options):
    with pytest.raises(Refusal):
        choices.tidy_options(options)


@pytest.mark.parametrize(
    ("delay", "seconds"), [("30m", 1800), ("1h30m", 5400), ("2 Days", 172_800), ("0.5s", 0.5)]
)
def test_delays(delay, seconds):
    assert seconds_in(delay) == seconds


@pytest.mark.parametrize("delay", ["", "30", "0m", "-1h", "91d", "1 month", "5ms", "soon"])
def test_bad_delays(delay):
    with pytest.raises(Refusal, match="such as 30m"):
        seconds_in(delay)
