"""People at terminals: the real `aaau` command on a PTY, shown by a terminal that answers."""

import os
import select
import subprocess
import time
from pathlib import Path

import pexpect
from pyghostty import Terminal

from tests.support.waiting import PATIENCE

DETACH = b"\x1dd"


def raw(script):
    """A Python program with its terminal in raw mode, which says READY and runs `script`."""
    prelude = "import os, sys, time, tty\ntty.setraw(0)\n"
    prelude += "def out(data): sys.stdout.buffer.write(data); sys.stdout.flush()\n"
    prelude += "def until(end):\n data = b''\n"
    prelude += " while not data.endswith(end): data += os.read(0, 1)\n return data[:-len(end)]\n"
    return ["--", "python", "-c", f"{prelude}out(b'READY')\n{script}"]


def processes_of(uid):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            text = status.read_text()
        except OSError:
            continue
        if f"\nUid:\t{uid}\t" in text and "\nState:\tZ" not in text:
            found.append(int(status.parent.name))
    return found


def is_alive(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def children_of(pid):
    listed = subprocess.run(["grep", "-lsx", f"PPid:\t{pid}", *_statuses()], capture_output=True)
    return [int(Path(os.fsdecode(name)).parent.name) for name in listed.stdout.split()]


def _statuses():
    return [f"/proc/{name}/status" for name in os.listdir("/proc") if name.isdigit()]


class Window:
    def __init__(self, desk, command, env, size):
        self._desk = desk
        self.child = pexpect.spawn(command[0], command[1:], env=env, dimensions=size[::-1])
        self.child.delaybeforesend = None
        self.child.ptyproc.delayafterclose = 0
        self.terminal = Terminal(*size, fg=(1, 2, 3), bg=(4, 5, 6))
        self.answers = []
        self.terminal.on_reply(self.answers.append)
        self.output = bytearray()
        self.reading = True
        self.closed = False

    @property
    def text(self):
        return self.terminal.text()

    def take(self):
        try:
            data = os.read(self.child.child_fd, 2**16)
        except OSError:
            data = b""
        self.closed = not data
        self.output += data
        answered = len(self.answers)
        self.terminal.feed(data)
        for answer in self.answers[answered:]:
            self.send(answer)

    def send(self, data):
        self.child.send(data)

    def resize(self, columns, rows):
        self.terminal.resize(columns, rows)
        self.child.setwinsize(rows, columns)

    def shows(self, text):
        self._desk.until(lambda: text in self.text or self.closed, lambda: self.text)
        assert text in self.text
        return self

    def exit_status(self):
        self._desk.until(lambda: self.closed, lambda: self.text)
        self.child.wait()
        return self.child.exitstatus


class Desk:
    """Runs commands against one server. `who` is an account; None is the tests' own."""

    def __init__(self, installed, server, who=None):
        self.server = server
        self.windows = []
        self._who = who
        self._installed = installed

    def run(self, *args, who=None, input=b"", program="aaau"):
        command, env = self._command(program, args, who)
        return subprocess.run(command, env=env, input=input, capture_output=True, timeout=PATIENCE)

    def output(self, *args, **options):
        done = self.run(*args, **options)
        assert done.returncode == 0, done
        return done.stdout.decode().replace("\r\n", "\n")

    def refusal(self, *args, **options):
        """The one line with which a command fails."""
        done = self.run(*args, **options)
        assert done.returncode != 0
        assert done.stdout == b""
        [line] = done.stderr.decode().splitlines()
        return line

    def start(self, *args, **options):
        return self.output("-d", *args, **options).strip()

    def open(self, *args, who=None, size=(80, 24), program="aaau"):
        self.windows.append(Window(self, *self._command(program, args, who), size))
        return self.windows[-1]

    def until(self, condition, describe=lambda: ""):
        """Keep every window reading until `condition()` is true."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, f"gave up waiting:\n{describe()}"
            for _ in range(64):
                reading = {w.child.child_fd: w for w in self.windows if w.reading and not w.closed}
                if not (ready := select.select(reading, [], [], 0.01)[0]):
                    break
                for fd in ready:
                    reading[fd].take()
        return value

    def audited(self, **fields):
        return self.until(lambda: self.server.audit(**fields), self.server.audit)

    def close(self):
        for window in self.windows:
            window.child.ptyproc.fileobj.close()  # The terminal hangs up.
            window.child.ptyproc.closed = window.child.closed = True
            window.child.wait()

    def _command(self, program, args, who):
        who = who or self._who
        command = ["/usr/bin/env", program, *map(str, args)]
        home = who.home if who else self.server.folder
        env = self._installed.env(AAAU_SOCKET=str(self.server.socket), HOME=str(home))
        return who.command(*command) if who else command, env
