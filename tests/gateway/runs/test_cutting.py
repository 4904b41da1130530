"""Long answers, open code blocks and colour codes."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from forgebot.masking import without_colour
from forgebot.model import wording
from forgebot.model.markdown import closed, shortened


def prose(text):
    return "\n".join(t.content for t in MarkdownIt().parse(text) if t.type == "inline")


def test_a_cut_answer_keeps_both_ends_and_counts_what_it_lost():
    text = "START\n```python\n" + "x\n" * 35_000 + "```\nEND"
    cut = shortened(text, 65_000, "the log")
    head, note, tail = cut.split("\n\n")
    kept = len(head.removesuffix("\n```")) + len(tail.removeprefix("```python\n"))
    assert note == (
        f"*{len(text) - kept:,} of 70,023 characters are left out here. More of it is in the log.*"
    )
    assert prose(cut) == f"START\n{note}\nEND"
    assert "whole text" not in shortened(text, 65_000)


def test_no_cut_leaves_a_code_block_open():
    pieces = ["```", "````sh", "~~~", "- ```", "  ```", "> ```", "``` a ```", "", "x" * 700, "a\r"]
    chance = random.Random(1)
    for _ in range(200):
        text = "\n".join(chance.choices(pieces, k=chance.randrange(80)))
        cut = shortened(text, 2000, "the log")
        assert len(cut) <= (2000 if len(text) > 2000 else len(text) + 5)
        assert prose(f"{cut}\n\nAFTER").endswith("AFTER")
        assert ("left out here" in prose(cut)) == (len(text) > 2000)


@pytest.mark.parametrize("text", ["", "plain", "```\na\n```", "    ```", "- ```\n  a"])
def test_text_that_swallows_nothing_is_left_alone(text):
    assert closed(text) == text


def test_colour_codes_go_whole_and_other_text_stays():
    coloured = (
        "\x1b[1;38:5:9mré\x1b[0m\x1b(B \x1b]8;;http://a\x1b\\d\x1b]8;;\x07\x9b2K\t[31m\r\n\x1b"
    )
    assert without_colour(coloured) == "ré d\t[31m\r\n"
    assert not re.search(r"\dm", wording.block("\x1b[31mred" * 3001))
