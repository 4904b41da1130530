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
    dialect: str | None = None
    """For the `acp` protocol: the agent whose arguments and habits apply, one of `DIALECTS`."""

    def login_command(self) -> tuple[str, ...]:
        """`login`, run through `command` where only that was overridden."""
        for built_in in BUILT_IN.values():
            if self.login == built_in.login:
                return (*self.command, *self.login[1:])
        return self.login


PROTOCOLS = ("command", "claude", "codex", "pi", "acp", "terminal")
STEERING_PROTOCOLS = ("claude", "codex", "pi")
DIALECTS = ("opencode", "gemini")

BUILT_IN: dict[str, Profile] = {
    "claude": Profile(
        protocol="claude", command=("claude",), login=("claude", "auth", "login"), steers=True
    ),
    "codex": Profile(
        protocol="codex", command=("codex",), login=("codex", "login", "--device-auth"), steers=True
    ),
    # pi and Gemini CLI sign in from inside their own interfaces.
    "pi": Profile(protocol="pi", command=("pi",), login=("pi",), steers=True),
    "opencode": Profile(
        protocol="acp",
        dialect="opencode",
        command=("opencode",),
        login=("opencode", "auth", "login"),
        steers=True,
    ),
    "gemini": Profile(protocol="acp", dialect="gemini", command=("gemini",), login=("gemini",)),
}
