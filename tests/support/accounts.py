"""Real Unix accounts and groups that last as long as a test needs them."""

import fcntl
import os
import pwd
import secrets
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import until


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: Path

    def popen_options(self):
        """Keyword arguments that make `subprocess` run a program as this account."""
        groups = os.getgrouplist(self.name, self.gid)
        return {"user": self.uid, "group": self.gid, "extra_groups": groups}

    def command(self, *argv):
        """The same as a command line, for pexpect."""
        identity = [f"--reuid={self.uid}", f"--regid={self.gid}", "--init-groups"]
        return ["/usr/bin/setpriv", *identity, *map(str, argv)]


def lookup(name):
    entry = pwd.getpwnam(name)
    return Account(name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir))


def administer(*argv, check=True):
    """Run one of the shadow tools. They give up, rather than wait, when another is at work."""
    with open("/run/lock/forgebot-tests", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)

        def attempt():
            done = subprocess.run(argv, capture_output=True, text=True, env={"LANG": "C"})
            # The product's own `init` takes no lock of ours.
            return None if "cannot lock" in done.stderr else done

        done = until(attempt, "the account files to be free")
        assert not (check and done.returncode), done.stderr
        return done


class Accounts:
    def __init__(self, homes):
        self._homes = homes
        self._names = []

    def name(self, role):
        """An unused name. A user or group that gets it is removed at the end."""
        self._names.append(f"fbt-{role}-{secrets.token_hex(3)}")
        return self._names[-1]

    def group(self, role):
        administer("/usr/sbin/groupadd", name := self.name(role))
        return name

    def user(self, role, *groups):
        name = self.name(role)
        # A uid of its own, so that no other test's leftovers belong to it.
        uid = str(100_000_000 + secrets.randbelow(100_000_000))
        options = ["-l", "-u", uid, "-m", "-d", str(self._homes / name), "-G", ",".join(groups)]
        administer("/usr/sbin/useradd", *options, "-s", "/bin/sh", "-K", "HOME_MODE=0700", name)
        return lookup(name)

    def remove(self):
        for name in self._names:
            with suppress(KeyError):
                administer("/usr/sbin/userdel", "--force", lookup(name).name)
        for name in self._names:
            administer("/usr/sbin/groupdel", name, check=False)
