"""The shipped systemd files, fitted to one installation."""

import re
from pathlib import Path
from typing import NamedTuple

from forgebot.config.values import Address
from forgebot.errors import ForgebotError

GATEWAY_ACCOUNT, AGENT_ACCOUNT = "forgebot", "agent"
UNITS = Path("/etc/systemd/system")
SYSUSERS = Path("/etc/sysusers.d/forgebot.conf")
TMPFILES = Path("/etc/tmpfiles.d/forgebot.conf")
BRIDGE, GATEWAY, SOCKET = "aaau.service", "forgebot.service", "forgebot.socket"

_TARGETS = {
    "sysusers.d/forgebot.conf": SYSUSERS,
    "tmpfiles.d/forgebot.conf": TMPFILES,
    **{name: UNITS / name for name in (BRIDGE, GATEWAY, SOCKET)},
}


class Layout(NamedTuple):
    """An installation's paths and addresses. The defaults are those in the shipped files."""

    programs: Path = Path("/opt/forgebot/bin")
    config: Path = Path("/etc/forgebot/forgebot.toml")
    data_dir: Path = Path("/var/lib/forgebot")
    agent_home: Path = Path("/home/agent")
    listen: Address = Address("127.0.0.1", 8080)
    internal_listen: Address = Address("127.0.0.1", 8081)


def shipped() -> Path:
    """Find the shipped systemd files: beside this file in a wheel, or at a checkout's top."""
    here = Path(__file__).parent
    return here / "systemd" if (here / "systemd").exists() else here.parents[2] / "systemd"


def render(layout: Layout) -> dict[Path, str]:
    """Return each systemd file's path and text, fitted to this layout."""
    swaps = dict(zip(map(str, Layout()), map(str, layout), strict=True))
    for value in swaps.values():
        # Each of the three formats quotes in its own way, and all expand %.
        if not re.fullmatch(r"[\w/.+@:\[\]-]+", value):
            raise ForgebotError(
                f"{value!r} cannot stand in a unit: use a path of letters, digits and / . _ - + @"
            )
    usual = re.compile("|".join(map(re.escape, swaps)))
    return {
        target: usual.sub(lambda found: swaps[found[0]], (shipped() / name).read_text())
        for name, target in _TARGETS.items()
    }
