"""Serves `GET /metrics`. Each value is read from the database, so a restart resets none."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlmodel import Session, col, func, select
from starlette.responses import Response

from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, health, usage
from forgebot.store.tables import PostRow, ThreadRow
from forgebot.web.extension import PageExtension

_OF_HOSTS = {
    "capacity": ("host_slots", "Runs that the host takes at once"),
    "used": ("host_slots_used", "Slots that are taken"),
    "queued": ("host_queue", "Threads that lack only a slot"),
    "up": ("host_up", "1 if the bridge can be reached"),
}
_OF_FORGES = {
    "up": ("forge_up", "0 if the last look at the forge failed"),
    "unread_deliveries": ("forge_unread_deliveries", "Webhooks that are stored but not read"),
    "delivered_at": ("forge_last_delivery_timestamp_seconds", "When the last webhook came"),
    "polled_at": ("forge_last_poll_timestamp_seconds", "When the last poll began"),
}
_OF_SPENDING = {
    "input_tokens": ("today_input_tokens", "Reported since midnight UTC"),
    "output_tokens": ("today_output_tokens", "Reported since midnight UTC"),
    "cost_usd": ("today_cost_usd", "Reported or estimated since midnight UTC"),
    "estimated_usd": ("today_estimated_usd", "The part of that cost which is an estimate"),
    "attempts_without_cost": ("today_attempts_without_cost", "Attempts whose cost is unknown"),
}


@dataclass
class _Snapshot(Collector):
    """Hands metrics that are already measured, and those of the process, to Prometheus's client."""

    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return [*self.families, *PROCESS_COLLECTOR.collect()]


async def scrape(request: OperatorRequest) -> Response:
    families = await request.gateway.db.read(lambda db: list(_measure(db, request.gateway)))
    return Response(generate_latest(_Snapshot(families)), media_type=CONTENT_TYPE_LATEST)


def _measure(db: Session, gateway: Gateway) -> Iterator[Metric]:
    now, state = time.time(), health.overall(db, gateway)
    counts = [([name], count) for name, count in state["counts"].items()]
    yield _gauge("threads", "Threads in each state", ["state"], counts)
    rests = [
        ([agent["host"], agent["name"]], max((agent["cooldown_until"] or now) - now, 0))
        for agent in state["agents"]
    ]
    yield _gauge("agent_cooldown_seconds", "Until it is tried again", ["host", "agent"], rests)
    yield from _each("host", [h | {"up": not h["trouble"]} for h in state["hosts"]], _OF_HOSTS)
    yield from _each("forge", [f | {"up": not f["error"]} for f in state["forges"]], _OF_FORGES)
    yield from _each("agent", usage.summary(db, now, 1, "agent")["rows"], _OF_SPENDING)
    [today] = usage.summary(db, now, 1)["rows"]
    queued = db.exec(select(func.min(ThreadRow.updated_at)).where(ThreadRow.status == "queued"))
    owed = db.exec(select(func.count()).where(col(PostRow.due_at) >= 0))
    for name, meaning, value in (
        ("paused", "1 while the operator has paused the gateway", state["paused"]),
        ("problems", "Problems that the status page lists", len(state["problems"])),
        ("posts_owed", "Comments and reactions that are not sent yet", owed.one()),
        ("longest_queued_seconds", "The longest wait of a thread", now - (queued.one() or now)),
        ("today_runs", "Runs opened since midnight UTC", today["runs"]),
        ("today_failed_runs", "Those of today's runs that failed", today["failed"]),
        *(gauge for each in gateway.plugins_of(PageExtension) for gauge in each.gauges(db)),
    ):
        yield _gauge(name, meaning, [], [([], value)])
    for extension in gateway.plugins_of(PageExtension):
        yield from (_gauge(*gauge) for gauge in extension.labelled_gauges(db))


def _each(label: str, rows: list[Report], kinds: Mapping[str, tuple[str, str]]) -> Iterator[Metric]:
    """Make one gauge for each field in `kinds`, with a sample for each row."""
    for field, (name, meaning) in kinds.items():
        yield _gauge(name, meaning, [label], [([row["name"]], row[field]) for row in rows])


def _gauge(
    name: str, meaning: str, labels: list[str], samples: Iterable[tuple[list[str], float | None]]
) -> Metric:
    family = GaugeMetricFamily(f"forgebot_{name}", meaning, labels=labels)
    for values, number in samples:
        if number is not None:
            family.add_metric(values, number)
    return family
