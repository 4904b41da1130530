"""Measures aaau beside OpenSSH + tmux and a bare PTY: `python -m tests.benchmarks.terminal`.

Needs sshd and tmux. Exits with 1 if a target is missed.
"""

import argparse
import os
import random
import re
import secrets
import select
import shutil
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

from aaau.spawn import processes
from tests.benchmarks import terminal_paths as paths
from tests.support.installed import in_place

ROWS, COLUMNS = 50, 200
KEYS = 300
WORDS = "request worker cache retry commit déjà-vu größe ✓ → 世界 build linked fetch"
ECHO, START = "keystroke echo p50, ms", "command to first screen, ms"
ONE, TEN = "bulk output, 1 viewer, MB/s", "bulk output, 10 viewers, MB/s each"
TARGETS = {
    ECHO: ("at most", 1.3),
    START: ("at most", 0.6),
    ONE: ("at least", 2),
    TEN: ("at least", 2),
}
STALL, PEAK = "longest pause when a viewer stops, ms", "server's peak memory, 10 viewers, MB"
DELIVERED = "least output delivered to a viewer, %"
WORST = {PEAK: max, DELIVERED: min}
CEILINGS = {STALL: 300, PEAK: 100}


class Window:
    """A PTY that is read as fast as possible."""

    def __init__(self, command):
        self.fd, slave = os.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLUMNS))
        self.received, self._tail = 0, b""
        self.opened = time.perf_counter()
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=in_place().env(),
        )
        os.close(slave)

    def read_has(self, marker):
        data = os.read(self.fd, 2**16)
        self.received += len(data)
        data = self._tail + data
        self._tail = b"" if marker in data else data[-len(marker) :]
        return not self._tail

    def close(self):
        os.close(self.fd)
        self._process.wait()


def wait_for(marker, *windows):
    waiting = {window.fd: window for window in windows}
    while waiting:
        ready = select.select(waiting, [], [], 120)[0]
        assert ready, f"{marker} never came"
        for fd in ready:
            if waiting[fd].read_has(marker):
                del waiting[fd]
    return time.perf_counter()


@contextmanager
def session(path, script, viewers=1):
    name, windows = secrets.token_hex(4), []
    try:
        for number in range(viewers):
            windows.append(Window(path.join(name) if number else path.start(name, script)))
            wait_for(b"@ready@", windows[-1])
        yield windows
        path.end(name)
    finally:
        for window in windows:
            window.close()


def start_time(path):
    with session(path, "printf @ready@; exec cat") as [window]:
        return (time.perf_counter() - window.opened) * 1000


def echo_times(path):
    with session(path, "stty raw -echo; printf @ready@; exec cat") as [window]:
        time.sleep(0.3)
        for number in range(KEYS):
            key = b"!#&*~"[number % 5 :][:1]
            began = time.perf_counter()
            os.write(window.fd, key)
            yield (wait_for(key, window) - began) * 1000
            time.sleep(0.002)


def bulk(path, log, viewers, figures):
    size = log.stat().st_size
    script = f"printf @ready@; read go; cat {log}; printf @done@; exec cat"
    with session(path, script, viewers) as windows:
        time.sleep(0.3)
        began = time.perf_counter()
        os.write(windows[0].fd, b"\r")
        rate = size / 1e6 / (wait_for(b"@done@", *windows) - began)
        figures[ONE if viewers == 1 else TEN].append(rate)
        least = min(window.received for window in windows)
        figures[DELIVERED].append(min(100, 100 * least / size))
        if viewers > 1 and isinstance(path, paths.Aaau):
            figures[PEAK].append(peak_megabytes(path.server.process.pid))


def longest_pause(path, log):
    """What one viewer sees of a flood while the other reads nothing."""
    script = f"printf @ready@; read go; cat {log}; printf @done@; exec cat"
    with session(path, script, 2) as [window, _]:
        os.write(window.fd, b"\r")
        arrivals = [time.perf_counter()]
        while not window.read_has(b"@done@"):
            arrivals.append(time.perf_counter())
    return max(later - earlier for earlier, later in pairwise(arrivals)) * 1000


