"""`aaau-server init`: creates whichever of the account, groups and folders is missing."""

import grp
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from aaau.errors import BridgeError
from aaau.server import resources
from aaau.server.account import find_agent
from aaau.server.settings import Settings

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}")


def init(settings: Settings, home: str | None, shell: str) -> Iterator[str]:
    """Create the account, groups and folders if missing, and yield a line about each step."""
    user, groups = settings.user, [settings.group, settings.watcher_group, settings.admin_group]
    if os.geteuid() != 0:
        raise BridgeError("only root can create accounts: run this with sudo")
    for name in (user, *groups):
        if not _NAME.fullmatch(name):
            raise BridgeError(f"{name!r} cannot be a name: use up to 32 letters, digits and . _ -")
    if user in groups:
        raise BridgeError(f"{user} cannot be both the agent and a group of people: change -g")
    if user == "root":
        raise BridgeError("the agent needs an account of its own: change -u")
    if not os.access(shell, os.X_OK):
        raise BridgeError(f"there is no shell at {shell}: change --shell")

    for group in groups:
        try:
            grp.getgrnam(group)
        except KeyError:
            _administer("groupadd", "--system", group)
            yield f"created the group {group}"
    try:
        pwd.getpwnam(user)
    except KeyError:
        _create_account(user, Path(home or f"/home/{user}").absolute(), shell)
        yield f"created the account {user}, with no password"
    agent = find_agent(user)
    if not os.path.isdir(agent.home):
        raise BridgeError(f"{user}'s home {agent.home} is missing: create it for that account")
    resources.make_folder(Path(settings.socket).parent, 0o755, agent)
    resources.make_folder(Path(settings.log_dir), 0o700, agent)
    yield f"ready: sessions will run as {user}, in {agent.home}"
    yield f"let a person in with `usermod -aG {settings.group} NAME`, then `aaau-server run`"


def _create_account(user: str, home: Path, shell: str) -> None:
    if home.exists() and any(home.iterdir()):
        raise BridgeError(f"{home} already holds files: name an empty home with --home")
    os.umask(0o022)
    home.parent.mkdir(parents=True, exist_ok=True)
    options = ["--system", "--user-group", "--create-home", "--home-dir", str(home)]
    _administer("useradd", *options, "--shell", shell, "--comment", "aaau agent", user)
    shutil.chown(home, user, user)
    home.chmod(0o700)


def _administer(tool: str, *args: str) -> None:
    """Run an account tool such as `useradd`, and raise its message if it fails."""
    program = shutil.which(tool, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if not program:
        raise BridgeError(f"{tool} is missing: install the shadow utilities")
    done = subprocess.run([program, *args], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BridgeError(" ".join(done.stderr.split()))
