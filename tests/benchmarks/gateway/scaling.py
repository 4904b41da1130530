"""More hosts beside one, and PostgreSQL beside SQLite."""

import time
from contextlib import closing
from functools import partial

from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.rig import ms_since
from tests.soak.processes import cpu_seconds
from tests.support.hosts import Cable, add_host
from tests.support.postgres import Postgres
from tests.support.waiting import until

CAPACITY, BACKLOG, WAIT_SECONDS = 2, 18, 20
STARTS = 21


def hosts(new_rig):
    """One installation, with two of its three hosts drained for the peer."""
    rig = new_rig()
    rig.script(f'case "$PROMPT" in *WAIT*) sleep {WAIT_SECONDS};; esac; echo Done.')
    for number, name in enumerate("abc"):
        add_host(rig, name, rig._stack.enter_context(closing(Cable(number))), capacity=CAPACITY)
    rig.start_gateway()

    def act(path):
        rig.api("POST", f"/v1/{path}").raise_for_status()

    def work_off(size, text="WAIT"):
        act("pause")
        done = rig.count("runs WHERE result = 'done'")
        for _ in range(size):
            rig.deliver(rig.mention(rig.issue(), text))
        rig.rest()
        began = time.monotonic()
        act("resume")
        until(
            lambda: rig.count("runs WHERE result = 'done'") == done + size, timeout=900, pause=0.1
        )
        return size * 60 / (time.monotonic() - began)

    work_off(3 * CAPACITY, "Fill the caches.")
    three = work_off(BACKLOG)
    act("hosts/b/drain")
    act("hosts/c/drain")
    yield Row("A backlog on three hosts | on one", "runs/min", three, work_off(BACKLOG), None, 2.7)


def postgres(new_rig):
    """Each mention opens a thread."""
    rigs = shared, _ = new_rig(), new_rig()
    server = shared._stack.enter_context(Postgres(shared.installed.tools))
    shared.config["server"]["database_url"] = server.create()
    for rig in rigs:
        rig.script('echo ready >"$SHARED/started"')
        rig.started = rig.pipe("started")
        rig.start()

    def start(rig):
        began = rig.deliver(rig.mention(rig.issue()))
        took = ms_since(began, rig.started.wait("ready"))
        rig.rest()
        return took

    def accept(rig):
        took = ms_since(rig.deliver({"action": "ping"}))
        rig.rest()
        return took

    for rig in rigs:
        start(rig)
    before = {rig: cpu_seconds(rig.process.pid) for rig in rigs}
    times = interleaved(STARTS, *(partial(start, rig) for rig in rigs), warm_up=0)
    yield Row("Webhook to start on PostgreSQL | on SQLite", "ms", *times, at_most=1.5)
    spent = [(cpu_seconds(rig.process.pid) - before[rig]) * 1000 / STARTS for rig in rigs]
    yield Row("Gateway's CPU for a run on PostgreSQL | on SQLite", "ms", *spent)
    times = interleaved(STARTS, *(partial(accept, rig) for rig in rigs))
    yield Row("Webhook to 202 on PostgreSQL | on SQLite", "ms", *times)
