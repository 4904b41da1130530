import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgebot_agents.masking import Secrets
from forgebot_agents.runner.attempt import AttemptSummary
from forgebot_agents.runner.text import duration, plain, shorten
from forgebot_agents.runner.transcript import OutputRelay, Transcript


class Page(Transcript):
    def __init__(self, *secrets):
        self.written = []
        super().__init__(Secrets(secrets), self.written.append, lambda: 40)

    @property
    def lines(self):
        return re.sub(r"\x1b\[[\d;]+m", "", "".join(self.written)).splitlines()


@given(st.text(st.sampled_from("\x1b[]0;m\x07\x9b\r\na") | st.characters()))
def test_plain_text_has_no_controls_and_stays_plain(text):
    cleaned = plain(text)
    assert all(unicodedata.category(char) != "Cc" or char in "\n\t" for char in cleaned)
    assert plain(cleaned) == cleaned


def test_a_colour_code_does_not_smuggle_a_secret_through():
    page = Page("hunter2")
    page.show("result", "hun\x1b[31mter2 hunt\x00er2")
    assert page.lines == ["    │ [masked] [masked]"]


def test_prose_is_wrapped_under_its_margin_and_urls_stay_whole():
    page, url = Page(), "https://git.example.org/alice/widgets/pulls/12"
    page.show("prompt", f"Please make the failing test pass, and then update {url}")
    assert page.lines == ["┃ Please make the failing test pass, and", "┃ then update", f"┃ {url}"]


def test_a_long_result_shows_both_ends():
    page = Page()
    page.show("result", "\n".join(map(str, range(1, 101))))
    shown = [line.removeprefix("    │ ") for line in page.lines]
    assert shown == [*"123456", "… 91 more lines", "98", "99", "100"]


def test_relayed_output_is_whole_lines_however_it_is_split():
    data = "é hunter2\r\n10%\r100%\nno newline".encode()
    for at in range(len(data)):
        relay = OutputRelay(Page("hunter2"))
        relay.feed(data[:at])
        relay.feed(data[at:])
        assert relay.close() == "é [masked]\n100%\nno newline"


@given(st.text(max_size=50), st.integers(10, 40))
def test_shortened_text_keeps_its_limit_and_its_ends(text, limit):
    short = shorten(text, limit)
    assert len(short) == min(len(text), limit)
    assert (short[:2], short[-2:]) == (text[:2], text[-2:])


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.31, "0.3 s"), (42, "42 s"), (90, "1 min 30 s"), (1800, "30 min"), (3720, "1 h 2 min")],
)
def test_durations(seconds, words):
    assert duration(seconds) == words


def test_the_account_is_bounded_and_ends_with_the_latest():
    account = AttemptSummary()
    for number in range(1000):
        account.note("text", f"Step {number}")
        account.note("tool", f"shell: make {number}\n" + "x" * 1000)
        account.note("result", "noise")
    written = account.write("On branch `x`.")
    assert len(written) < 8000
    assert written.startswith("Tool calls (the last 25 of 1000):\n- shell: make 975 ")
    assert written.endswith("Last words:\nStep 999\n\nWorkspace:\nOn branch `x`.")
