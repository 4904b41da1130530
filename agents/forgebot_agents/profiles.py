"""How to start each agent. A config table overrides the fields of a built-in profile."""

from msgspec import Struct


class Profile(Struct, frozen=True, kw_only=True):
    protocol: str
    command: tuple[str, ...]
    """The program and its leading arguments."""
    model: str | None = None
    env: dict[str, str] = {}
    interactive: tuple[str, ...] = ()
    """The agent's own interface, where the protocol does not imply it. Takes `{conversation}`."""
    login: tuple[str, ...] = ()
    """The command with which a person signs the agent in."""
    limit_patterns: tuple[str, ...] = ()
    """More regular expressions that mark an error's text as a usage limit."""
    ready_pattern: str | None = None
    """For the `terminal` protocol: what the screen shows when the agent waits for input."""
    steers: bool = False
    """Whether a message can join a turn that is under way."""


PROTOCOLS = ("command", "claude", "codex", "pi", "acp", "terminal")
STEERING_PROTOCOLS = ("claude", "codex", "pi")

BUILT_IN: dict[str, Profile] = {
    "claude": Profile(protocol="claude", command=("claude",), steers=True),
    "codex": Profile(protocol="codex", command=("codex",), steers=True),
    "pi": Profile(protocol="pi", command=("pi",), steers=True),
    "opencode": Profile(protocol="acp", command=("opencode",), steers=True),
    "gemini": Profile(protocol="acp", command=("gemini",)),
}
