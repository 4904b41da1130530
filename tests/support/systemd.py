"""A throwaway server: this machine's files under an overlay, with a real systemd as its pid 1.

It has its own mounts, processes and cgroups, but its root is this kernel's root, so boot it only
on a machine that you can lose. The product is in /opt/forgebot, laid out as its wheel is.
"""

import ctypes
import os
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

from aaau.spawn import cgroups
from tests.support import network
from tests.support.installed import SCRIPTS, in_place
from tests.support.tools import CHECKOUT, TOOLS
from tests.support.waiting import PATIENCE, until

SYSTEMD = Path("/lib/systemd/systemd")
PREFIX = "/opt/forgebot"
ENV = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# /proc/sys is read-only while systemd starts, since it would raise the kernel's limits.
BOOT = r"""
set -eu
cd "$FOLDER"
mount -t tmpfs -o mode=755 layers "$FOLDER" && cd "$FOLDER"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
cd root
for folder in run tmp var/tmp; do mount -t tmpfs -o mode=1777 tmpfs $folder; done
chmod 755 run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir dev/pts dev/shm && ln -s pts/ptmx dev/ptmx && ln -s /proc/self/fd dev/fd
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
# With its units and their generators hidden, none of this machine's services start.
for folder in home opt usr/local/bin etc/systemd lib/systemd/system lib/systemd/system-generators
do
    mount -t tmpfs -o mode=755 tmpfs $folder
done
[ ! -d usr/local/lib/systemd ] || mount -t tmpfs -o mode=755 tmpfs usr/local/lib/systemd
for target in sysinit basic sockets network-online; do
    printf '[Unit]\nDefaultDependencies=no\n' > lib/systemd/system/$target.target
done
printf '[Unit]\nWants=sockets.target systemd-journald.service\n' \
    > lib/systemd/system/multi-user.target
cp /lib/systemd/system/systemd-journald.s* /lib/systemd/system/systemd-journald-dev-log.socket \
    lib/systemd/system
mkdir etc/systemd/system etc/systemd/journald.conf.d
printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' > etc/systemd/journald.conf.d/own.conf
cp -a "$STAGE" opt/forgebot
mkdir opt/libraries opt/tools
mount --bind -o ro "$LIBRARIES" opt/libraries
mount --bind -o ro "$TOOLS" opt/tools
ln -s /opt/tools/bin/bwrap usr/local/bin
mkdir .old && pivot_root . .old && cd / && umount -l /.old
exec env -i container=forgebot-tests setpriv \
    --bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio,-audit_control,-audit_read \
    /lib/systemd/systemd --unit=multi-user.target
"""


def obstacle():
    """Why no such server can be had here, if none can."""
    if os.geteuid() != 0:
        return "booting systemd in namespaces needs root"
    if not SYSTEMD.exists():
        return "systemd is not installed"
    if not cgroups.usable_parent():
        return "there is no cgroup v2 tree to write to"
    return None


@contextmanager
def own_network():
    """What this thread starts or dials meanwhile is on a new loopback, with every port free."""
    with open("/proc/thread-self/ns/net") as before:
        network.isolate()
        try:
            yield
        finally:
            assert ctypes.CDLL(None).setns(before.fileno(), 0) == 0


def stage(folder):
    """What `pip install` would leave in /opt/forgebot."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = folder / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    for package in ("forgebot", "aaau", "agents/forgebot_agents"):
        shutil.copytree(CHECKOUT / package, packages / Path(package).name)
    shutil.copytree(CHECKOUT / "systemd", packages / "forgebot/ops/install/systemd")
    (packages / "libraries.pth").write_text("/opt/libraries\n")
    for name in SCRIPTS:
        script = (in_place().bin / name).read_text()
        (folder / "bin" / name).write_text(script.replace(sys.prefix, PREFIX))
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    subprocess.run(["chmod", "755", *(folder / "bin" / name for name in SCRIPTS)], check=True)
    return folder


class Server:
    def __init__(self, staged, folder):
        self._staged, self._folder = staged, folder

    def __enter__(self):
        self._cgroup = cgroups.usable_parent() / f"fbt-{secrets.token_hex(4)}"
        self._cgroup.mkdir()
        (self._folder / "layers").mkdir()
        places = {"FOLDER": self._folder / "layers", "STAGE": self._staged, "TOOLS": TOOLS}
        spaces = ["--mount", "--pid", "--cgroup", "--ipc", "--uts", "--kill-child"]
        joining = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup]
        log = self._folder / "boot.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*joining, "unshare", *spaces, "sh", "-c", BOOT],
                env={**ENV, **places, "LIBRARIES": sysconfig.get_path("purelib")},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                umask=0o022,
            )

        def first_process():
            assert self._process.poll() is None, log.read_text()
            found = self._cgroup / "init.scope/cgroup.procs"
            pids = found.read_text().split() if found.exists() else []
            return next((pid for pid in pids if _is_systemd(pid)), None)

        try:
            self._pid = until(first_process, "systemd to start")
            until(lambda: self.is_active("systemd-journald"), "the journal")
            assert self.services() == {"systemd-journald"}
            # While anything covers a part of /proc, the kernel lets no sandbox mount its own.
            self.sh("umount --lazy /proc/sys")
        except BaseException:
            self._power_off()
            raise
        return self

    def __exit__(self, *_):
        try:
            print(self.journal())
        finally:
            self._power_off()

    def _power_off(self):
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()
        cgroups.destroy(self._cgroup)

    def command(self, *argv):
        spaces = ["--mount", "--pid", "--cgroup", "--ipc", "--uts", "--root", "--wd"]
        return ["nsenter", "--target", self._pid, *spaces, *map(str, argv)]

    def run(self, *argv, env=None, input=""):
        """As root."""
        options = {"capture_output": True, "text": True, "timeout": 3 * PATIENCE}
        return subprocess.run(self.command(*argv), env=ENV | (env or {}), input=input, **options)

    def sh(self, script, input=""):
        done = self.run("sh", "-ec", script, input=input)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def forgebot(self, *arguments, **options):
        return self.run(f"{PREFIX}/bin/forgebot", *arguments, **options)

    def is_active(self, unit):
        return self.run("systemctl", "is-active", unit).returncode == 0

    def services(self):
        listed = self.sh("systemctl list-units --type=service --no-legend --plain")
        return {line.split()[0].removesuffix(".service") for line in listed.splitlines()}

    def journal(self):
        return self.run("journalctl", "--no-pager", "--output=cat").stdout


def _is_systemd(pid):
    try:
        return "\t1\n" in Path(f"/proc/{pid}/status").read_text().partition("NSpid:")[2][:40]
    except OSError:
        return False
