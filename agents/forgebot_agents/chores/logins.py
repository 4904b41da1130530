"""How each built-in agent tells whether it is signed in, without spending anything."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from forgebot_agents.workspace.git import Result

Ask = Callable[..., Awaitable[Result]]
KNOWN = ("claude", "codex", "pi", "opencode", "gemini")


async def is_signed_in(kind: str, ask: Ask, env: Mapping[str, str]) -> bool | None:
    """None if that cannot be told. `ask` runs the agent with more arguments."""
    home = Path(env["HOME"])
    match kind:
        case "claude":
            return (await ask("auth", "status")).ok
        case "codex":
            config = Path(env.get("CODEX_HOME") or home / ".codex", "config.toml")
            # Its status speaks only of OpenAI's own sign-in.
            has_other_way = _has_key(env) or _holds(config, "model_provider")
            return (await ask("login", "status")).ok or (None if has_other_way else False)
        case "pi":
            said = await ask("--list-models")
            return "No models available" not in said.output + said.stderr if said.ok else None
        case "opencode":
            # With no credential, it may still have a provider in its config, or free models.
            said = await ask("auth", "list")
            found = re.search(r"[1-9]\d* (credential|environment)", said.output + said.stderr)
            return True if found else None
        case "gemini":
            # It has no such command, and may keep its sign-in in a keyring.
            return _has_key(env) or (home / ".gemini/oauth_creds.json").exists() or None
    return None


def _has_key(env: Mapping[str, str]) -> bool:
    return any(name.endswith("_API_KEY") for name in env)


def _holds(path: Path, text: str) -> bool:
    with suppress(OSError):
        return path.is_file() and text.encode() in path.read_bytes()
    return False
