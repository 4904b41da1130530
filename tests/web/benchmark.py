"""How long the lists take with a long history: `python -m tests.web.benchmark`."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import httpx
from sqlmodel import insert

from forgebot.gateway import Gateway
from forgebot.web import app
from tests.web import stage

RUNS_PER_THREAD = 4
SPAN_SECONDS = 30 * 86_400
PATHS = (
    "/",
    "/?q=nothing",
    "/runs",
    "/runs?result=failed",
    "/runs/t7-1",
    "/v1/state",
    "/v1/thread?name=alice/widgets%237",
    "/v1/usage?days=30&by=repo",
    "/metrics",
)


def fill(tx, runs):
    now, tables = time.time(), {}
    for index in range(runs):
        number, turn = divmod(index, RUNS_PER_THREAD)
        at, run_id = now - SPAN_SECONDS * index / runs, f"t{number}-{turn + 1}"
        rows = stage.run(run_id, ("claude", 9000, 700, 0.2), at=at)
        rows += stage.moment(run_id, "answer", "Done.")
        rows += [] if turn else stage.thread(number, run=run_id, updated_at=at)
        for row in rows:
            tables.setdefault(type(row), []).append(row.model_dump())
    for table, rows in tables.items():
        tx.connection().execute(insert(table), rows)


async def measure(runs):
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(stage.settings(Path(folder)))
        await gateway.open()
        await gateway.db.write(lambda tx: fill(tx, runs))
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app.create(gateway)),
            base_url="http://gateway",
            headers={"Authorization": f"Bearer {stage.VIEWER}"},
        ) as http:
            medians = [statistics.median([await timed(http, p) for _ in range(9)]) for p in PATHS]
        await gateway.close()
    return medians


async def timed(http, path):
    began = time.process_time()
    (await http.get(path)).raise_for_status()
    return (time.process_time() - began) * 1000


if __name__ == "__main__":
    print("Processor time, median of 9, with 1,000 and with 100,000 runs over 30 days")
    few, many = (asyncio.run(measure(runs)) for runs in (1000, 100_000))
    for path, small, large in zip(PATHS, few, many, strict=True):
        print(f"{path:36} {small:6.1f} ms {large:6.1f} ms {large / small:5.1f}x")
