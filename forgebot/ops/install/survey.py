"""Looks at what the machine has already, and at what would keep the units from working."""

import grp
import os
import pwd
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from forgebot.app import activation
from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError
from forgebot.ops.install import container, units
from forgebot.ops.install.units import AGENT_ACCOUNT, GATEWAY_ACCOUNT, Layout
from forgebot.shell_advice import in_container
from forgebot.store.database import DATABASE_NAME

# The units hide these, all or in part.
_HIDDEN = tuple(map(Path, ("/home", "/root", "/tmp", "/var/tmp", "/run/user")))
_SYSTEMD_TOOLS = ("systemctl", "systemd-sysusers", "systemd-tmpfiles")
_POWERFUL_GROUPS = ("root", "sudo", "wheel", "admin", "docker", "lxd", "disk", GATEWAY_ACCOUNT)


def layout_for(settings: Settings, config: Path) -> Layout:
    server, agent = settings.server, account(AGENT_ACCOUNT)
    return Layout(
        programs=Path(sys.executable).parent,
        config=config,
        data_dir=Path(os.path.normpath(server.data_dir)),
        agent_home=Path(agent.pw_dir) if agent else Layout().agent_home,
        listen=activation.numeric(server.listen),
        internal_listen=activation.numeric(server.internal_listen),
    )


def account(name: str) -> pwd.struct_passwd | None:
    with suppress(KeyError):
        return pwd.getpwnam(name)
    return None


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def is_active(unit: str) -> bool:
    return has_systemd() and not subprocess.run(["systemctl", "-q", "is-active", unit]).returncode


def journal_tail(unit: str) -> str:
    """Return the last lines of a unit's journal."""
    command = ["journalctl", "--no-pager", "--quiet", "--output=cat", "--lines=12", "--unit", unit]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def is_shared_with_gateway(path: Path, mode: int) -> bool:
    gateway, held = account(GATEWAY_ACCOUNT), path.stat()
    has_owners = gateway is not None and (held.st_uid, held.st_gid) == (0, gateway.pw_gid)
    return has_owners and stat.S_IMODE(held.st_mode) == mode


def obstacles(layout: Layout) -> Iterator[str]:
    """Yield each reason why an installation with this layout could not work."""
    if in_container():
        yield from container.obstacles(layout)
        return
    for place in (layout.programs, Path(sys.executable).resolve(), Path(__file__).resolve()):
        if _is_hidden(place) or not _is_public(place):
            yield (
                f"the services' accounts could not run {place}. Install forgebot into "
                "/opt/forgebot with the system's Python and umask 022, as "
                "docs/start/install.md shows."
            )
            break
    for what, path in (("config", layout.config), ("data_dir", layout.data_dir)):
        if _is_hidden(path):
            yield f"the gateway's unit shuts it out of {path}. Put the {what} somewhere else."
    if _is_someone_elses(layout.data_dir):
        yield f"{layout.data_dir} holds other files. Give the data_dir a folder of its own."
    if powers := _powers_of(AGENT_ACCOUNT):
        yield (
            f"the account {AGENT_ACCOUNT} exists and is in the group {', '.join(powers)}, which "
            "agents must not be. Take it out, or rename that account."
        )
    if (agent := account(AGENT_ACCOUNT)) and _is_anothers_home(layout.agent_home, agent.pw_uid):
        yield (
            f"the account {AGENT_ACCOUNT} exists, but does not own its home, {layout.agent_home}, "
            f"which would be closed to all others. Run `sudo usermod -d {Layout().agent_home} "
            f"{AGENT_ACCOUNT}` or give it that folder, or rename that account."
        )
    if lacking := [tool for tool in _SYSTEMD_TOOLS if not shutil.which(tool)]:
        yield (
            f"{', '.join(lacking)} cannot be found. Without systemd, start `aaau-server run` and "
            "`forgebot serve` yourself, as docs/start/install.md shows."
        )
    yield from _taken_addresses(layout)


def _is_anothers_home(home: Path, uid: int) -> bool:
    """Tell whether the home belongs to another account, as a system account's `/` does."""
    return os.path.exists(home) and home.stat().st_uid != uid


def has_stray_owners(data_dir: Path) -> bool:
    """Tell whether the data folder holds files that the gateway's account does not own.

    That happens after a `restore` before the first `init`, or a `serve` as root.
    """
    gateway = account(GATEWAY_ACCOUNT)
    with suppress(OSError):
        owners = {entry.lstat().st_uid for entry in data_dir.iterdir()}
        return bool(owners - {gateway and gateway.pw_uid})
    return False


def _is_hidden(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _HIDDEN)


def _is_public(path: Path) -> bool:
    may_enter = all(folder.stat().st_mode & stat.S_IXOTH for folder in path.parents)
    return may_enter and bool(path.stat().st_mode & stat.S_IROTH)


def _is_someone_elses(data_dir: Path) -> bool:
    """Tell whether the folder holds only other programs' files.

    It is about to be given to the gateway's account, and closed to all others.
    """
    with suppress(OSError):
        names = set(os.listdir(data_dir)) - {"lost+found"}
        return bool(names) and names.isdisjoint({"lock", DATABASE_NAME})
    return False


def _powers_of(name: str) -> list[str]:
    """List the account's groups that would give an agent too much power."""
    if not (entry := account(name)):
        return []
    held = os.getgrouplist(name, entry.pw_gid)
    return [g.gr_name for g in grp.getgrall() if g.gr_gid in held and g.gr_name in _POWERFUL_GROUPS]


def _taken_addresses(layout: Layout) -> Iterator[str]:
    ours = (units.UNITS / units.SOCKET).read_text() if is_active(units.SOCKET) else ""
    for key in ("listen", "internal_listen"):
        address = getattr(layout, key)
        if f":{address.port}\n" in ours:
            continue
        try:
            activation.bind(address).close()
        except ForgebotError as error:
            option = key.replace("_", "-")
            yield f"{error}. Choose another with --{option}, or with server.{key} in the config."
