"""From what the operator answered to a first config."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter, ValidationError

from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.config.values import Secret, Url
from forgebot.errors import ConfigError

HEADING = """\
# docs/configuration.md describes every setting. After a change, run `sudo forgebot init`,
# which checks it and restarts the gateway.

"""
ADMIN_TOKEN, VIEWER_TOKEN = "admin.token", "viewer.token"


@dataclass(frozen=True)
class Answers:
    name: str
    kind: str
    url: str
    token: str = field(repr=False)
    users: list[str]
    repos: list[str]
    agents: list[str]
    server: dict[str, str]

    @property
    def token_file(self) -> str:
        return f"{self.name.lower()}.token"

    @property
    def webhook_secret_file(self) -> str:
        return f"{self.name.lower()}.webhook-secret"

    def document(self) -> dict[str, Any]:
        """Files are named from the config's folder, so that the folder can be moved."""
        tokens = {"admin_token": {"file": ADMIN_TOKEN}, "viewer_token": {"file": VIEWER_TOKEN}}
        forge = {
            "kind": self.kind,
            "url": self.url,
            "token": {"file": self.token_file},
            "webhook_secret": {"file": self.webhook_secret_file},
            "allowed_users": self.users,
            "allowed_repos": self.repos,
        }
        runs = {"runs": {"sequence": self.agents}} if self.agents else {}
        return {"server": self.server | tokens, "forges": {self.name.lower(): forge}, **runs}

    def text(self) -> str:
        return HEADING + tomli_w.dumps(self.document())

    def settings(self) -> Settings:
        """As the gateway would load them, and with the token, though nothing is installed yet."""
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "forgebot.toml")
            draft.write_text(self.text(), "utf-8")
            try:
                settings = load(draft, with_secrets=False)
            except ConfigError as error:
                raise ConfigError(str(error).replace(f"{draft}: ", "")) from None
        [(name, forge)] = settings.forges.items()
        forge = forge.model_copy(update={"token": Secret(text=self.token)})
        return settings.model_copy(update={"forges": {name: forge}})


def forge_url(typed: str) -> str:
    text = typed.strip()
    try:
        return TypeAdapter(Url).validate_python(text if "://" in text else f"https://{text}")
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError(f"the forge's URL: {problem}") from None


def token(typed: str) -> str:
    word = typed.removeprefix("\ufeff").strip()
    if not (word and word.isascii() and word.isprintable() and " " not in word):
        raise ConfigError("expected only the token: one word of ASCII, on one line")
    return word


def names(typed: list[str]) -> list[str]:
    """Each may hold several, apart by commas or spaces."""
    return list(dict.fromkeys(" ".join(typed).replace(",", " ").split()))
