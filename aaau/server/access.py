"""Roles, and how a local connection gets one: from the kernel, never from the SSH user name."""

import grp
import os
import pwd
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

from aaau.errors import BridgeRefused
from aaau.server.account import AgentAccount
from aaau.server.settings import Settings

_SO_PEERGROUPS = 59


class Role(IntEnum):
    """What a person may do. Each role includes the ones below it."""

    WATCHER = 1
    OPERATOR = 2
    ADMIN = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Person:
    """Someone who has been admitted, with their role."""

    name: str
    role: Role

    @property
    def may_start(self) -> bool:
        return self.role >= Role.OPERATOR

    def check_may_start(self) -> None:
        if not self.may_start:
            raise _forbidden(f"{self.name} may only watch: use `aaau -n SESSION`")

    def check_may_manage(self, owner: str) -> None:
        """Refuse unless this person may kill or rename a session of `owner`."""
        self.check_may_start()
        if self.role < Role.ADMIN and owner != self.name:
            raise _forbidden(f"that session is {owner}'s: ask them or an admin")


@dataclass(frozen=True)
class Peer:
    """The process at the other end of the socket."""

    pid: int
    uid: int
    name: str | None
    gids: frozenset[int]


def peer_credentials(sock: socket.socket) -> tuple[int, int, set[int]]:
    """Ask the kernel for the pid, uid and groups of the process at the other end of a socket."""
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, gid = struct.unpack("iII", credentials)
    gids = {gid}
    with suppress(OSError):
        gids.update(memoryview(sock.getsockopt(socket.SOL_SOCKET, _SO_PEERGROUPS, 1024)).cast("I"))
    return pid, uid, gids


def identify(pid: int, uid: int, gids: set[int]) -> Peer:
    """Look up a process's account and its groups. This can wait on a directory server."""
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        return Peer(pid, uid, None, frozenset())
    # The database knows of groups joined since login; the process, of those from a systemd unit.
    listed = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return Peer(pid, uid, entry.pw_name, frozenset(gids.union(listed)))


def role_groups(settings: Settings) -> dict[Role, int]:
    """Return the gid of each role's group, leaving out groups that do not exist."""
    names = settings.watcher_group, settings.group, settings.admin_group
    found = {}
    for role, name in zip(Role, names, strict=True):
        with suppress(KeyError):
            found[role] = grp.getgrnam(name).gr_gid
    return found


def admit(peer: Peer, agent: AgentAccount, groups: dict[Role, int], group_name: str) -> Person:
    """Decide a local process's role, or raise `BridgeRefused` with the reason that it has none."""
    if not agent.separated:
        if peer.uid != agent.uid:
            raise _forbidden(f"permission denied: this server admits only {agent.name}")
        return Person(agent.name, Role.ADMIN)
    if peer.uid == agent.uid:
        raise _forbidden(f"permission denied: the agent account {agent.name} may not connect")
    # The agent could take a subordinate uid, which has no account, and keep its groups.
    if peer.name is None:
        raise _forbidden(f"permission denied: uid {peer.uid} has no account")
    if peer.uid == 0:
        return Person(peer.name, Role.ADMIN)
    if roles := [role for role, gid in groups.items() if gid in peer.gids]:
        return Person(peer.name, max(roles))
    advice = f"ask an administrator to run `usermod -aG {group_name} {peer.name}`"
    raise _forbidden(f"permission denied: {peer.name} is not in the group {group_name}; {advice}")


def _forbidden(message: str) -> BridgeRefused:
    return BridgeRefused("forbidden", message)
