"""Reads the hosts that a person or an agent names, and refuses those that no thread may open."""

import re
from typing import NamedTuple

from forgebot.errors import Refusal
from forgebot.model.wording import code
from forgebot_agents.network import destinations
from forgebot_agents.network.destinations import Destination

MOST_AT_ONCE = 20
OPERATOR_ONLY = "Only the operator can open it, with `network` in forgebot's config."
_LINK = re.compile(r"\[([^\]\s]{1,300})\]\([^)\s]{0,600}\)")


class Named(NamedTuple):
    """The hosts that follow a command, and whether `always` does."""

    hosts: list[Destination]
    always: bool


def after_command(text: str, word: str) -> Named:
    """Read the rest of a command's line. Raises Refusal."""
    own = re.sub(r"^[ \t]*>.*$", "", text, flags=re.MULTILINE)
    _, *rests = re.split(rf"(?<![\w/])/{word}\b(?:[*_]+(?=\s))?:?", own, flags=re.IGNORECASE)
    if len(rests) > 1:  # One may be in a pasted log, whose hosts somebody else has chosen.
        raise Refusal(f"Write `/{word}` only once in a comment, followed by all its hosts.")
    line = rests[0].partition("\n")[0] if rests else ""
    words = re.split(r"[\s,;]+", _LINK.sub(r"\1", line))
    words = [bare for each in words if (bare := each.strip("`\"'“”<>!").rstrip(".`").lower())]
    names = [each for each in dict.fromkeys(words) if each not in ("always", "and", "please")]
    if len(names) > MOST_AT_ONCE:
        raise Refusal(f"Name at most {MOST_AT_ONCE} hosts at a time.")
    return Named(list(dict.fromkeys(map(public_host, names))), "always" in words)


def public_host(text: str) -> Destination:
    """Read a host, or the URL of something on it. Raises Refusal unless a thread may open it."""
    text = text.strip()
    try:
        is_url = "://" in text
        host = destinations.parse(
            destinations.of_url(text).label if is_url else text.partition("/")[0]
        )
    except ValueError:
        host = None
    is_word = host and not (host.address or host.port or host.is_loopback or "." in host.host)
    if not host or (is_word and host.host != "*"):
        raise Refusal(f"{code(text[:100])} is not the name of a host, such as `pypi.org`.")
    if host.host.startswith("*") and host.host.count(".") < 2:
        raise Refusal(f"{code(str(host))} covers too much. {OPERATOR_ONLY}")
    if host.looks_private:
        raise Refusal(f"{code(str(host))} is a private address. {OPERATOR_ONLY}")
    return host
