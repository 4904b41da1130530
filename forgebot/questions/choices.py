"""What a question may be, and what counts as its answer. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from forgebot.errors import Refusal

LONGEST_TITLE, LONGEST_OPTION, LONGEST_TEXT = 300, 200, 20_000
MOST_OPTIONS = 20


@dataclass(frozen=True)
class Choice:
    answer: str
    remark: str = ""


def split(text: str) -> tuple[str, str]:
    """A title, and the details. Nothing of a long first line is lost."""
    text = text.strip()
    if not 0 < len(text) <= LONGEST_TEXT:
        raise Refusal(f"A question takes 1 to {LONGEST_TEXT:,} characters.")
    first, _, rest = text.partition("\n")
    title = " ".join(first.split())
    if len(title) > LONGEST_TITLE:
        return f"{title[: LONGEST_TITLE - 1]}…", text
    return title, rest.strip()


def tidy_options(options: Sequence[str]) -> list[str]:
    tidied = [" ".join(option.split()) for option in options]
    if len(tidied) > MOST_OPTIONS or not all(0 < len(o) <= LONGEST_OPTION for o in tidied):
        raise Refusal(f"Give at most {MOST_OPTIONS} options, of 1 to {LONGEST_OPTION} characters.")
    if len(set(map(str.casefold, tidied))) < len(tidied):
        raise Refusal("Two options are the same.")
    return tidied


def match(text: str, options: Sequence[str]) -> Choice | None:
    """An option by its words or its number. A remark may follow a colon or a line break."""
    text = text.strip()
    first, _, below = text.partition("\n")
    named, _, after = text.partition(":")
    for given, remark in ((text, ""), (first, below), (named, after)):
        if option := _option(given, options):
            return Choice(option, remark.strip())
    return None


def _option(given: str, options: Sequence[str]) -> str | None:
    words = " ".join(given.split()).casefold()
    # Words first, since an option may itself be a number.
    for spelling in (words, _bare(words)):
        for option in options:
            if spelling in (option.casefold(), _bare(option.casefold()) or None):
                return option
    number = _bare(words)
    if re.fullmatch(r"[1-9][0-9]?", number) and int(number) <= len(options):
        return options[int(number) - 1]
    return None


def _bare(words: str) -> str:
    return words.strip("`*_\"'“”.!。 ")
