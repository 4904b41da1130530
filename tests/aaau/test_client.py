import asyncio
import hashlib
import json
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import pytest

import aaau
from aaau.client import Bridge, BridgeRefused, BridgeUnreachable, TextRun
from aaau.server.connection import MAX_CHANNELS
from tests.aaau.desk import processes_of
from tests.support.bridge import BridgeServer

SLEEP = ["sleep", "600"]


@pytest.fixture
def id():
    return f"{secrets.token_hex(4)}-3.2"


async def ended(bridge, id):
    async with aclosing(bridge.changes()) as changes:
        async for _ in changes:
            for info in await bridge.sessions():
                if info.id == id and not info.running:
                    return info
    return None


async def shown(bridge, id, text):
    while text not in (screen := await bridge.screen(id)).text:
        await asyncio.sleep(0.02)
    return screen


async def refusal(call):
    with pytest.raises(BridgeRefused) as caught:
        await call
    assert "\n" not in str(caught.value)
    return caught.value.code


def test_public_names():
    names = "Bridge BridgeError BridgeRefused BridgeUnreachable Remote Screen SessionInfo TextRun"
    assert aaau.__all__ == names.split()
    assert all(getattr(aaau, name).__name__ == name for name in aaau.__all__)


def test_the_command_imports_nothing_heavy():
    script = "import sys, aaau.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"asyncio", "asyncssh", "msgspec", "pyghostty", "argparse"} & set(loaded)


async def test_a_session_is_listed_until_and_after_it_ends(bridge, id):
    info = await bridge.start(["sh", "-c", "exit 7"], id=id, name="home:alice/widgets#12")
    assert (info.id, info.name, info.owner) == (id, "home:alice/widgets#12", "root")
    info = await ended(bridge, id)
    assert (info.exit_status, info.killed_by) == (7, None)


def test_a_session_remembers_who_killed_it_but_a_stop_is_no_kill(own_desk, cast):
    desk = own_desk()
    killed, stopped = (desk.start("--", *SLEEP) for _ in range(2))
    desk.output("kill", killed, who=cast.admin)
    desk.server.stop()
    desk.server.start()
    listed = json.loads(desk.output("ls", "--all", "--json"))
    assert {s["id"]: s["killed_by"] for s in listed} == {killed: cast.admin.name, stopped: None}


async def test_start_acts_once_for_racing_calls_and_after_the_end(bridge, id, cast):
    command = ["sh", "-c", f"echo ran >> {id}"]
    first, *rest = await asyncio.gather(*(bridge.start(command, id=id, name="n") for _ in range(8)))
    assert {info.started_at for info in rest} == {first.started_at}
    await ended(bridge, id)
    assert not (await bridge.start(command, id=id, name="n")).running
    assert (cast.agent.home / id).read_text() == "ran\n"


async def test_many_calls_may_overlap_and_too_many_are_refused_clearly(bridge):
    calls = (bridge.sessions() for _ in range(MAX_CHANNELS + 10))
    results = await asyncio.gather(*calls, return_exceptions=True)
    failures = [result for result in results if not isinstance(result, list)]
    assert len(failures) <= 10
    assert all(failure.code == "limit" for failure in failures)


async def test_the_handover_reaches_descriptor_3_and_nothing_else(bridge, desk, id, cast):
    secret = secrets.token_hex(16).encode()
    handover = secret + secrets.token_bytes(5 * 2**20)
    script = "sha256sum /dev/fd/3; wc -c <&3; echo done; exec sleep 600"
    await bridge.start(["sh", "-c", script], id=id, name="n", handover=handover)
    lines = (await shown(bridge, id, "done")).text.split()
    assert lines == [hashlib.sha256(handover).hexdigest(), "/dev/fd/3", "0", "done"]
    [pid] = processes_of(cast.agent.uid)
    files = [path for path in desk.server.folder.rglob("*") if path.is_file()]
    files += [Path(f"/proc/{pid}/{name}") for name in ("environ", "cmdline")]
    assert not [path for path in files if secret in path.read_bytes()]


async def test_a_handover_that_is_never_read_holds_nothing_up(bridge, id):
    await bridge.start(SLEEP, id=id, name="n", handover=bytes(2**20))
    await bridge.kill(id)
    assert (await ended(bridge, id)).exit_status == 128 + signal.SIGHUP


