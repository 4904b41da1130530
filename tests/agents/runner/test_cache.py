"""A cache that is damaged is made again, and a fetch that hangs is given up."""

import fcntl
import os
import shutil
from contextlib import aclosing

import pytest

from forgebot_agents import wire
from forgebot_agents.errors import CheckoutError
from forgebot_agents.shell import SH, Shell
from forgebot_agents.workspace import rebuild
from forgebot_agents.workspace.git import Git
from tests.agents.runner.rig import git

COMMIT = "echo mine >mine.txt; git add mine.txt; git commit -qm Mine"


def cut(path, keep=0):
    content = path.read_bytes()[:keep]
    path.unlink()
    path.write_bytes(content)


def loose(cache, name):
    found = git(cache, "rev-parse", name)
    return cache / "objects" / found[:2] / found[2:]


def test_a_rebuilt_cache_keeps_the_history_that_only_it_has(world):
    cache = world.data / "caches/widgets"
    world.visit()
    world.origin.commit({"side.txt": "side\n"}, to="side")
    world.visit(f"git merge -q origin/side; {COMMIT}")
    world.origin.git("branch", "-D", "side")
    world.origin.git("gc", "--quiet", "--prune=now")
    world.origin.commit({"code.txt": "two\n"}, onto="trunk")
    world.visit()

    def damage_a_tip():
        cut(loose(cache, "trunk"))

    def damage_every_file_but_objects():
        for name in ("HEAD", "config", "packed-refs"):
            cut(cache / name, 9)

    def cut_the_packs_short():
        for pack in cache.glob("objects/pack/*.pack"):
            cut(pack, -10)

    for damage in (damage_a_tip, damage_every_file_but_objects, cut_the_packs_short):
        damage()
        remark = world.visit().remark
        assert "Cloning it again" in world.runs[-1].screen, damage
        assert "Repair" not in remark
        git(cache, "fsck", "--no-dangling")
        git(world.workspace, "fsck", "--no-dangling")
        assert git(world.workspace, "show", "HEAD~:side.txt") == "side"
    world.visit()
    assert "Checking" not in world.runs[-1].screen


@pytest.mark.parametrize("dies_at", ["*--batch-all-objects*", "cat-file\\ --batch-check=*"])
async def test_a_listing_that_fails_is_not_taken_for_an_empty_one(tmp_path, dies_at):
    cache, program = tmp_path / "cache", tmp_path / "git"
    for folder in (cache, cache / rebuild.FRESH):
        git(tmp_path, "init", "--quiet", "--bare", str(folder))
    program.write_text(
        f'#!/bin/sh\ncase "$*" in {dies_at}) echo Out of memory >&2; exit 128;; esac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    program.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    async with aclosing(Shell([SH], cache, env)) as shell:
        with pytest.raises(CheckoutError, match="Out of memory"):
            await rebuild.salvage(Git(str(program), shell), cache)


@pytest.mark.parametrize("workspace", ["thread-7", "new"])
def test_damage_that_only_the_checkout_meets_is_mended_too(world, workspace):
    cache = world.data / "caches/widgets"
    world.visit()
    head = world.origin.commit({"new.txt": "new\n"})
    world.visit(workspace="other")
    cut(loose(cache, "trunk:new.txt"), 20)
    prepared = world.visit("grep -q new new.txt", workspace=workspace)
    assert prepared.head == head
    git(cache, "fsck", "--no-dangling")


def test_a_cut_pack_is_mended_even_if_only_older_history_is_in_it(world):
    cache = world.data / "caches/widgets"
    world.visit()
    world.origin.commit({"new.txt": "new\n"})
    world.visit()
    for pack in cache.glob("objects/pack/*.pack"):
        cut(pack, -10)
    world.visit()
    assert "Cloning it again" in world.runs[-1].screen
    git(world.workspace, "log")
    git(cache, "fsck", "--no-dangling")


def test_a_fetch_that_hangs_or_waits_for_one_gives_up_and_loses_nothing(world):
    world.visit(COMMIT)

    def failure():
        run = world.start({"patience_seconds": 1})
        assert run.exit_status() == 1
        assert run.event(wire.PreparationFailed).stalled
        return run.event(wire.PreparationFailed).detail

    with (world.data / "locks/cache-widgets").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run's fetch" in failure()
    world.gateway.git_is_open.clear()
    assert "sent nothing for 1 s" in failure()
    world.gateway.git_is_open.set()
    assert "1 commit" in world.visit().remark
