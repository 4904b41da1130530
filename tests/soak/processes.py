"""The processes of one installation, as the kernel shows them."""

import ctypes
import os
import re
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PIDFD_SEND_SIGNAL = 424


def with_home(*homes):
    """Command lines by pid. Every process of a session has its host's home, orphans too."""
    found, wanted = {}, {f"HOME={home}".encode() for home in homes}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if wanted.intersection((folder / "environ").read_bytes().split(b"\0")):
                found[int(folder.name)] = (folder / "cmdline").read_text().split("\0")
    return found


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@contextmanager
def frozen(*pids):
    """Stop processes for a while. Another fault may kill them meanwhile."""
    with ExitStack() as stack:
        for pid in pids:
            # By a descriptor, since its number may pass to another process.
            handle = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, handle)
            stack.callback(_signal, handle, signal.SIGCONT)
            _signal(handle, signal.SIGSTOP)
        yield


def _signal(handle, number):
    """Does nothing if the process has ended. Not every build of Python wraps this call."""
    ctypes.CDLL(None).syscall(PIDFD_SEND_SIGNAL, handle, int(number), None, 0)


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