async def test_the_environment_is_an_allow_list(bridge, id, cast, installed):
    await bridge.start(["env", "-0"], id=id, name="n", env={"EXTRA": "é b"})
    await ended(bridge, id)
    cast_lines = b"".join([piece async for piece in bridge.recording(id)]).splitlines()
    text = "".join(json.loads(line)[2] for line in cast_lines[1:])
    assert dict(pair.split("=", 1) for pair in text.split("\0")[:-1]) == {
        "HOME": str(cast.agent.home),
        "USER": cast.agent.name,
        "LOGNAME": cast.agent.name,
        "SHELL": "/bin/sh",
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "PATH": f"{cast.agent.home}/.local/bin:{installed.path}",
        "AAAU_SESSION": id,
        "EXTRA": "é b",
    }


async def test_the_screen_is_styled_text_during_and_after_the_session(bridge, id):
    script = r"printf 'a\033[1;38;2;1;2;3m<世>\033[0m\n\033[4mend'; sleep 600"
    await bridge.start(["sh", "-c", script], id=id, name="n")
    screen = await shown(bridge, id, "end")
    assert (screen.columns, screen.rows, screen.cursor, len(screen.lines)) == (80, 24, (3, 1), 24)
    assert screen.lines[:3] == (
        (TextRun("a"), TextRun("<世>", foreground="#010203", bold=True)),
        (TextRun("end", underline=True),),
        (),
    )
    await bridge.kill(id)
    assert await bridge.screen(id) == screen


async def test_a_name_or_alias_leads_to_its_latest_session(bridge, desk, id):
    name = f"home:alice/{id}#12"
    for number in "12":
        command = ["sh", "-c", f"echo run {number}; sleep 600"]
        await bridge.start(command, id=id + number, name=name)
    await bridge.alias(id + "1", [f"{name}3"])
    desk.open("-n", name, "-r").shows("run 2")
    desk.open("-n", f"{name}3", "-r").shows("run 1")


async def test_kill_takes_only_an_exact_id_and_tolerates_any_other(bridge, id, cast):
    await bridge.start(SLEEP, id=id + "0", name=id)
    await bridge.kill(id)
    assert processes_of(cast.agent.uid)
    for _ in range(2):
        await bridge.kill(id + "0")
        assert not processes_of(cast.agent.uid)


async def test_refusals_carry_a_code(bridge, id):
    assert await refusal(bridge.start(["no-such-program"], id=id, name="n")) == "program"
    assert await refusal(bridge.start(["/etc/passwd"], id=id, name="n")) == "program"
    for wrong in (
        {"id": "../x"},
        {"id": ""},
        {"name": "a\nb"},
        {"name": "\ud800"},
        {"aliases": ["\x1b[2J"]},
        {"env": {"A=B": ""}},
        {"command": []},
        {"command": ["sh", "\0"]},
        {"handover": bytes(33 * 2**20)},
    ):
        call = bridge.start(**{"command": SLEEP, "id": id, "name": "n"} | wrong)
        assert await refusal(call) == "invalid", list(wrong)
    for call in (bridge.screen(id), bridge.alias(id, ["a"]), anext(bridge.recording(id))):
        assert await refusal(call) == "unknown_session"
    assert (await bridge.start(SLEEP, id=id, name="a refusal leaves the id free")).running


async def test_no_server_and_a_silent_one_are_unreachable(public_tmp):
    bridge = Bridge(public_tmp / "s", timeout=0.2)
    with pytest.raises(BridgeUnreachable, match="no server is listening"):
        await bridge.sessions()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(bridge.socket))
        silent.listen()
        with pytest.raises(BridgeUnreachable, match="did not answer"):
            await bridge.sessions()


async def test_the_client_outlives_a_restart_and_an_id_never_runs_twice(installed, public_tmp):
    with BridgeServer(installed, public_tmp) as server:
        bridge = Bridge(server.socket)
        changes = bridge.changes()
        await anext(changes)
        await bridge.start(SLEEP, id="one", name="n")
        await anext(changes)
        server.kill()
        with pytest.raises(BridgeUnreachable, match="lost the link"):
            await anext(changes)
        server.start()
        info = await bridge.start(SLEEP, id="one", name="n")
        assert (info.running, info.exit_status) == (False, None)
        await bridge.close()
