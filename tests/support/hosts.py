"""Remote hosts: real bridges that listen for SSH, each perhaps in a network namespace."""

import os
import subprocess
from pathlib import Path

import asyncssh

from forgebot.ops.demo.gitea import free_port
from forgebot.ops.install.add_host import public_line
from tests.support.bridge import BridgeServer
from tests.support.waiting import until


class Cable:
    """A new network namespace, and a veth pair to ours. It needs `ip` and `nsenter`."""

    def __init__(self, number):
        self.near, self.far, self._name = f"10.77.{number}.1", f"10.77.{number}.2", f"h{number}"
        self._holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        theirs = f"/proc/{self._holder.pid}/ns/net"
        until(lambda: os.readlink(theirs) != os.readlink("/proc/self/ns/net"), "a namespace")
        self.enter = ["nsenter", f"--net={theirs}"]
        _ip([], f"link add {self._name} type veth peer name eth0 netns {self._holder.pid}")
        _ip([], f"addr add {self.near}/24 dev {self._name}", f"link set {self._name} up")
        _ip(self.enter, f"addr add {self.far}/24 dev eth0", "link set lo up")
        self.plug()

    def plug(self):
        _ip(self.enter, "link set eth0 up")

    def cut(self):
        _ip(self.enter, "link set eth0 down")

    def close(self):
        _ip([], f"link delete {self._name}")
        self._holder.communicate()


def _ip(prefix, *commands):
    for command in commands:
        subprocess.run([*prefix, "ip", *command.split()], check=True)


class RemoteHost(BridgeServer):
    """Started, and known to nobody. Its agents find `shared` in their home."""

    def __init__(self, bot, cable=None, env=None):
        super().__init__(bot.installed, bot.folder)
        self.cable, self.keys, self.shared = cable, self.folder / "keys", self.home / "shared"
        self.shared.mkdir()
        self.keys.touch(0o644)
        self.address = f"{cable.far if cable else '127.0.0.1'}:{free_port()}"
        lines = [f'listen = "{self.address}"', f'keys = "{self.keys}"']
        lines += [f"tunnels = {{ forgebot = {free_port()} }}"]
        lines += [f'env.{name} = "{value}"' for name, value in (env or {}).items()]
        self.config.write_text("\n".join(lines))
        self.command = [*(cable.enter if cable else []), *self.command]
        self.start()
        self.host_key = asyncssh.read_private_key(self.log_dir / "host_key")

    def admit(self, key_file, name="forgebot", role="operator"):
        if not Path(key_file).exists():
            Path(key_file).touch(0o600)
            asyncssh.generate_private_key("ssh-ed25519").write_private_key(key_file)
        with self.keys.open("a") as keys:
            keys.write(f"{name} {role} {public_line(asyncssh.read_private_key(key_file))}\n")


def add_host(bot, name, cable=None, env=None, **settings):
    """The first one replaces the local bridge in the config."""
    host = RemoteHost(bot, cable, env)
    bot._stack.callback(host.stop)
    host.admit(key := bot.private / "hosts.key")
    bot.config["hosts"].pop("local", None)
    bot.config["hosts"][name] = {
        "url": f"ssh://{host.address}",
        "key": {"file": str(key)},
        "host_key": public_line(host.host_key),
        **settings,
    }
    return host
