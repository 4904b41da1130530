"""The campaign on PostgreSQL, with two gateways, and three hosts in network namespaces."""

import ctypes
import itertools
import os
import time
from contextlib import closing, suppress

import httpx
import psycopg

from forgebot.store.postgres import WRITER_LOCK
from tests.soak import faults
from tests.soak.campaign import MNT_DETACH, MS_BIND, Campaign
from tests.support.balancer import Balancer
from tests.support.hosts import Cable, add_host
from tests.support.postgres import Postgres
from tests.support.waiting import until

CAPACITY = 2
LOST_AFTER_SECONDS = 20


class ClusterFaults(faults.Faults):
    kinds = {kind: lock for kind, lock in faults.KINDS.items() if kind != "disk_full"} | {
        "cut_host_briefly": "bridge",
        "lose_host": "bridge",
        "restart_database": "database",
    }

    def __init__(self, cluster, *parts):
        super().__init__(cluster.bot, *parts)
        self._cluster, self.bridges = cluster, cluster.bridges
        self._gateways = itertools.cycle(cluster.gateways)

    def kill_gateway(self, seconds):
        """Kill a gateway, sometimes for long enough that the other misses its heartbeat."""
        self._await_moment(seconds)
        self.restart_gateway(seconds * 8)

    def restart_gateway(self, seconds):
        (gateway := next(self._gateways)).stop_gateway(kill=True)
        time.sleep(seconds)
        with self.locks["database"]:  # It does not start without one.
            gateway.start_gateway()

    def cut_host_briefly(self, seconds):
        """Cut a host off, at times until its link breaks. No run may suffer."""
        cable = self._busy_bridge(seconds).cable
        cable.cut()
        time.sleep(seconds * 3.5)
        cable.plug()

    def lose_host(self, seconds):
        host = self._busy_bridge(seconds)
        host.cable.cut()
        try:
            until(lambda: self._is_lost(host), "the host to be given up", 600, pause=1)
            time.sleep(seconds * 3)
        finally:
            host.cable.plug()
        until(lambda: self._is_lost(host) is False, "the host to be back", 600, pause=1)

    def _is_lost(self, host):
        for gateway in self._cluster.gateways:
            with suppress(httpx.HTTPError):
                return gateway.state()["hosts"][self.bridges.index(host)]["lost"]
        return None

    def restart_database(self, seconds):
        """Restart PostgreSQL, after either a fast shutdown or a crash."""
        self._await_moment(seconds)
        self._cluster.postgres.stop(crash=round(seconds * 1000) % 2)
        time.sleep(seconds)
        self._cluster.postgres.start()

    def database_locked(self, seconds):
        with psycopg.connect(self._bot.config["server"]["database_url"]) as db:
            db.execute(f"SELECT pg_advisory_xact_lock({WRITER_LOCK})")
            time.sleep(seconds * 1.5)


class Cluster(Campaign):
    """Two hosts reach the gateways through their tunnels, and the third over TLS."""

    def _build(self, stack, forge, clock):
        bot = self.bot
        self.postgres = stack.enter_context(Postgres(bot.installed.tools))
        bot.config["server"]["database_url"] = self.postgres.create()
        bot.runs["env"]["CAPACITY"] = str(CAPACITY)
        self.slots = 3 * CAPACITY
        self.gateways = [bot, bot.another_gateway()]
        cables = [stack.enter_context(closing(Cable(number))) for number in range(3)]
        self.balancer = stack.enter_context(closing(Balancer(bot.folder, cables[2].near, bot)))
        alike = {"capacity": CAPACITY, "lost_after_minutes": LOST_AFTER_SECONDS / 60}
        direct = {"env": self.balancer.trust, "gateway_url": self.balancer.url}
        self.bridges = [
            add_host(bot, name, cable, **alike, **more)
            for name, cable, more in zip("abc", cables, ({}, {}, direct), strict=True)
        ]
        libc = ctypes.CDLL(None, use_errno=True)
        for host in self.bridges:  # For the agents' log, which must outlast any cut.
            if libc.mount(bytes(bot.shared), bytes(host.shared), None, MS_BIND, None):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            stack.callback(libc.umount2, bytes(host.shared), MNT_DETACH)
        self.faults = ClusterFaults(self, forge, self.relay, None, clock)
        for gateway in self.gateways:
            gateway.start_gateway()

    def _steer_across_a_kill(self):
        """The runner reaches only the first gateway, and webhooks only the second."""
        first, second = self.gateways
        self._tunnelled_hosts("drain")
        self.relay.aim_at(second.url)
        before = self._hearer(self._mention(self.topics[0], suffix="hold"))
        if self._hearer(self._mention(self.topics[0], suffix="hold")) != before:
            yield "a steer did not reach the runner that was attached to the other gateway"
        self.balancer.aim_at(first, second)
        first.stop_gateway(kill=True)
        if self._hearer(self._mention(self.topics[0])) != before:
            yield "the run did not go on with the surviving gateway"
        first.start_gateway()
        self._tunnelled_hosts("resume")
        self.relay.aim_at(first.url, second.url)

    def _tunnelled_hosts(self, action):
        for name in "ab":
            self.bot.api("POST", f"/v1/hosts/{name}/{action}").raise_for_status()

    def figures(self):
        moves = (text for texts in self.comments.values() for text in texts)
        started = [entry["host"] for entry in self.entries if entry["event"] == "started"]
        return super().figures() | {
            "moves": sum("forgebot:moved:" in text for text in moves),
            "agents by host": [started.count(str(host.home)) for host in self.bridges],
        }
