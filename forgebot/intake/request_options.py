"""Reads `--agent=`, `--model=` and `--effort=` at the start of a request, as people type them."""

import difflib
import re
from dataclasses import dataclass, field

from forgebot.model.run_options import Tuning
from forgebot.model.wording import code

NAMES = ("agent", "model", "effort")
LONGEST_VALUE = 200

# Phones and word processors turn two hyphens into a long dash, and straight quotes into curly ones.
_DASH = "[-‐‑–—−－]"
_OPTION = re.compile(
    rf"[\s:,;：，]*+(?P<whole>(?P<dash>{_DASH}{{1,3}}+)(?P<name>[a-z][a-z_-]{{0,40}}+)(?!\w)"
    rf"(?P<equals>[^\S\n]*+[=＝:])?[^\S\n]*+(?P<value>(?!{_DASH})[^\s,;，\ufffc]++)?)",
    re.IGNORECASE,
)
_STRAY = re.compile(rf"(?<![\w-]){_DASH}{{1,3}}({'|'.join(NAMES)})[=＝]", re.IGNORECASE)
_AROUND_A_VALUE = "\"'“”‘’„«».:"


@dataclass
class Options:
    """The options of one request, or what is wrong with them."""

    values: dict[str, str] = field(default_factory=dict)
    """By name. An option with no value has an empty one, which then gets the list of right ones."""
    spelt: list[str] = field(default_factory=list)
    """Each option as it was typed."""
    mistake: str | None = None
    """The reply that refuses the request."""
    stray: str | None = None
    """The name of an option that stands elsewhere than at the start, and so is only text."""

    @property
    def agent(self) -> str | None:
        return self.values["agent"].lower() if "agent" in self.values else None

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.values.get("model"), self.values.get("effort"))

    def read(self, words: str, position: int, *, is_addressed: bool = True) -> int:
        """Take the options that begin at `position`, and return where they end.

        Without a mention, only a known name with `=` counts, since people also discuss flags.
        """
        while not self.mistake and (found := _OPTION.match(words, position)):
            name, has_equals = found["name"].lower(), (found["equals"] or "").endswith(("=", "＝"))
            if not (has_equals or (is_addressed and found["dash"] != "-")):
                break
            if name not in NAMES:
                if is_addressed and (has_equals or difflib.get_close_matches(name, NAMES, 1, 0.75)):
                    self.mistake = _unknown(name)
                break
            self.set(name, (found["value"] or "").strip(_AROUND_A_VALUE)[:LONGEST_VALUE])
            self.spelt.append(found["whole"])
            position = found.end()
        return position

    def set(self, name: str, value: str) -> None:
        if self.values.setdefault(name, value).lower() != value.lower():
            both = f"{code(self.values[name])} and {code(value)}"
            self.mistake = f"That asks for two {name}s, {both}. Please send it again with one."

    def look_for_stray(self, rest: str) -> None:
        self.stray = found[1].lower() if (found := _STRAY.search(rest)) else None

    def removed_from(self, text: str) -> str:
        """Return the request without its options, which are for the gateway and not the agent."""
        for option in self.spelt:
            unquoted = rf"^(?![ \t]*>)(.*?)[ \t]?{re.escape(option.rstrip())}"
            text = re.sub(unquoted, r"\1", text, count=1, flags=re.MULTILINE)
        return text.strip()


def _unknown(name: str) -> str:
    return (
        f"I do not know the option {code('--' + name)}, so I have done nothing. The options are "
        "`--agent=`, `--model=` and `--effort=`. If it is part of the task, put it in backticks."
    )
