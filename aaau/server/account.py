"""The account that sessions run as, and the environment that they get."""

import os
import pwd
from collections.abc import Mapping
from dataclasses import dataclass

from aaau.errors import BridgeError
from aaau.server.settings import Settings


@dataclass(frozen=True)
class AgentAccount:
    """The Unix account that sessions run as."""

    name: str
    uid: int
    gid: int
    home: str
    shell: str
    separated: bool
    """False when it is the server's own account."""

    def groups(self) -> list[int] | None:
        """Look up the account's groups, or return None if sessions keep the server's own."""
        return os.getgrouplist(self.name, self.gid) if self.separated else None

    def environment(self, settings: Settings, id: str, more: Mapping[str, str]) -> dict[str, str]:
        """Build the whole environment of session `id`, with `more` from its request."""
        return {
            "HOME": self.home,
            "USER": self.name,
            "LOGNAME": self.name,
            "SHELL": self.shell,
            "TERM": "xterm-256color",
            "LANG": os.environ.get("LANG") or "C.UTF-8",
            "PATH": f"{self.home}/.local/bin:{settings.path}",
            **{name: os.environ[name] for name in settings.pass_env if name in os.environ},
            **settings.env,
            **more,
            "AAAU_SESSION": id,
        }

    def can_write(self, status: os.stat_result) -> bool:
        """Tell whether a separate agent account could change the file that has this status."""
        by_group = status.st_mode & 0o020 and status.st_gid in (self.groups() or ())
        by_anybody = status.st_mode & 0o002
        return self.separated and bool(status.st_uid == self.uid or by_group or by_anybody)


def find_agent(name: str) -> AgentAccount:
    """Look up the agent account, and check that this server can run programs as it."""
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        advice = f"create it with `aaau-server init -u {name}`"
        raise BridgeError(f"there is no account {name}: {advice}") from None
    separated = entry.pw_uid != os.geteuid()
    if separated and os.geteuid() != 0:
        raise BridgeError(f"only root can run sessions as {name}: use sudo, or leave out -u")
    home = entry.pw_dir if separated else os.environ.get("HOME") or entry.pw_dir
    # Agents run their commands with $SHELL, even in an account that may not log in.
    shell = entry.pw_shell
    if os.path.basename(shell) in ("", "nologin", "false"):
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    return AgentAccount(name, entry.pw_uid, entry.pw_gid, home, shell, separated)
