"""The audit log, recordings, and how long they are kept."""

import json
import time
from dataclasses import replace

import pytest

from aaau.server.archive import Archive
from aaau.server.audit import AuditLog
from aaau.server.settings import MIB, Retention
from aaau.wire import Screen, SessionInfo
from tests.aaau.desk import DETACH, raw


def test_every_step_is_logged_as_it_happens(desk, cast):
    name = cast.colleague.name
    id = desk.start("--", "cat")
    assert desk.server.audit(event="started", session=id, who=cast.operator.name, command=["cat"])
    window = desk.open("-n", id, who=cast.colleague, size=(90, 30))
    desk.until(lambda: b"\x1b[J" in window.output)
    assert desk.server.audit(event="connected", who=name, role="operator", uid=cast.colleague.uid)
    window.send("é".encode() + b"\xff\r")
    desk.audited(event="typed", session=id, who=name, text="é\\xff\r")
    window.send(DETACH)
    window.exit_status()
    desk.output("kill", id)
    events = [record["event"] for record in desk.server.audit(session=id)]
    assert events == ["started", "joined", "resized", "typed", "left", "killed", "ended"]


@pytest.mark.parametrize(
    "asking",
    [
        "import getpass; getpass.getpass('Say it: ')",
        "import tty; tty.setraw(0); print('Password: ', end='', flush=True); input_until_return()",
    ],
)
def test_a_password_is_in_no_file(desk, asking):
    script = "import os\ndef input_until_return():\n while os.read(0, 1) != b'\\r': pass\n"
    window = desk.open("--", "python", "-c", f"{script}{asking}\nprint('\\nthanks'); os.read(0, 1)")
    desk.until(lambda: window.text.rstrip().endswith(":"))
    for keys in (b"swordf", b"ish-42\r"):
        window.send(keys)
        desk.run("ls")
    window.shows("thanks").send(b"public\r")
    window.exit_status()
    id = desk.server.audit(event="started")[-1]["session"]
    typed = desk.server.audit(event="typed", session=id)
    assert [(record.get("hidden"), record.get("text")) for record in typed] == [
        (True, None),
        (None, "public\r"),
    ]
    files = [path for path in desk.server.log_dir.rglob("*") if path.is_file()]
    assert not [path for path in files if b"swordf" in path.read_bytes()]


def test_the_agent_can_read_neither_log_nor_recording_even_in_an_open_folder(own_desk):
    desk = own_desk()
    desk.server.log_dir.chmod(0o755)
    script = 'cat "$0/audit.jsonl" "$0/sessions/$AAAU_SESSION.cast"'
    assert desk.run("--", "sh", "-c", script, desk.server.log_dir).stdout.count(b"denied") == 2


def test_the_recording_is_an_asciicast_written_while_the_session_runs(desk):
    script = r"out(b'\x1b[6n\xe4'); until(b'R'); out(b'\xb8\x96\xff'); time.sleep(600)"
    window = desk.open("--name", "taped", *raw(script), size=(100, 30)).shows("世")
    window.resize(90, 20)
    id = desk.server.audit(event="started")[-1]["session"]
    file = desk.server.log_dir / "sessions" / f"{id}.cast"
    desk.until(lambda: '"90x20"]\n' in file.read_text())
    header, *events = map(json.loads, file.read_text().splitlines())
    assert (header["version"], header["width"], header["height"]) == (2, 100, 30)
    assert "".join(text for _, kind, text in events if kind == "o").endswith("READY世\ufffd")
    assert [at for at, *_ in events] == sorted(at for at, *_ in events)
    assert desk.output("replay", "taped", "--cast") == file.read_text()


def test_replay_plays_an_ended_session_even_after_a_restart(own_desk):
    desk = own_desk()
    desk.output(
        "--name", "past", "--", "sh", "-c", r"printf 'one\n\033[?1002h'; sleep 0.5; echo two"
    )
    desk.server.stop()
    desk.server.start()
    assert desk.output("replay", "past") == "one\n\x1b[?1002htwo\n"
    window = desk.open("replay", "past", "--speed", "4")
    assert window.exit_status() == 0
    assert window.text.startswith("one\ntwo")
    assert not window.terminal.mode(1002)
    slow = desk.open("replay", "past", "--speed", "0.0001")
    desk.until(lambda: slow.output)
    slow.send(b"q")
    assert slow.exit_status() == 0
    assert "two" not in slow.text


def test_a_recording_stops_at_its_limit_says_so_and_keeps_the_last_screen(own_desk):
    desk = own_desk("[retention]\nrecording_mib = 1")
    assert desk.output("--name", "long", "--", "seq", "400000").endswith("399999\n400000\n")
    cast = desk.output("replay", "long", "--cast")
    *_, marker, last = map(json.loads, cast.splitlines())
    assert len(cast) < 1.1 * MIB
    assert marker[1:] == ["m", "the recording reached its size limit"]
    assert "400000" in last[2]


def test_old_sessions_are_removed_by_age_number_and_size(tmp_path):
    archive = Archive(tmp_path, Retention(days=2, sessions=3, all_recordings_mib=2))
    info = SessionInfo("", "n", "o", ("c",), running=False, exit_status=0, started_at=0)

    def save_ended(id, days_ago):
        archive.recording(id).write_bytes(bytes(MIB))
        ended = replace(info, id=id, ended_at=time.time() - days_ago * 86400)
        archive.save_ended(ended, Screen(1, 1, None, ()))

    save_ended("old", 3)
    assert list(tmp_path.iterdir()) == []
    for id in "abcd":
        save_ended(id, 0)
    assert sorted(path.stem for path in tmp_path.glob("*.cast")) == ["c", "d"]
    assert sorted(Archive(tmp_path, Retention()).ended) == ["b", "c", "d"]


def test_the_log_rotates_and_strangers_cannot_flood_it(tmp_path):
    audit = AuditLog(tmp_path, Retention(audit_mib=1, audit_files=2))
    for _ in range(40):
        audit.record("typed", text="x" * 100_000)
    for _ in range(1000):
        audit.record_stranger("uid 5")
    audit.close()
    files = sorted(tmp_path.iterdir())
    assert [path.name for path in files] == ["audit.jsonl", "audit.jsonl.1"]
    assert all(path.stat().st_size <= MIB for path in files)
    assert 60 <= sum(path.read_text().count("refused") for path in files) <= 121
