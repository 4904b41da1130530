"""Turns the operator's answers into a first config."""

import json
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.config.values import Secret, Url
from forgebot.errors import ConfigError
from forgebot.shell_advice import as_root

_PUBLIC_URL = '# public_url = "https://bot.example.org"\n'
_SEQUENCE = '# sequence = ["claude", "codex"]  # the agent, then its fallbacks'
ADMIN_TOKEN, VIEWER_TOKEN = "admin.token", "viewer.token"


@dataclass(frozen=True)
class Answers:
    """What the operator told `forgebot init`."""

    name: str
    kind: str
    url: str
    token: str = field(repr=False)
    """The token, or with `app_id` the App's private key."""
    users: list[str]
    repos: list[str]
    agents: list[str]
    server: dict[str, str]
    app_id: int | None = None

    @property
    def token_file(self) -> str:
        return f"{self.name.lower()}.{'pem' if self.app_id else 'token'}"

    @property
    def webhook_secret_file(self) -> str:
        return f"{self.name.lower()}.webhook-secret"

    def text(self) -> str:
        """Return the config file's text."""
        name = self.name.lower()
        server = "".join(f"{key} = {_toml(value)}\n" for key, value in self.server.items())
        public_url = "" if "public_url" in self.server else _PUBLIC_URL
        sequence = f"sequence = {_toml(self.agents)}" if self.agents else _SEQUENCE
        credential = f"app_id = {self.app_id}\napp_key" if self.app_id else "token"
        return f"""\
# forgebot's docs/reference/configuration.md describes every setting. After a change, run
# `{as_root("forgebot init")}`, which checks it and restarts the gateway.

[server]
{server}{public_url}admin_token = {{ file = {_toml(ADMIN_TOKEN)} }}
viewer_token = {{ file = {_toml(VIEWER_TOKEN)} }}

[forges.{name if name.isascii() and name.isalnum() else _toml(name)}]
kind = {_toml(self.kind)}
url = {_toml(self.url)}
{credential} = {{ file = {_toml(self.token_file)} }}
webhook_secret = {{ file = {_toml(self.webhook_secret_file)} }}
allowed_users = {_toml(self.users)}
allowed_repos = {_toml(self.repos)}

[runs]
{sequence}
sandbox = "sealed"  # each run has its own network and home, and no API key
network_requests = true  # allowed users may open public hosts from a thread
conflict_rounds = 1  # the agent tries once to resolve its pull request's conflict
# network = ["pypi.org", "*.pythonhosted.org"]  # hosts that every run may reach
# max_usd_per_run = 5  # a run stops there, and asks whether to spend more
"""

    def settings(self) -> Settings:
        """Load the config as the gateway would, with the token, before anything is installed."""
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "forgebot.toml")
            draft.write_text(self.text(), "utf-8")
            try:
                settings = load(draft, with_secrets=False)
            except ConfigError as error:
                raise ConfigError(str(error).replace(f"{draft}: ", "")) from None
        [(name, forge)] = settings.forges.items()
        forge = forge.model_copy(
            update={"app_key" if self.app_id else "token": Secret(text=self.token)}
        )
        return settings.model_copy(update={"forges": {name: forge}})


def _toml(value: str | list[str]) -> str:
    """Write a string or list as TOML, which reads JSON's forms of them.

    A TOML writer would give each secret a table of its own.
    """
    return json.dumps(value, ensure_ascii=False)


def forge_url(typed: str) -> str:
    """Validate a typed address, adding `https://` if it has no scheme."""
    text = typed.strip()
    try:
        return TypeAdapter(Url).validate_python(text if "://" in text else f"https://{text}")
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError(f"the forge's URL: {problem}") from None


def token(typed: str) -> str:
    """Clean a pasted token, refusing anything but one word of ASCII."""
    word = typed.removeprefix("\ufeff").strip()
    if not (word and word.isascii() and word.isprintable() and " " not in word):
        raise ConfigError("expected only the token: one word of ASCII, on one line")
    return word


def app_key(saved: str) -> str:
    """Clean the text of an App's private key, whatever editor has saved it."""
    return "\n".join(saved.removeprefix("\ufeff").strip().splitlines())


def app_id(typed: str) -> int:
    """Read an App's id, which is easily mistaken for the client id beside it."""
    if not re.fullmatch(r"[1-9][0-9]{0,17}", typed.strip()):
        raise ConfigError("expected the App ID, which is a number, and not the Client ID")
    return int(typed)


def names(typed: list[str]) -> list[str]:
    """Split typed values at commas and spaces, and drop repeats."""
    return list(dict.fromkeys(" ".join(typed).replace(",", " ").split()))
