"""What `init` must heed in forgebot's image, which has the accounts already, and no systemd."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from forgebot.ops.container.volumes import is_in_volume
from forgebot.ops.install.units import Layout
from forgebot.shell_advice import in_container

LISTEN = "0.0.0.0:8080"
"""A published port does not lead to the container's loopback."""
SERVICE_URL = "http://forgebot:8080"
"""Where other containers on its networks find the gateway."""


def obstacles(layout: Layout) -> Iterator[str]:
    """Yield each reason why this layout could not work in the container, or would not last."""
    if layout.config != Layout().config:
        yield f"the container reads only {Layout().config}. Leave out -c and FORGEBOT_CONFIG."
    for folder in (Layout().config.parent, layout.data_dir, layout.agent_home):
        if not is_in_volume(folder):
            yield f"{folder} would be lost with the container. Mount a volume there."


def remarks(layout: Layout) -> Iterator[str]:
    if str(layout.listen) not in (LISTEN, "[::]:8080"):
        yield f'The published port and the health check expect listen = "{LISTEN}" under [server].'


def note_on_forge(url: str) -> str | None:
    """Warn of an address that leads elsewhere in a container than on its host."""
    host = urlsplit(url).hostname or ""
    if host in ("localhost", "::1") or host.startswith("127."):
        return (
            f"In a container, {host} is the container itself. docs/guides/container.md shows how "
            "to reach a forge on the same machine."
        )
    return None


def address_for(forge_url: str) -> str | None:
    """Return where a forge would reach the gateway, if both are containers on one network.

    Such a forge goes by its service's name, which has no dot.
    """
    host = urlsplit(forge_url).hostname or ""
    is_service = host != "localhost" and not set(host) & set(".:")
    return SERVICE_URL if in_container() and is_service else None
