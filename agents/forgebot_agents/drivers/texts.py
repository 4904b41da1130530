"""Prepares the text that an agent is given, so that none of it is taken for a command."""

import re
from collections.abc import Container, Iterable

from forgebot_agents.wire import Prompt

JOINER = "\u2060"
"""A character that is invisible, yet not a space that an agent would trim."""

NUDGE = "Please act on the last message."
"""The prompt that follows a message which reached the conversation too late for its turn."""


def joined(prompts: Iterable[Prompt]) -> str:
    """Join several waiting prompts into one message."""
    return "\n\n".join(prompt.text for prompt in prompts)


def not_a_command(text: str, guard: str = JOINER) -> str:
    """Put `guard` before text that begins with a sign which agents take for a command."""
    return guard + text if re.match(r"[\s\ufeff]*[/$!#&]", text) else text


def not_a_mention(text: str, skills: Container[str]) -> str:
    """Break Codex's `$skill` and `[$skill](path)`. Other dollars, as in code, stay as they are."""
    text = re.sub(r"\[([$@])(?=[\w:-]+\]\s*\()", rf"[\1{JOINER}", text)
    name = re.compile(r"\$([\w:-]+)", re.ASCII)
    return name.sub(lambda m: f"${JOINER}{m[1]}" if m[1] in skills else m[0], text)