def peak_megabytes(pid):
    """The server's highest RSS so far, with that of its forker and keeper."""
    family = processes.descendants([pid], processes.all_processes())
    helpers = [
        p.pid for p in family if b"aaau.spawn" in Path(f"/proc/{p.pid}/cmdline").read_bytes()
    ]
    statuses = [Path(f"/proc/{each}/status").read_text() for each in (pid, *helpers)]
    return sum(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) for text in statuses) * 1024 / 1e6


def write_log(path, megabytes):
    """Lines of about 100 columns, with a colour on every word."""
    pick = random.Random(0)
    words = WORDS.split()
    lines = []
    for number in range(5000):
        coloured = (f"\x1b[{pick.randint(31, 37)}m{pick.choice(words)}\x1b[0m" for _ in range(12))
        lines.append(
            f"\x1b[2m12:00:{number:06}\x1b[0m \x1b[1;32mINFO\x1b[0m {' '.join(coloured)}\n"
        )
    block = "".join(lines).encode()
    path.write_bytes(block * max(1, round(megabytes * 1e6 / len(block))))
    return path


def measure_latency(order, figures):
    for path in order * 5:
        figures[path][START].append(start_time(path))
    for path in order:
        times = list(echo_times(path))
        figures[path][ECHO].append(median(times))
        figures[path]["keystroke echo p99, ms"].append(quantiles(times, n=100)[98])


def measure_bulk(order, figures, log):
    shared = [path for path in order if path.join]
    for path in order:
        bulk(path, log, 1, figures[path])
    for path in shared:
        bulk(path, log, 10, figures[path])
    for path in shared:
        figures[path][STALL].append(longest_pause(path, log))


def measure(contenders, log, rounds, only):
    figures = {path: defaultdict(list) for path in contenders}
    for number in range(rounds):
        turn = number % len(contenders)
        order = contenders[turn:] + contenders[:turn]
        if only != "bulk":
            measure_latency(order, figures)
        if only != "latency":
            measure_bulk(order, figures, log)
    return figures


def report(figures):
    """Prints a table of medians and worst cases. Returns whether every target was met."""
    _, peer, ours = figures.values()
    all_met = True
    print(f"| | {' | '.join(path.label for path in figures)} | aaau / peer | target |")
    print("|---" * 6 + "|")
    for name in ours:
        summary = WORST.get(name, median)
        cells = [f"{summary(each[name]):.3g}" if each[name] else "" for each in figures.values()]
        ratio, target, met = "", "", True
        if name in TARGETS:
            bound, limit = TARGETS[name]
            value = median(ours[name]) / median(peer[name])
            ratio, target = f"{value:.2f}", f"{bound} {limit}"
            met = value <= limit if bound == "at most" else value >= limit
        elif name in CEILINGS:
            target, met = f"under {CEILINGS[name]}", summary(ours[name]) < CEILINGS[name]
        print("|", " | ".join([name, *cells, ratio, target + ("" if met else ": MISSED")]), "|")
        all_met &= met
    return all_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--megabytes", type=float, default=20)
    parser.add_argument("--only", choices=["latency", "bulk"])
    options = parser.parse_args()
    if not (paths.SSHD and shutil.which("tmux")):
        sys.exit("this needs sshd and tmux: install openssh-server and tmux")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} before the start\n")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="aaau-bench-")))
        contenders = [paths.BarePty()]
        for serve in (paths.ssh_tmux, paths.aaau):
            contenders.append(stack.enter_context(serve(in_place(), folder)))
        log = write_log(folder / "log", options.megabytes)
        figures = measure(contenders, log, options.rounds, options.only)
    sys.exit(0 if report(figures) else 1)


if __name__ == "__main__":
    main()
