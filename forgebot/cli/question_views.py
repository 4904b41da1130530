"""Questions, laid out for a terminal."""

import textwrap
import time

from forgebot.cli.output import Json, lines, say, styled
from forgebot.reports import words


def inbox(found: list[Json]) -> None:
    """Print the open questions, and how to answer them."""
    for each in found:
        question(each)
        print()
    hint = "Answer with `forgebot answer ID CHOICE`, or close with `forgebot resolve ID`."
    say(styled(hint, "dim") if found else "No open questions.")


def question(shown: Json) -> None:
    """Print one question with its options, and its answer if it has ended."""
    say(styled(shown["id"], "magenta"), "  ", styled(shown["title"], "bold"))
    asked = words.relative(shown["asked_at"], time.time())
    say(styled(f"  {shown['ref'] or 'From a script'}, asked {asked}", "dim"))
    _indented(shown["detail"])
    for number, option in enumerate(shown["options"], 1):
        say(f"  {number}. {option}")
    if shown["state"] != "open":
        say(f"  {shown['state'].capitalize()} by {shown['ended_by']}")
        _indented("\n".join(filter(None, [shown["answer"], shown["remark"]])))


def _indented(text: str) -> None:
    """Print an asker's text behind a bar, so that it cannot pass for an option."""
    if text:
        print(textwrap.indent(lines(text), "  | ", lambda _: True))
