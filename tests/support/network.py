"""Cuts the tests off from every network but their own loopback."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_PRIVATE_RECURSIVELY = 0x44000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def is_isolated():
    return [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]


def _is_up(interface):
    with socket.socket() as probe:
        reply = fcntl.ioctl(probe, 0x8913, struct.pack("16sH22x", interface.encode(), 0))
    return bool(struct.unpack("16sH22x", reply)[1] & IFF_UP)


def isolate(*, mounts=False):
    """Move this process, while it has one thread, into a new network namespace if it may."""
    uid, gid = os.geteuid(), os.getegid()
    flags = CLONE_NEWNET if uid == 0 else CLONE_NEWNET | CLONE_NEWUSER
    flags |= CLONE_NEWNS if mounts else 0
    if may := _in_child(lambda: _enter(flags, uid, gid)):
        _enter(flags, uid, gid)
    return may


def _in_child(attempt):
    """Whether `attempt` works. Some systems grant a namespace but no rights inside it."""
    if (pid := os.fork()) == 0:
        try:
            attempt()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def _enter(flags, uid, gid):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(flags):
        raise OSError(ctypes.get_errno(), "unshare")
    if flags & CLONE_NEWNS and libc.mount(None, b"/", None, MS_PRIVATE_RECURSIVELY, None):
        raise OSError(ctypes.get_errno(), "making the mounts private")
    if flags & CLONE_NEWUSER:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
