"""Questions, laid out for a terminal."""

import textwrap
import time
from typing import Any

from forgebot.cli.output import lines, say, styled
from forgebot.reports import words

Json = dict[str, Any]


def inbox(found: list[Json]) -> None:
    for each in found:
        question(each)
        print()
    hint = "Answer with `forgebot answer ID CHOICE`, or close with `forgebot resolve ID`."
    say(styled(hint, "dim") if found else "No open questions.")


def question(shown: Json) -> None:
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
    """The bar keeps an asker's text from passing for an option or another question."""
    if text:
        print(textwrap.indent(lines(text), "  | ", lambda _: True))
