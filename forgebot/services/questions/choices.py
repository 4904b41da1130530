"""Checks a question's text and options, and matches an answer to an option. No I/O."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from forgebot.errors import Conflict, Refusal

LONGEST_TITLE, LONGEST_OPTION, LONGEST_TEXT = 300, 200, 20_000
MOST_OPTIONS = 20


@dataclass(frozen=True)
class Choice:
    """An answer, which is an option or free text, with the remark that followed it."""

    answer: str
    remark: str = ""


def split(text: str) -> tuple[str, str]:
    """Split a question's text into a title and details. A long first line is kept in both."""
    text = text.strip()
    if not 0 < len(text) <= LONGEST_TEXT:
        raise Refusal(f"A question takes 1 to {LONGEST_TEXT:,} characters.")
    first, _, rest = text.partition("\n")
    title = " ".join(first.split())
    if len(title) > LONGEST_TITLE:
        return f"{title[: LONGEST_TITLE - 1]}…", text
    return title, rest.strip()


def tidy_options(options: Sequence[str]) -> list[str]:
    """Normalise the spacing of options, and refuse too many, too long or equal ones."""
    tidied = [" ".join(option.split()) for option in options]
    if len(tidied) > MOST_OPTIONS or not all(0 < len(o) <= LONGEST_OPTION for o in tidied):
        raise Refusal(f"Give at most {MOST_OPTIONS} options, of 1 to {LONGEST_OPTION} characters.")
    if len(set(map(str.casefold, tidied))) < len(tidied):
        raise Refusal("Two options are the same.")
    return tidied


def match(text: str, options: Sequence[str]) -> Choice | None:
    """Find the option that a reply gives, by its words or its number.

    A remark may follow, after a colon or a line break.
    """
    text = text.strip()
    first, _, below = text.partition("\n")
    named, after = [*re.split("[:：]", text, maxsplit=1), ""][:2]
    for given, remark in ((text, ""), (first, below), (named, after)):
        if option := _option(given, options):
            return Choice(option, remark.strip())
    return None


def settle(choice: str, text: str, options: Sequence[str], takes_any_text: bool) -> Choice:
    """Check an answer whose choice and text come in separate fields, or raise `Conflict`.

    A mistyped choice is refused, and never taken for free text.
    """
    choice, text = choice.strip(), text.strip()
    if max(len(choice), len(text)) > LONGEST_TEXT:
        raise Conflict(f"An answer takes up to {LONGEST_TEXT:,} characters.")
    if not options and (choice or text):
        return Choice(choice, text) if choice else Choice(text)
    if option := _option(choice, options):
        return Choice(option, text)
    if text and not choice and takes_any_text:
        return Choice(text)
    if not options:
        raise Conflict("The answer is empty.")
    listed = ", ".join(f"{number}. {option}" for number, option in enumerate(options, 1))
    otherwise = " Or give no choice, and your own words as the text." if takes_any_text else ""
    raise Conflict(f"Choose one of: {listed}.{otherwise}")


def _option(given: str, options: Sequence[str]) -> str | None:
    if len(given) > 2 * LONGEST_OPTION:
        return None
    # Words first, since an option may itself be a number, and the closest spelling first.
    for spell in (str.strip, _folded, _bare):
        for option in options:
            if spell(given) == spell(option) != "":
                return option
    # A number, alone or with its option as the list shows it.
    found = re.fullmatch(r"([1-9][0-9]?)(?:[.)] ?(.*))?", _bare(given))
    if found and int(found[1]) <= len(options):
        option = options[int(found[1]) - 1]
        return option if not found[2] or _bare(found[2]) == _bare(option) else None
    return None


def _folded(words: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", words).split()).casefold()


def _bare(words: str) -> str:
    return _folded(words).strip("`*_\"'“”.!。 ")
