"""The text that an agent is given."""

import re
from collections.abc import Container, Iterable

from forgebot_agents.wire import Prompt

JOINER = "\u2060"
"""Invisible, yet not a space that an agent would trim."""

NUDGE = "Please act on the last message."
"""For a message that reached the conversation just too late for its turn."""


def joined(prompts: Iterable[Prompt]) -> str:
    """Several waiting prompts as one message."""
    return "\n\n".join(prompt.text for prompt in prompts)


def not_a_command(text: str, guard: str = JOINER) -> str:
    """Agents take a message that begins with one of these signs as an order to themselves."""
    return guard + text if re.match(r"[\s\ufeff]*[/$!#&]", text) else text


def not_a_mention(text: str, skills: Container[str]) -> str:
    """Break Codex's `$skill` and `[$skill](path)`. Other dollars, as in code, stay as they are."""
    text = re.sub(r"\[([$@])(?=[\w:-]+\]\s*\()", rf"[\1{JOINER}", text)
    return re.sub(
        r"\$([\w:-]+)", lambda m: f"${JOINER}{m[1]}" if m[1] in skills else m[0], text, flags=re.A
    )
