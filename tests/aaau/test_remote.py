"""`--listen`, with the stock ssh client."""

import os
import re
import socket
import subprocess

import asyncssh
import pytest

from aaau.server import keyfile
from tests.aaau.desk import raw


class Remote:
    """A server on loopback. Its client has no local right to it, only a key."""

    def __init__(self, own_desk, folder, cast):
        self.keys = folder / "keys"
        self.key = asyncssh.generate_private_key("ssh-ed25519")
        self.grant("operator")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.desk = own_desk(f'keys = "{self.keys}"', args=["--listen", self.address])
        self.who = cast.stranger
        ssh = self.who.home / ".ssh"
        ssh.mkdir(exist_ok=True)
        self.key.write_private_key(ssh / "id_ed25519")
        host_key = asyncssh.read_private_key(self.desk.server.log_dir / "host_key")
        known = f"[127.0.0.1]:{self.port} {host_key.export_public_key().decode()}"
        (ssh / "known_hosts").write_text(known)
        (ssh / "id_ed25519").chmod(0o600)
        subprocess.run(["chown", "-R", self.who.name, ssh], check=True)

    def grant(self, role):
        self.keys.write_text(f"laptop {role} {self.key.export_public_key().decode()}")

    def aaau(self, method, *args):
        return getattr(self.desk, method)("-H", f"anybody@{self.address}", *args, who=self.who)

    def ssh(self, method, *args):
        options = ["-F", "none", "-p", self.port]
        return getattr(self.desk, method)(*options, *args, who=self.who, program="ssh")


@pytest.fixture
def remote(own_desk, public_tmp, cast):
    return Remote(own_desk, public_tmp, cast)


def test_aaau_and_plain_ssh_take_the_same_arguments(remote, cast):
    first = remote.aaau("open", "--name", "far", *raw("out(until(b'.').upper()); sys.exit(5)"))
    first.shows("READY")
    assert re.search(r"far +laptop +running", remote.ssh("output", "127.0.0.1", "ls"))
    watcher = remote.ssh("open", "-t", "127.0.0.1", "--", "-n", "far", "-r").shows("READY")
    second = remote.ssh("open", "-t", "127.0.0.1", "aaau", "-n", "fa").shows("READY")
    second.send(b"hello.")
    for window in (first, watcher, second):
        assert window.shows("HELLO").exit_status() == 5
    fingerprint = remote.key.get_fingerprint()
    assert remote.desk.server.audit(event="connected", who="laptop", key=fingerprint)


def test_the_host_key_survives_a_restart(remote):
    remote.desk.server.stop()
    assert "--listen" in remote.aaau("refusal", "ls")
    remote.desk.server.start()
    assert remote.aaau("output", "ls").startswith("ID")


def test_a_change_to_the_key_file_applies_at_once_even_to_those_connected(remote):
    window = remote.aaau("open", "--name", "far", *raw("time.sleep(600)")).shows("READY")
    remote.grant("watcher")
    assert "may only watch" in remote.aaau("refusal", "kill", "far")
    assert window.exit_status() != 0
    remote.keys.unlink()
    assert "add your public key" in remote.aaau("refusal", "ls")
    assert remote.desk.audited(event="refused", key=remote.key.get_fingerprint())
    remote.grant("admin")
    remote.keys.chmod(0o666)
    remote.aaau("refusal", "ls")
    remote.keys.chmod(0o644)
    remote.aaau("output", "kill", "far")


async def test_only_public_keys_are_offered(remote):
    methods = await asyncssh.get_server_auth_methods("127.0.0.1", remote.port, "root", config=None)
    assert methods == ["publickey"]


def test_the_listed_key_may_come_late_among_many(remote):
    ssh, offered = remote.who.home / ".ssh", []
    for number in range(12):
        asyncssh.generate_private_key("ssh-ed25519").write_private_key(ssh / f"other{number}")
        (ssh / f"other{number}").chmod(0o600)
        os.chown(ssh / f"other{number}", remote.who.uid, -1)
        offered += ["-i", ssh / f"other{number}"]
    assert remote.ssh("output", *offered, "-i", ssh / "id_ed25519", "127.0.0.1", "ls")[:2] == "ID"


def test_agent_and_x11_forwarding_are_refused(remote):
    ssh = f"ssh -F none -v -A -Y -p {remote.port} 127.0.0.1 aaau -- env"
    args = "DISPLAY=:77", "ssh-agent", "sh", "-c", ssh
    done = remote.desk.run(*args, program="env", who=remote.who)
    assert b"X11 forwarding request failed" in done.stderr
    assert b"AAAU_SESSION" in done.stdout
    assert b"SSH_AUTH_SOCK" not in done.stdout
    assert b"DISPLAY" not in done.stdout


def test_a_key_file_as_people_save_it(tmp_path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    public = key.export_public_key().decode().strip()
    lines = ["# people", "", f"  desk\tAdmin  {public} é's laptop", public, f"x boss {public}"]
    lines += [f"twin watcher {public}", "cut operator ssh-ed25519 AAAA"]
    people, problems = keyfile.parse("\r\n".join(lines))
    assert [(key, person.name, str(person.role)) for key, person in people.items()] == [
        (key.public_data, "desk", "admin")
    ]
    assert [re.match(r"line (\d)", problem)[1] for problem in problems] == list("4567")


def test_a_key_file_may_begin_with_a_byte_order_mark(remote):
    remote.keys.write_text(remote.keys.read_text(), "utf-8-sig", newline="\r\n")
    assert remote.aaau("output", "ls").startswith("ID")
