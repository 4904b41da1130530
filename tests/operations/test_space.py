"""Below the free-space floor, runs wait and say why."""

import asyncio
import ctypes
import os
import subprocess
import time
from contextlib import contextmanager

import pytest

from forgebot.app.upkeep import space
from forgebot.config.load import load
from forgebot.gateway import Gateway
from forgebot.store.tables import ThreadRow

CLONE_NEWNS = 0x20000
MB = 10**6


@contextmanager
def small_disk(folder):
    """Seen only by this thread and by what it starts meanwhile."""
    libc, cwd = ctypes.CDLL(None), os.getcwd()
    with open("/proc/thread-self/ns/mnt") as before:
        if libc.unshare(CLONE_NEWNS):
            pytest.skip("mounting a small disk needs root")
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100M", "small", folder], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), 0) == 0
            os.chdir(cwd)


@pytest.mark.parametrize("disk", ["the gateway's data", "workspaces"])
def test_a_run_waits_for_room_and_then_starts(bot, disk):
    folder = bot.bridge.home / ".local" if disk == "workspaces" else bot.private
    folder.mkdir(exist_ok=True)
    bot.script("echo done")
    bot.config["upkeep"] = {"min_free_gb": 0.05}
    with small_disk(folder):
        (folder / "ballast").write_bytes(bytes(70 * MB))
        bot.start()
        if disk == "workspaces":
            assert "broken  disk local" in bot.forgebot("doctor").stdout
            bot.stop_gateway()
            bot.start_gateway()
        issue = bot.ask()
        bot.status(issue, f"disk for {disk} has less than 0.05 GB free")
        assert bot.thread(issue)["state"] == "queued"
        (folder / "ballast").unlink()
        assert bot.done(issue) == "done"
    assert bot.bridge.audit(name="upkeep:measure") == []


async def test_a_session_measures_the_disk_only_where_it_must(bot):
    bot.script("true")
    bot.write_config()
    await asyncio.to_thread(bot.bridge.start)
    gateway = Gateway(load(bot.config_path))
    watcher, later = space.DiskWatcher(gateway, "local"), time.time() + space.ASK_SECONDS

    async def sessions_by(now):
        await watcher.watch(now)
        return len(bot.bridge.audit(name="upkeep:measure"))

    try:
        assert await sessions_by(later) == 0, "an idle gateway stays idle"
        where = {"forge": "home", "repo_id": "1", "kind": "issue", "number": 1, "ref": "r"}
        busy = ThreadRow(id="t", status="queued", title="", state=b"", updated_at=0, **where)
        await gateway.db.write(lambda tx: tx.add(busy))
        assert await sessions_by(time.time()) == 0
        assert await sessions_by(later) == 1
        assert await sessions_by(later + 10 * space.ASK_SECONDS) == 1, "it can see that disk"

        unseen = space.Disk(top=str(bot.folder / "unseen"), device=1, free=0)
        await gateway.db.write(lambda tx: space.remember(tx, "local", unseen))
        assert await sessions_by(later + 1) == 1
        assert "workspaces" in gateway.hosts["local"].shortage
        assert await sessions_by(later + space.ASK_SECONDS) == 2
        assert gateway.hosts["local"].shortage is None
    finally:
        await gateway.close()
