"""How to start each agent, and the table of the built-in ones."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct


class ApiKey(Struct, frozen=True, kw_only=True):
    """Describes an API key, so that a sealed run can be given a placeholder for it."""

    variable: str
    url: str
    """The base URL of the API that it is for."""
    url_variable: str = ""
    """The variable from which the agent takes another base URL."""
    provider: str = ""
    """In place of that: the provider's name in the settings of Codex, pi or OpenCode."""
    header: str = ""
    """The header that carries it, if that is none of the usual ones."""
    routes: tuple[str, ...] = ()
    """Patterns for the paths below `url` that get the key, in place of the usual model routes."""


class Profile(Struct, frozen=True, kw_only=True):
    """How to start one agent. A config table overrides the fields of a built-in profile."""

    protocol: str
    command: tuple[str, ...]
    """The program and its leading arguments."""
    model: str | None = None
    models: tuple[str, ...] = ()
    """The other models that a request may pick with `--model`."""
    effort: str | None = None
    """How hard the model thinks, as one of `efforts`. None leaves that to the agent."""
    env: dict[str, str] = {}
    interactive: tuple[str, ...] = ()
    """The agent's own interface, where the protocol does not imply it. Takes `{conversation}`."""
    login: tuple[str, ...] = ()
    """The command with which a person signs the agent in."""
    limit_patterns: tuple[str, ...] = ()
    """More regular expressions that mark an error's text as a usage limit."""
    ready_pattern: str | None = None
    """What the screen of a `terminal` agent shows when it waits for input."""
    steers: bool = False
    """Whether a message can join a turn that is under way."""
    dialect: str | None = None
    """Names the built-in `acp` agent whose arguments and quirks apply, such as `gemini`."""
    network: tuple[str, ...] = ()
    """More hosts that a sealed run may reach while this agent is at work."""
    api_keys: tuple[ApiKey, ...] = ()

    @property
    def built_in(self) -> "BuiltInAgent | None":
        """The built-in agent that this profile runs, whatever the profile is called."""
        return AGENTS.get(self.dialect or self.protocol)

    @property
    def efforts(self) -> tuple[str, ...] | None:
        """The valid values of `effort`: none if it has no such setting, None if any may be."""
        if self.built_in:
            return self.built_in.efforts
        is_passed_on = any("{effort}" in word for word in self.command)
        return None if is_passed_on or self.protocol not in ("command", "terminal") else ()

    @property
    def kept_settings(self) -> tuple[str, ...]:
        """Which of `model` and `effort` a resumed conversation keeps if it is given no other."""
        if self.built_in:
            return self.built_in.kept_settings
        return ("model", "effort") if self.protocol == "acp" else ()

    def login_command(self) -> tuple[str, ...]:
        """Return the command that signs the agent in, adapted to an overridden `command`."""
        is_built_in = any(self.login == profile.login for profile in BUILT_IN.values())
        return (*self.command, *self.login[1:]) if is_built_in else self.login


PROTOCOLS = ("command", "claude", "codex", "pi", "acp", "terminal")
STEERING_PROTOCOLS = ("claude", "codex", "pi")
LOGIN_VARIABLES = {"CLAUDE_CODE_OAUTH_TOKEN": "claude", "ANTHROPIC_OAUTH_TOKEN": "pi"}
"""Variables that hold a subscription's token, each with the agent that reads it."""

RunAgent = Callable[..., Awaitable[tuple[bool, str]]]
"""Runs the agent with more arguments, and returns whether it succeeded and all that it printed."""


class StateFolder(Struct, frozen=True, kw_only=True):
    """A folder that an agent writes to, and what in it must outlive a throwaway home."""

    path: str
    """Relative to the account's home."""
    moved_to: str = ""
    """Where it is instead if this variable is set, such as `$XDG_DATA_HOME/opencode`."""
    login: str = ""
    """The name of the JSON file in it whose tokens the agent refreshes."""
    conversations: tuple[str, ...] = ()
    """Patterns for the names of the files and folders in it that resuming needs."""

    @property
    def name(self) -> str:
        """The path as one word, which no other agent's folder has."""
        return self.path.removeprefix(".").replace("/", "-")

    def locate(self, home: Path, env: Mapping[str, str]) -> Path:
        """Return the folder that an agent with this environment uses."""
        variable, _, rest = self.moved_to.removeprefix("$").partition("/")
        return home / env[variable] / rest if env.get(variable) else home / self.path


class BuiltInAgent(Struct, frozen=True, kw_only=True):
    """Everything that is particular to one built-in agent, apart from its driver."""

    profile: Profile
    npm_package: str
    efforts: tuple[str, ...] = ()
    """The levels of effort that it takes, lowest first. Some models lack some of them."""
    kept_settings: tuple[str, ...] = ("model", "effort")
    """The settings that a resumed conversation keeps, in place of the account's defaults."""
    is_signed_in: Callable[[RunAgent, Profile], Awaitable[bool | None]]
    """Checks the login for free, given a profile with the whole environment. None: cannot tell."""
    sealed_keys: tuple[str, ...] = ()
    """Variables whose API key replaces the login only in a sealed run, unseen by `is_signed_in`."""
    login_advice: str = "Or give it a key in agents.{name}.env."
    """What `doctor` adds when it advises `forgebot login`."""
    variable_prefixes: tuple[str, ...]
    """How the environment variables that hold its login and provider begin."""
    state_folders: tuple[StateFolder, ...]
    """Where it keeps its login, settings and conversations. The first has the conversations."""
    project_files: str
    """Matches the names of the files and folders through which a repository instructs it.

    They are never taken from a fork.
    """


