"""The mirror is a cache that mends itself, and a push is held to its limits. Git is real."""

import io
import os
import shutil
import socket
import struct
import time
import zlib

import pytest

from forgebot.app.upkeep import retention
from forgebot.cli.upkeep import _summary_lines
from forgebot.errors import ForgebotError, Refusal
from forgebot.forges.base import GitAccess
from forgebot.mirrors import folders, git, packs
from forgebot.mirrors.mirror import Mirror
from forgebot.ops.doctor.machine import check_git
from forgebot.proxy import incoming_push
from tests.pushes.rig import BRANCH

pytestmark = pytest.mark.slow  # They start servers.

EDIT = "echo $RANDOM >>big; save; git push"


def folder_of(rig):
    return folders.folder_of(rig.folder, "home", "1")


async def test_a_warm_mirror_asks_the_forge_nothing(rig):
    await rig.begin()
    await rig.agent(EDIT)
    rig.asked.clear()
    await rig.agent(f"{EDIT}; {EDIT}")
    assert rig.asked == ["info/refs", "git-receive-pack"] * 2
    assert sorted(path.name for path in folder_of(rig).iterdir()) == ["git", "turn"]


async def test_a_damaged_mirror_is_made_again(rig):
    await rig.begin()
    await rig.agent(EDIT)
    for pattern in ("objects/**/*", "config", "HEAD", "refs/**/*"):
        for path in filter(os.path.isfile, (folder_of(rig) / "git").glob(pattern)):
            path.unlink()
            path.write_bytes(b"[damaged")
        await rig.person("git pull -q; echo $RANDOM >>list; save; git push -q")
        assert "would drop" in await rig.refused(f"{EDIT} -f")
        await rig.agent("git pull -q --rebase; git push -q")
    shutil.rmtree(folder_of(rig))
    await rig.agent(EDIT)


async def test_a_damaged_commit_is_not_taken_for_unrelated_history(rig):
    await rig.begin()
    await rig.agent(EDIT)
    await rig.person("git pull -q; for n in 1 2 3 4; do echo $n >>list; save; done; git push -q")
    await rig.agent(f"git pull -q; {EDIT}")
    bare = folder_of(rig) / "git"
    inside = git.Git(bare, git.environment({}))
    tip, middle, old = inside("rev-list", "--all", "--topo-order").split()[:5:2]
    (loose := bare / "objects" / middle[:2] / middle[2:]).unlink()
    loose.touch()
    with pytest.raises(git.GitFailed, match="is empty"):
        inside.lookup("merge-base", tip, old)
    assert inside.lookup("cat-file", "-t", "1" * 40) == ""


async def test_a_push_that_cannot_be_checked_is_refused_and_costs_no_mirror(rig):
    await rig.begin()
    await rig.agent(EDIT)
    await rig.person("git pull -q; touch theirs; save; git push -q")
    await rig.agent("git pull -q")
    (mark := folder_of(rig) / "git/mark").touch()
    plain = rig.on_request
    rig.on_request = lambda tail, serve: (503, {}, b"") if "upload" in tail else serve()
    assert "could not be checked, so try it again: git fetch" in await rig.refused(EDIT)
    rig.on_request = plain
    await rig.agent("git push")
    assert mark.exists()


async def test_a_push_may_build_on_a_tag(rig):
    await rig.person("seq 5 3000 >theirs; save; git push -q origin HEAD:refs/tags/v1")
    await rig.begin()
    await rig.agent("git reset -q --hard v1; echo 1 >>theirs; save; git push")


async def test_a_huge_push_is_refused_and_its_work_stays(rig, monkeypatch):
    await rig.begin()
    before = rig.bare.branches()
    head = await rig.agent("head -c 3000000 /dev/urandom >noise; save; git rev-parse HEAD")
    for module, limit, words in (
        (incoming_push, "LARGEST_PACK", "it is over"),
        (packs, "MOST_OBJECTS", "it has over 2 objects"),
        (packs, "LARGEST_OBJECT", "a file in it is over"),
        (packs, "MOST_UNPACKED", "it unpacks to over"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, 2)
            assert f"this push is too large: {words}" in await rig.refused("git push")
    assert (rig.bare.branches(), await rig.agent(f"git rev-parse {BRANCH}")) == (before, head)


def test_a_pack_is_judged_by_what_it_claims_before_it_is_unpacked():
    def judge(content):
        with pytest.raises(Refusal) as caught:
            packs.require_within_limits(io.BytesIO(content), 20)
        return str(caught.value)

    head, terabyte = struct.pack(">4sII", b"PACK", 2, 1), b"\x80" * 5 + b"\x20"
    assert "a file in it is over 1,024 MiB" in judge(head + b"\xb0" + terabyte)
    delta = head + b"\x77" + b"i" * 20 + zlib.compress(b"\x01" + terabyte)
    assert "a file in it is over 1,024 MiB" in judge(delta)
    understated = head + b"\x31" + zlib.compress(bytes(100_000))
    for damaged in (understated, b"x" * 20, *(delta[:cut] for cut in range(len(delta)))):
        assert "damaged" in judge(damaged)


def test_git_is_held_to_its_memory_its_output_and_its_time(tmp_path, monkeypatch):
    def look(check, url=""):
        mirror = Mirror(tmp_path, "r", lambda: {"origin": GitAccess(url, "Basic x")}, None, 40)
        return mirror.inspect(check)

    assert "git version" in look(lambda mirror: mirror.git("version"))
    for limit, most, words in (("MOST_MEMORY", 1024, "git "), ("LONGEST_LISTING", 0, "wrote over")):
        with monkeypatch.context() as patch:
            patch.setattr(git, limit, most)
            with pytest.raises(ForgebotError, match=words):
                look(lambda mirror: mirror.git("version"))
    monkeypatch.setattr(git, "PATIENCE_SECONDS", 0.5)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(ForgebotError, match="took over"),
    ):
        look(Mirror.refresh, f"http://127.0.0.1:{silent.getsockname()[1]}/r.git")


def test_git_trusts_the_authorities_that_the_forge_client_does(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    monkeypatch.setenv("SSL_CERT_DIR", "/etc/cas")
    env = git.environment({})
    assert (env["GIT_SSL_CAINFO"], env["GIT_SSL_CAPATH"]) == (f"{tmp_path}/ca.pem", "/etc/cas")


def test_doctor_reports_a_gateway_without_git(monkeypatch, tmp_path):
    assert not list(check_git())
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [finding.state for finding in check_git()] == ["broken"]


async def test_retention_removes_unused_mirrors_and_those_of_rooms(rig):
    async def collect(days, *, apply):
        done = await retention.collect(rig.gateway, time.time() + days * 86_400, apply=apply)
        return [line.partition(" (")[0] for line in _summary_lines(done) if "mirror" in line]

    await rig.begin()
    await rig.agent(EDIT)
    rig.gateway.hosts = {}
    (rig.folder / "mirrors/r1/objects").mkdir(parents=True)
    assert await collect(6, apply=True) == ["Removed the unused mirror of a room"]
    with folders.turn(folder_of(rig), "home:alice/widgets"):
        assert await collect(8, apply=True) == []
    assert await collect(8, apply=False) == ["Would remove the unused mirror of home:alice/widgets"]
    assert len(await collect(8, apply=True)) == 1
    assert not any((rig.folder / "mirrors").iterdir())
    await rig.agent(EDIT)
