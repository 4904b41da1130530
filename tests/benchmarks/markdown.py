"""`python -m tests.benchmarks.markdown`: whether reading hostile Markdown stays linear."""

import sys
import time

from forgebot.intake.cleaning import clean
from forgebot.intake.mentions import read

SMALL, LARGE = 16_000, 256_000
MOST_GROWTH = 4
PIECES = [
    *("[", "![", "[a](", "[a][", "[[a]]", '](b "', "[a]: b\n", "*a ", "**_", "~~a ", "`a``"),
    *("<!--", "a <!--", '<a alt="', "<b>", "a<?", "a <!A", "&", "\\", "@bot-", "www."),
    *("> ", "- ", "a\n", "```\n", "|a|\n|-|\n", ">>>\n", "<q>", "<q><a></q>"),
]


def seconds_per_character(piece, size):
    text = "@bot\n\nx" + piece * (size // len(piece))
    began = time.process_time()
    read(text, ["bot"])
    clean(text)
    return (time.process_time() - began) / size


if __name__ == "__main__":
    growth = {p: seconds_per_character(p, LARGE) / seconds_per_character(p, SMALL) for p in PIECES}
    worst = max(growth, key=growth.get)
    print(
        f"Time per character at {LARGE:,} characters against {SMALL:,}, over {len(PIECES)} "
        f"patterns: at most {growth[worst]:.1f}x, for {worst!r}. Quadratic is {LARGE // SMALL}x."
    )
    sys.exit(growth[worst] > MOST_GROWTH)
