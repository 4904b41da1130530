"""Prints the demo's thread in the terminal, as its visitor would see it on the forge."""

import re
import textwrap
from collections.abc import Callable

from forgebot.ops.demo.gitea import Gitea
from forgebot.runs.posting import is_status

WIDTH = 100
_ENDED = re.compile(r"\*\*(Done|Failed|Cancelled|Waiting)")
_PASSING = re.compile(r"\*\*(Checking|Setting up|Closing)")
_UNSEEN = re.compile(
    r"<!--.*?-->|<sub>.*?</sub>|</?(details|summary)>|[\x00-\x09\x0b-\x1f\x7f-\x9f]", re.DOTALL
)


def say(text: str) -> None:
    print(text, flush=True)


def quote(who: str, markdown: str) -> None:
    """Print a comment as plain, indented text after its author's name."""
    text = re.sub(r"\[([^\]\n]+)\]\([^)\n]+\)", r"\1", _UNSEEN.sub("", markdown))
    text = re.sub(r"\*\*|(?<!\S)\*(?=\S)|(?<=\S)\*(?!\S)", "", text)
    lead = f"  {who}: ".ljust(8)
    for line in text.splitlines():
        if not line.startswith("```"):
            for part in _wrapped(line, WIDTH - len(lead)):
                say(lead + part)
                lead = " " * len(lead)


def _wrapped(line: str, width: int) -> list[str]:
    """Break a line, but not within code or a link, which people copy."""
    glued = re.sub(r"`[^`]+`", lambda code: code[0].replace(" ", "\0"), line)
    parts = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [part.replace("\0", " ") for part in parts]


def follow(gitea: Gitea, repo: str, number: int, bot: str, pause: Callable[[], None]) -> None:
    """Print the bot's comments and its main statuses, until the run has ended."""
    shown: set[str] = set()
    while True:
        comments = gitea.api("GET", f"/repos/{repo}/issues/{number}/comments")
        bodies = [each["body"] for each in comments if each["user"]["login"] == bot]
        for body in sorted(bodies, key=is_status):
            text = body.partition("\n")[0] if is_status(body) else body
            if text not in shown and not (is_status(body) and _PASSING.search(text)):
                shown.add(text)
                quote(bot, text)
        statuses = list(filter(is_status, bodies))
        # A request that starts no run gets only a comment.
        if any(map(_ENDED.search, statuses)) or (bodies and not statuses):
            return
        pause()


def review(gitea: Gitea, repo: str, number: int, bot: str) -> bool:
    """Print the bot's review with each finding under its line. Return whether there is one."""
    path = f"/repos/{repo}/pulls/{number}/reviews"
    reviews = [each for each in gitea.api("GET", path) if each["user"]["login"] == bot]
    for each in reviews:
        quote(bot, each["body"])
        for finding in gitea.api("GET", f"{path}/{each['id']}/comments"):
            line = finding["position"] or finding["original_position"]
            quote(bot, f"On {finding['path']}, line {line}:\n{finding['body']}")
    return bool(reviews)
