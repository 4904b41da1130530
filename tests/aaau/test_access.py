"""Roles, as the server enforces them."""

import json
import os
import socket
from contextlib import closing

import asyncssh
import pytest

from aaau.errors import BridgeRefused
from aaau.server.access import Peer, Role, admit
from aaau.server.account import AgentAccount
from tests.aaau.desk import DETACH, Desk, raw
from tests.support.accounts import administer
from tests.support.bridge import BridgeServer

ECHO_LINE = raw("out(b'got %r' % until(b'.')); time.sleep(600)")
LIBRARY = """
import asyncio, sys, aaau
async def main():
    bridge = aaau.Bridge(sys.argv[1])
    try:
        await eval(sys.argv[2])
    except aaau.BridgeError as error:
        print(type(error).__name__, getattr(error, "code", error))
    await bridge.close()
asyncio.run(main())
"""


def call(desk, who, expression):
    return desk.output("-c", LIBRARY, desk.server.socket, expression, program="python", who=who)


def test_a_stranger_is_told_what_to_ask_for(desk, cast):
    line = desk.refusal("ls", who=cast.stranger)
    assert f"usermod -aG {cast.group} {cast.stranger.name}" in line
    assert desk.server.audit(event="refused", who=cast.stranger.name, uid=cast.stranger.uid)


def test_the_agent_is_refused_although_it_is_in_every_group(desk, cast):
    assert "agent account" in desk.refusal("ls", who=cast.agent)
    assert "BridgeUnreachable permission denied" in call(desk, cast.agent, "bridge.sessions()")
    from_inside = desk.run("--", "aaau", "-s", desk.server.socket, "ls")
    assert from_inside.returncode == 1
    assert b"agent account" in from_inside.stdout


def test_a_uid_with_no_account_is_refused_whatever_its_groups():
    agent = AgentAccount("agent", 900, 900, "/", "/bin/sh", separated=True)
    with pytest.raises(BridgeRefused, match="no account"):
        admit(Peer(1, 100001, None, frozenset({7})), agent, {Role.ADMIN: 7}, "aaau")


def test_joining_a_group_takes_effect_without_a_restart(desk, cast, accounts):
    newcomer = accounts.user("new")
    desk.refusal("ls", who=newcomer)
    administer("/usr/sbin/usermod", "-aG", cast.group, newcomer.name)
    assert desk.output("--", "echo", "in", who=newcomer) == "in\n"


@pytest.mark.parametrize(("role", "flags"), [("watcher", []), ("colleague", ["-r"])])
def test_what_a_watcher_types_goes_nowhere(desk, cast, role, flags):
    operator = desk.open("--name", "watched", *ECHO_LINE).shows("READY")
    watcher = desk.open("-n", "watched", *flags, who=getattr(cast, role)).shows("READY")
    assert b"read-only" in watcher.output
    watcher.send(b"evil\x03." + DETACH)
    assert watcher.exit_status() == 0
    operator.send(b"good.")
    operator.shows("got b'good'")
    assert json.loads(desk.output("ls", "--json"))[0]["typist"] == cast.operator.name


def test_a_watcher_may_list_but_not_start_kill_or_rename(desk, cast):
    id = desk.start("--", "sleep", "600")
    for args in (["--", "true"], ["kill", id]):
        assert "may only watch" in desk.refusal(*args, who=cast.watcher)
    calls = f"start(['true'], id={id!r}, name='n')", f"kill({id!r})", f"alias({id!r}, ['a'])"
    for expression in calls:
        assert call(desk, cast.watcher, f"bridge.{expression}") == "BridgeRefused forbidden\n"
    assert id in desk.output("ls", who=cast.watcher)


def test_only_its_owner_or_an_admin_may_kill_a_session(desk, cast):
    window = desk.open("--name", "mine", *ECHO_LINE).shows("READY")
    assert cast.operator.name in desk.refusal("kill", "mine", who=cast.colleague)
    desk.output("kill", "mine", who=cast.admin)
    assert window.exit_status() == 129
    assert f"{cast.admin.name} killed it" in window.text


async def test_the_ssh_user_name_counts_for_nothing_and_nothing_is_forwarded(
    desk, cast, public_tmp
):
    link = socket.socket(socket.AF_UNIX)
    link.connect(str(desk.server.socket))
    options = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}
    with socket.create_server(("127.0.0.1", 0)) as target:
        async with asyncssh.connect("x", sock=link, username=cast.admin.name, **options) as ssh:
            await ssh.run("ls", check=True)  # The record is written after the login is answered.
            assert desk.server.audit(event="connected")[-1]["who"] == "root"
            for attempt in (
                lambda: ssh.open_connection(*target.getsockname()),
                lambda: ssh.open_unix_connection(str(desk.server.socket)),
                lambda: ssh.forward_remote_port("127.0.0.1", 0, *target.getsockname()),
                lambda: ssh.forward_remote_path(f"{public_tmp}/a", f"{public_tmp}/b"),
                ssh.start_sftp_client,
            ):
                with pytest.raises((asyncssh.ChannelOpenError, asyncssh.ChannelListenError)):
                    await attempt()


def test_an_unprivileged_server_admits_only_its_own_account(installed, public_tmp, cast):
    with (
        BridgeServer(installed, public_tmp, run_as=cast.colleague) as server,
        closing(Desk(installed, server, cast.colleague)) as desk,
    ):
        assert "no separation" in server.output
        shown = desk.output("--", "sh", "-c", "id -un; pwd")
        assert shown.split() == [cast.colleague.name, str(cast.colleague.home)]
        assert "no permission" in desk.refusal("ls", who=cast.admin)
        as_root = Desk(installed, server)
        assert f"admits only {cast.colleague.name}" in as_root.refusal("ls")


def test_an_unseparated_server_uses_its_own_home(installed, public_tmp):
    with BridgeServer(installed, public_tmp) as server:
        shown = Desk(installed, server).output("--", "sh", "-c", "id -u; pwd; echo $HOME")
    assert shown.split() == [str(os.geteuid()), str(server.home), str(server.home)]
