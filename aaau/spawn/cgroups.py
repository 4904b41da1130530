"""A cgroup for each session, where cgroup v2 is mounted and the server may write to it."""

import os
import time
from contextlib import suppress
from pathlib import Path, PurePosixPath

_CONTROLLERS = ("memory", "pids")


def locate(mounts: str, memberships: str) -> Path | None:
    """Find a process's cgroup folder from its `mountinfo` and `cgroup` files in /proc."""
    own = next((line[3:] for line in memberships.splitlines() if line.startswith("0::")), None)
    for line in mounts.splitlines():
        if own and " - cgroup2 " in line:
            root, mount_point = line.split()[3:5]
            if PurePosixPath(own).is_relative_to(root):
                return Path(mount_point, PurePosixPath(own).relative_to(root))
    return None


def usable_parent() -> Path | None:
    """Return this process's cgroup, if it can have children that can be killed (Linux 5.14)."""
    try:
        parent = locate(*(Path("/proc/self", name).read_text() for name in ("mountinfo", "cgroup")))
        if parent is None or not os.access(parent / "cgroup.procs", os.W_OK):
            return None
        probe = parent / f"aaau-probe-{os.getpid()}"
        probe.mkdir(exist_ok=True)
        can_kill = (probe / "cgroup.kill").exists()
        probe.rmdir()
    except OSError:
        return None
    return parent if can_kill else None


def enable_limits(parent: Path) -> bool:
    """Have the kernel enforce limits on the children of `parent`, and return whether it will.

    It does so only while `parent` itself holds no process, so the server moves into a child.
    """
    try:
        if not set(_CONTROLLERS) <= set((parent / "cgroup.controllers").read_text().split()):
            return False
        if (parent / "cgroup.procs").read_text().split() == [str(os.getpid())]:
            (parent / "server").mkdir(exist_ok=True)
            join(parent / "server")
        wanted = " ".join(f"+{name}" for name in _CONTROLLERS)
        (parent / "cgroup.subtree_control").write_text(wanted)
    except OSError:
        return False
    return True


def create(group: Path, memory_bytes: int, processes: int) -> None:
    """Create a session's cgroup with its limits. A limit of 0 is none."""
    group.mkdir(exist_ok=True)
    group.chmod(0o755)  # Runtimes read their own limits.
    if memory_bytes:
        (group / "memory.max").write_text(str(memory_bytes))
        if (group / "memory.swap.max").exists():
            (group / "memory.swap.max").write_text("0")
    if processes:
        (group / "pids.max").write_text(str(processes))


def join(group: Path) -> None:
    (group / "cgroup.procs").write_text(str(os.getpid()))


def ran_out_of_memory(group: str | None) -> bool:
    """Tell whether the kernel has killed a process of `group` for want of memory."""
    with suppress(OSError):
        if group:
            return "oom_kill 0" not in Path(group, "memory.events").read_text().splitlines()
    return False


def destroy(group: Path) -> None:
    """Kill all that is in `group`, wait until it is empty, and remove it."""
    with suppress(FileNotFoundError):
        (group / "cgroup.kill").write_text("1")
        while "populated 1" in (group / "cgroup.events").read_text():
            time.sleep(0.002)
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
