"""Three ways from a terminal to a program. Each gives the commands to start and to join it."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.bridge import BridgeServer
from tests.support.waiting import until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


class BarePty:
    label = "bare PTY"
    join = None

    def start(self, name, script):
        return ["/bin/sh", "-c", script]

    def end(self, name):
        """Closing the terminal does it."""


class Aaau:
    label = "aaau"

    def __init__(self, installed, server):
        self.server = server
        self._aaau = [str(installed.bin / "aaau"), "-s", str(server.socket)]

    def start(self, name, script):
        return [*self._aaau, "--name", name, "--", "/bin/sh", "-c", script]

    def join(self, name):
        return [*self._aaau, "-n", name, "-r"]

    def end(self, name):
        subprocess.run([*self._aaau, "kill", name], check=True, capture_output=True)
        assert not any(
            b"size limit" in cast.read_bytes()[-(2**20) :]
            for cast in self.server.log_dir.glob("sessions/*.cast")
        ), "the recording stopped early"
        for cast in self.server.log_dir.glob("sessions/*.cast"):
            cast.unlink()


class SshTmux:
    label = "OpenSSH + tmux"

    def __init__(self, ssh, tmux):
        self._ssh, self._tmux = ssh, tmux

    def start(self, name, script):
        return [*self._ssh, shlex.join([*self._tmux, "new", "-s", name, "/bin/sh", "-c", script])]

    def join(self, name):
        return [*self._ssh, shlex.join([*self._tmux, "attach", "-r", "-t", name])]

    def end(self, name):
        subprocess.run([*self._tmux, "kill-session", "-t", name], check=True)


@contextmanager
def aaau(installed, folder):
    with BridgeServer(installed, folder) as server:
        yield Aaau(installed, server)


@contextmanager
def ssh_tmux(installed, folder):
    """At its best: no PAM, no shell start-up files, aaau's ciphers, and tmux already running."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nUsePAM no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n"
        f"PermitUserRC no\nSetEnv HOME={folder} LANG=C.UTF-8\n"
    )
    (folder / "tmux.conf").write_text("set -g status off\nset -s exit-empty off\n")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    options = [
        "LogLevel=ERROR",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "IdentityAgent=none",
        "KexAlgorithms=curve25519-sha256",
        "Ciphers=aes128-gcm@openssh.com",
        "IgnoreUnknown=ObscureKeystrokeTiming",
        "ObscureKeystrokeTiming=no",
    ]
    ssh = ["ssh", "-F", "none", "-tt", "-i", f"{folder}/user", "-p", str(port)]
    ssh += [*(f"-o{option}" for option in options), f"{getpass.getuser()}@127.0.0.1"]
    tmux = [shutil.which("tmux"), "-u", "-S", f"{folder}/tmux", "-f", f"{folder}/tmux.conf"]
    subprocess.run([*tmux, "start-server"], env=installed.env(), check=True)
    with subprocess.Popen([SSHD, "-D", "-q", "-f", folder / "sshd_config"]) as sshd:
        try:
            until(lambda: _accepts(port), "sshd")
            yield SshTmux(ssh, tmux)
        finally:
            sshd.terminate()
            subprocess.run([*tmux, "kill-server"], check=True)


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