async def _claude_signed_in(run: RunAgent, profile: Profile) -> bool:
    return (await run("auth", "status"))[0]


async def _codex_signed_in(run: RunAgent, profile: Profile) -> bool | None:
    if (await run("login", "status"))[0]:
        return True
    # Its status speaks only of OpenAI's own sign-in. A key in the environment counts only where
    # a provider of the user's own names it.
    env, is_in_command = profile.env, "model_provider" in " ".join(profile.command)
    config = Path(env.get("CODEX_HOME") or Path(env["HOME"], ".codex"), "config.toml")
    return None if is_in_command or _file_holds(config, b"model_provider") else False


async def _pi_signed_in(run: RunAgent, profile: Profile) -> bool | None:
    ok, printed = await run("--list-models")
    return "No models available" not in printed if ok else None


async def _opencode_signed_in(run: RunAgent, profile: Profile) -> bool | None:
    # With no credential, it may still have a provider in its config, or free models.
    _, printed = await run("auth", "list")
    return True if re.search(r"[1-9]\d* (credential|environment)", printed) else None


async def _gemini_signed_in(run: RunAgent, profile: Profile) -> bool | None:
    # It has no such command, and may keep its sign-in in a keyring.
    has_key = any(name.endswith("_API_KEY") for name in profile.env)
    return has_key or _file_holds(Path(profile.env["HOME"], ".gemini/oauth_creds.json")) or None


def _file_holds(path: Path, text: bytes = b"") -> bool:
    with suppress(OSError):
        return path.is_file() and text in path.read_bytes()
    return False


AGENTS = {
    "claude": BuiltInAgent(
        profile=Profile(
            protocol="claude", command=("claude",), login=("claude", "auth", "login"), steers=True
        ),
        npm_package="@anthropic-ai/claude-code",
        efforts=("low", "medium", "high", "xhigh", "max"),
        kept_settings=("model",),
        is_signed_in=_claude_signed_in,
        variable_prefixes=("ANTHROPIC_", "CLAUDE_CODE_"),
        state_folders=(
            StateFolder(
                path=".claude",
                moved_to="$CLAUDE_CONFIG_DIR",
                login=".credentials.json",
                conversations=("projects",),
            ),
        ),
        project_files=r"\.claude|\.(mcp|claude)\.json|CLAUDE(\.[\w-]+)?\.md",
    ),
    "codex": BuiltInAgent(
        profile=Profile(
            protocol="codex",
            command=("codex",),
            login=("codex", "login", "--device-auth"),
            steers=True,
        ),
        npm_package="@openai/codex",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"),
        is_signed_in=_codex_signed_in,
        sealed_keys=("OPENAI_API_KEY", "CODEX_API_KEY"),
        login_advice=(
            "First allow device codes in ChatGPT's security settings. Or use an API key: for "
            "sealed runs, set agents.{name}.env.OPENAI_API_KEY; for others, pipe it to "
            "`codex login --with-api-key` as the agent's account."
        ),
        variable_prefixes=("CODEX_", "OPENAI_"),
        state_folders=(
            StateFolder(
                path=".codex",
                moved_to="$CODEX_HOME",
                login="auth.json",
                conversations=("sessions", "state_*.sqlite*", "thread_*.sqlite*"),
            ),
        ),
        project_files=r"\.codex",
    ),
    # pi and Gemini CLI sign in from inside their own interfaces.
    "pi": BuiltInAgent(
        profile=Profile(protocol="pi", command=("pi",), login=("pi",), steers=True),
        npm_package="@earendil-works/pi-coding-agent",
        efforts=("off", "minimal", "low", "medium", "high", "xhigh", "max"),
        is_signed_in=_pi_signed_in,
        variable_prefixes=("PI_",),
        state_folders=(
            StateFolder(
                path=".pi/agent",
                moved_to="$PI_CODING_AGENT_DIR",
                login="auth.json",
                conversations=("sessions",),
            ),
        ),
        project_files=r"\.pi",
    ),
    "opencode": BuiltInAgent(
        profile=Profile(
            protocol="acp",
            dialect="opencode",
            command=("opencode",),
            login=("opencode", "auth", "login"),
            steers=True,
        ),
        npm_package="opencode-ai",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
        is_signed_in=_opencode_signed_in,
        variable_prefixes=("OPENCODE_",),
        state_folders=(
            StateFolder(
                path=".local/share/opencode",
                moved_to="$XDG_DATA_HOME/opencode",
                login="auth.json",
                conversations=("opencode*.db*", "storage"),
            ),
            StateFolder(path=".config/opencode", moved_to="$XDG_CONFIG_HOME/opencode"),
            StateFolder(path=".local/state/opencode", moved_to="$XDG_STATE_HOME/opencode"),
            StateFolder(path=".cache/opencode", moved_to="$XDG_CACHE_HOME/opencode"),
        ),
        project_files=r"\.opencode|opencode\.jsonc?",
    ),
    "gemini": BuiltInAgent(
        profile=Profile(protocol="acp", dialect="gemini", command=("gemini",), login=("gemini",)),
        npm_package="@google/gemini-cli",
        kept_settings=(),
        is_signed_in=_gemini_signed_in,
        variable_prefixes=("GEMINI_", "GOOGLE_"),
        state_folders=(
            StateFolder(
                path=".gemini",
                moved_to="$GEMINI_CLI_HOME/.gemini",
                login="oauth_creds.json",
                conversations=("tmp",),
            ),
        ),
        project_files=r"\.gemini|GEMINI(\.[\w-]+)?\.md",
    ),
}
BUILT_IN = {name: agent.profile for name, agent in AGENTS.items()}
