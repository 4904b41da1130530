"""Finds out whether the kernel has stopped a process at one of the session's limits.

Where the bridge gives a session a cgroup, the kernel kills one process or refuses one fork. The
runner lives on, and would otherwise take that for a crash of the agent.
"""

from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def session_cgroup() -> Path | None:
    """Return the cgroup that the bridge made for this session, if it made one."""
    with suppress(OSError):
        own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        if Path(own).name.startswith("aaau-"):
            return CGROUPS / own
    return None


class KernelLimits:
    """Notices the limits of a cgroup that are hit from now on."""

    def __init__(self, group: Path | None) -> None:
        self._group = group
        self._before = self._hits()

    def passed(self) -> str | None:
        """Name a limit that has been hit since this object was made."""
        hits = self._hits().items()
        return next((name for name, count in hits if count > self._before.get(name, 0)), None)

    def _hits(self) -> dict[str, int]:
        found = {}
        for controller, event, unit, words in (
            ("memory", "oom_kill", 2**20, "MiB of memory"),
            ("pids", "max", 1, "processes"),
        ):
            # A limit that is not set has no file, or the value "max".
            with suppress(OSError, ValueError, KeyError):
                if self._group:
                    limit = int((self._group / f"{controller}.max").read_text()) // unit
                    lines = (self._group / f"{controller}.events").read_text().splitlines()
                    found[f"{limit} {words}"] = int(dict(map(str.split, lines))[event])
        return found
