"""The values that a forge's `kind` may take. A new adapter adds its row here."""

from typing import NamedTuple


class ForgeKind(NamedTuple):
    """What the config must know about one kind of forge."""

    adapter: str
    """The name of its package under `forgebot.forges`."""
    has_apps: bool = False
    """Whether the bot may sign in with `app_id` and `app_key` in place of a token."""


FORGE_KINDS = {
    "forgejo": ForgeKind("gitea"),
    "gitea": ForgeKind("gitea"),
    "github": ForgeKind("github", has_apps=True),
    "gitlab": ForgeKind("gitlab"),
}


def known_kind(name: str) -> str:
    """Return the name if it is in the table, and otherwise raise a `ValueError` that lists them."""
    if name not in FORGE_KINDS:
        *others, last = map(repr, FORGE_KINDS)
        raise ValueError(f"expected {', '.join(others)} or {last}")
    return name
