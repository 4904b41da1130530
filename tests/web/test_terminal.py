"""Screens and recordings as the gateway passes them on, and figures in words."""

from functools import partial

import pytest

from aaau.client import Screen, TextRun
from forgebot.masking import mask
from forgebot.reports import terminal, words

hide = partial(mask, secrets=["hunter22", "1234"])


def shown(*lines):
    return terminal.screen(Screen(8, len(lines), None, lines), hide)["lines"]


def test_a_secret_is_masked_across_styles_and_rows():
    wrapped = (TextRun("key hu"), TextRun("nt", bold=True)), (TextRun("er22 ok"),)
    assert shown(*wrapped, (TextRun("red", "#ff0000"),)) == [
        [{"text": "key *** "}],
        [{"text": "ok"}],
        [{"text": "red", "foreground": "#ff0000"}],
    ]


def test_invisible_text_is_not_sent():
    assert shown((TextRun("psst", invisible=True),)) == [[{"text": "    ", "invisible": True}]]


def test_a_recording_has_its_text_masked_and_its_times_kept():
    cast = b'{"version": 2}\n[0.1234,"o","fine"]\n[1.1234,"o","hunter\\u00322!"]'
    masked = b'{"version": 2}\n[0.1234,"o","fine"]\n[1.1234, "o", "***!"]\n'
    assert terminal.recording(cast, hide) == masked


@pytest.mark.parametrize(
    ("number", "text"),
    [(None, "unknown"), (0, "0"), (999, "999"), (1250_000, "1.2M"), (999_999, "1M")],
)
def test_amounts(number, text):
    assert words.amount(number) == text


@pytest.mark.parametrize(
    ("ahead", "text"),
    [
        (0.5, "just now"),
        (-59.9, "59 s ago"),
        (-7300, "2 h ago"),
        (3605, "in 1 h"),
        (90, "in 1 min 30 s"),
    ],
)
def test_times(ahead, text):
    assert words.relative(1000 + ahead, 1000) == text


def test_a_timeline_tells_a_failure_once():
    def told(*moments):
        entries = words.entries({"kind": kind, "text": text} for kind, text in moments)
        return [(entry["label"], entry["lead"], entry["body"]) for entry in entries]

    attempt = ("attempt", "pi failed.\nNo model.")
    assert told(attempt, ("failure", attempt[1])) == [("attempt", "pi failed.", "No model.")]
    assert told(attempt, ("failure", "No agent is left.\nWhy"))[1:] == [
        ("failure", "No agent is left.", "Why")
    ]
