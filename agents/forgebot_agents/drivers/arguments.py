"""Command lines with places for a run's values."""

from collections.abc import Iterable

from forgebot_agents.drivers.base import Setting


def fill(command: Iterable[str], setting: Setting, **more: str) -> list[str]:
    """Put values in a configured command. An argument whose value is not set is left out."""
    values = {"model": setting.profile.model, "conversation": setting.conversation, **more}
    filled = []
    for word in command:
        used = {name: value for name, value in values.items() if f"{{{name}}}" in word}
        for name, value in used.items():
            word = word.replace(f"{{{name}}}", value or "")
        if all(used.values()):
            filled.append(word)
    return filled
