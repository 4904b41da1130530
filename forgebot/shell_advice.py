"""The commands that advice tells an operator to type, on a server or for the container."""

import os

COMPOSE_EXEC = "docker compose exec forgebot"


def in_container() -> bool:
    """Tell whether this is forgebot's own image. Other containers may have systemd, or nothing."""
    return bool(os.environ.get("FORGEBOT_CONTAINER"))


def as_root(*commands: str) -> str:
    """Return a line that runs these commands in turn, as root, where the gateway is."""
    lead = COMPOSE_EXEC if in_container() else "sudo"
    return " && ".join(f"{lead} {command}" for command in commands)


def logs(unit: str) -> str:
    """Return the command that shows the log of `forgebot` or `aaau`."""
    return "docker compose logs" if in_container() else f"journalctl -u {unit}"
