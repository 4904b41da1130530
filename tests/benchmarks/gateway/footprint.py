"""Memory with many live runs, and processor time with nothing to do."""

import re
import time
from pathlib import Path

from tests.benchmarks.gateway.figures import Row
from tests.soak.processes import cpu_seconds, resident_mb, with_home
from tests.support.waiting import PATIENCE, until

LIVE_RUNS = 50
IDLE_SECONDS = 10
"""The period of the gateway's sweep."""


def measure(new_rig):
    rig = new_rig()
    rig.script('touch "$SHARED/$RANDOM$RANDOM.reached"; exec sleep infinity')
    rig.host["capacity"] = LIVE_RUNS
    rig.start()
    gateway, bridge = rig.process.pid, rig.bridge.process.pid
    rig.api("GET", "/").raise_for_status()
    yield Row("Gateway and bridge, idle", "% of a core", _busy([gateway, bridge]), at_most=1)

    for _ in range(LIVE_RUNS):
        rig.deliver(rig.mention(rig.issue()))
    until(lambda: len(list(rig.shared.glob("*.reached"))) == LIVE_RUNS, "the runs", 3 * PATIENCE)
    rig.rest(live=LIVE_RUNS)
    rig.api("GET", "/").raise_for_status()
    sessions = with_home(rig.bridge.home).items()
    runners = [pid for pid, command in sessions if command[-2:-1] == ["forgebot_agents.runner"]]
    runners = sorted(runners, key=resident_mb)[-LIVE_RUNS:]
    live = f"with {LIVE_RUNS} live runs"
    yield Row(f"Gateway {live}, peak", "MB", peak_mb(gateway), at_most=150)
    yield Row("Largest runner, peak", "MB", max(map(peak_mb, runners)), at_most=50)
    yield Row(f"Bridge {live}, peak", "MB", peak_mb(bridge))
    everything = _busy([gateway, bridge, *runners])
    yield Row(f"All of these, while {LIVE_RUNS} agents are silent", "% of a core", everything)


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _busy(pids):
    before = sum(map(cpu_seconds, pids))
    time.sleep(IDLE_SECONDS)
    return 100 * (sum(map(cpu_seconds, pids)) - before) / IDLE_SECONDS
