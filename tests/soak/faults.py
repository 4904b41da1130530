"""The faults of the campaign. Each method causes one for a while, and then lifts it.

A method returns False if it found nothing to strike.
"""

import os
import signal
import sqlite3
import struct
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx

from tests.soak import processes

# Faults overlap, unless they need the same thing.
KINDS = {
    "kill_gateway": "gateway",
    "kill_bridge": "bridge",
    "kill_runner": "session",
    "kill_agent": "session",
    "forge_down": "forge",
    "forge_slow": "forge",
    "forge_fails_after_acting": "forge",
    "webhooks_dropped": "webhooks",
    "webhooks_doubled": "webhooks",
    "webhooks_reordered": "webhooks",
    "disk_full": "gateway",
    "database_locked": "database",
    "clock_jump": "clock",
    "freeze_gateway": "gateway",
    "freeze_bridge": "bridge",
    "freeze_runner": "bridge",
    "usage_limit": "limit",
    "repo_hangs": "hang",
    "cache_damaged": "cache",
}
CRASHING = ("kill_bridge", "kill_runner", "kill_agent", "disk_full", "lose_host")
"""Only these may cost an agent its life."""


def _is_runner(command):
    return "forgebot_agents.runner" in command[:5]


def _is_agent(command):
    return any(word.endswith("soak-agent.py") for word in command[:3])


class Faults:
    kinds = KINDS

    def __init__(self, bot, forge, relay, disk, clock):
        self._bot, self._forge, self._relay = bot, forge, relay
        self._disk, self._clock = disk, clock
        self.bridges = [bot.bridge]
        self.delayed_until = 0
        """Until then, a request that the slow forge has held back may still take effect."""
        self.is_ending = threading.Event()
        """Set after the last mention, when a fault should wait no longer for a victim."""
        self.locks = {name: threading.Lock() for name in KINDS.values()}

    def kill_gateway(self, seconds):
        self._await_moment(seconds)
        self.restart_gateway(seconds / 3)

    def restart_gateway(self, seconds):
        self._bot.stop_gateway(kill=True)
        time.sleep(seconds)
        self._bot.start_gateway()

    def kill_bridge(self, seconds):
        (bridge := self._busy_bridge(seconds)).kill()
        time.sleep(seconds / 3)
        bridge.start()

    def _busy_bridge(self, seconds):
        def is_busy(bridge):
            return any(map(_is_agent, processes.with_home(bridge.home).values()))

        self._await_moment(seconds)
        first = round(seconds * 1000) % len(self.bridges)
        return max(self.bridges[first:] + self.bridges[:first], key=is_busy)

    def kill_runner(self, seconds):
        self._await_moment(seconds)
        return self._kill(_is_runner)

    def kill_agent(self, seconds):
        self._await_moment(seconds)
        return self._kill(_is_agent)

    def freeze_gateway(self, seconds):
        self._await_moment(seconds)
        with processes.frozen(self._bot.process.pid):
            time.sleep(seconds * 2)

    def freeze_bridge(self, seconds):
        with processes.frozen(self._busy_bridge(seconds).process.pid):
            time.sleep(seconds * 2)

    def freeze_runner(self, seconds):
        self._await_moment(seconds)
        while pid := self._find(_is_runner):
            with suppress(ProcessLookupError, FileNotFoundError):
                # Its keeper would wake it at once. An orphan's parent is none of ours to stop.
                keeper = processes.parent_of(pid)
                if keeper in processes.with_home(*(bridge.home for bridge in self.bridges)):
                    with processes.frozen(keeper, pid):
                        return time.sleep(seconds * 2)
        return False

    def usage_limit(self, seconds):
        """Have the first agent reach its limit, so that the spare one takes over for a while."""
        shared = self._bot.shared

        def count():
            return (shared / "agents.jsonl").read_text().count('"limited"')

        before, deadline = count(), time.monotonic() + 60
        (shared / "limit").touch()
        while count() == before and time.monotonic() < deadline and not self.is_ending.is_set():
            time.sleep(0.5)
        time.sleep(seconds)
        (shared / "limit").unlink()
        # With the gateway's clock hours off, the rest would outlast the campaign.
        with suppress(httpx.HTTPError):
            self._bot.api("DELETE", "/v1/agents/steered/cooldown")
        return count() > before

    def _await_moment(self, seconds):
        """Wait, in most cases until an agent has just started, when a kill does most harm."""
        if seconds < 3.3:
            self._find(_is_agent)
        time.sleep(seconds % 0.3)

    def _find(self, is_victim):
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            found = processes.with_home(*(bridge.home for bridge in self.bridges))
            if pids := [pid for pid, command in found.items() if is_victim(command)]:
                return min(pids)
            time.sleep(0.1)
        return None

    def _kill(self, is_victim):
        while pid := self._find(is_victim):
            with suppress(ProcessLookupError):
                return os.kill(pid, signal.SIGKILL)
        return False

    def forge_down(self, seconds):
        self._forge_fault(seconds, "", 0)

    def forge_slow(self, seconds):
        self._forge_fault(seconds, "", None, delay=seconds)
        self.delayed_until = time.monotonic() + seconds

    def forge_fails_after_acting(self, seconds):
        self._forge_fault(seconds, "POST|PATCH", 502, after_acting=True)

    def _forge_fault(self, seconds, method, status, **options):
        self._forge.fail(method, "", status, **options)
        time.sleep(seconds)
        self._forge.heal()

    def webhooks_dropped(self, seconds):
        self._webhook_fault(seconds, "drop")

    def webhooks_doubled(self, seconds):
        self._webhook_fault(seconds, "double")

    def webhooks_reordered(self, seconds):
        self._webhook_fault(seconds, "reorder")

    def _webhook_fault(self, seconds, mode):
        self._relay.mode = mode
        time.sleep(seconds)
        self._relay.resume()

    def disk_full(self, seconds):
        """Fill the disk that holds the database and the workspaces."""
        filler = self._disk / "filler"
        with self._database() as db, suppress(sqlite3.OperationalError):
            # Otherwise the log has room to spare, and the database would not notice.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        deadline = time.monotonic() + seconds
        with filler.open("wb", buffering=0) as file:
            while time.monotonic() < deadline:
                try:
                    file.write(bytes(1 << 20))
                except OSError:
                    time.sleep(0.01)
        filler.unlink()

    def database_locked(self, seconds):
        with self._database() as db:
            try:
                db.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return False
            time.sleep(seconds * 1.5)
        return None

    @contextmanager
    def _database(self):
        path = self._disk / "data/forgebot.sqlite3"
        with closing(sqlite3.connect(path, isolation_level=None, timeout=20)) as db:
            yield db

    def clock_jump(self, seconds):
        """Step the gateway's clock forward or back by six hours, which is past a run's timeout."""
        [offset] = struct.unpack("d", self._clock.read_bytes())
        with self._clock.open("r+b") as file:
            file.write(
                struct.pack("d", offset + (21_600 if round(seconds * 1000) % 2 else -21_600))
            )
