"""The engine of gateways that share PostgreSQL. Only the `postgres` extra can import this.

A wake becomes a Procrastinate job that is locked on its key. Timers stay in each gateway, since a
job for later would hold up every earlier wake of its key.

The jobs are fetched here, not by Procrastinate's worker. That one waits for its next poll when a
lock comes free, and leaves a key locked for good if it cannot record a job's end.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

import psycopg
import structlog
from procrastinate import PsycopgConnector, exceptions, jobs
from procrastinate.manager import JobManager
from psycopg_pool import AsyncConnectionPool

from forgebot.engine import Engine
from forgebot.engine.turns import borrow
from forgebot.errors import StoreUnavailable
from forgebot.retry import backoff
from forgebot.store.postgres import JOBS_SCHEMA, Server

log = structlog.get_logger()

HEARTBEAT_SECONDS = 2
STALLED_SECONDS = 15
"""A gateway that loses the database stops its jobs well before others take them over."""
ANSWER_SECONDS = 5
JOBS_AT_ONCE = 256
"""A job that has run for a second no longer counts, so those that hang leave room for others."""


class SharedEngine(Engine):
    """An engine whose jobs, unless they are local, go through a queue that all gateways share."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self._owed: asyncio.Queue[str] = asyncio.Queue()
        self._owed_keys: set[str] = set()
        self._may_find_work = asyncio.Event()
        self._worker: int | None = None
        self._serving: asyncio.Task[None] | None = None
        self._failed_shifts = 0

    async def close(self) -> None:
        self._closed = True
        if self._serving:
            # A cancellation is lost if it meets a connection just as the pool hands that over.
            while self._serving.cancel():
                await asyncio.wait([self._serving], timeout=ANSWER_SECONDS)
            await asyncio.gather(self._serving, return_exceptions=True)
        await super().close()

    def _begin(self, key: str) -> None:
        self._serving = self._serving or asyncio.create_task(self._serve(), context=Context())
        if self.kinds[key.partition(":")[0]].local:
            super()._begin(key)
        elif key not in self._owed_keys:
            self._owed_keys.add(key)
            self._owed.put_nowait(key)

    async def _serve(self) -> None:
        while not self._closed:
            try:
                await self._shift()
            except* (psycopg.Error, exceptions.ProcrastinateException, TimeoutError) as errors:
                if not self._failed_shifts:
                    [first, *_] = errors.exceptions
                    error = StoreUnavailable.at(self._server.name, first.__cause__ or first)
                    log.warning("database lost", error=str(error))
                self._failed_shifts += 1
            await asyncio.sleep(0 if self._closed else backoff(self._failed_shifts, 0.1, 1))

    async def _shift(self) -> None:
        """Work on the queue until anything goes wrong, which cancels all jobs under way."""
        async with AsyncConnectionPool(
            kwargs={**self._server.parameters, "autocommit": True},
            configure=_configure,
            min_size=1,
            max_size=4,
            timeout=ANSWER_SECONDS,
            open=False,
        ) as pool:
            await (connector := PsycopgConnector()).open_async(pool)
            queue = JobManager(connector)
            await self._sign_off(queue)
            self._worker = worker = await queue.register_worker()
            if self._failed_shifts:
                log.info("database is back")
                self._failed_shifts = 0
                self.wake_all()
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._defer(queue))
                    tasks.create_task(self._beat(queue, worker))
                    await self._fetch(queue, worker, tasks)
            finally:
                if self._closed:
                    async with asyncio.timeout(1):
                        await self._sign_off(queue)

    async def _sign_off(self, queue: JobManager) -> None:
        """Unregister the last worker, so that its unfinished jobs count as stalled at once."""
        if self._worker is not None:
            await queue.unregister_worker(self._worker)

    async def _defer(self, queue: JobManager) -> None:
        """Put woken keys into the shared queue."""
        while True:
            self._owed_keys.remove(key := await self._owed.get())
            job = jobs.Job(queue="forgebot", task_name="wake", lock=key, queueing_lock=key)
            with suppress(exceptions.AlreadyEnqueued):
                await queue.defer_job_async(job)
            self._may_find_work.set()

    async def _beat(self, queue: JobManager, worker: int) -> None:
        """Send heartbeats, and wake again the jobs of gateways that have stopped sending theirs."""
        while True:
            async with asyncio.timeout(ANSWER_SECONDS):
                await queue.update_heartbeat(worker)
                # A pruned worker's next fetch fails, so a gateway that was frozen starts afresh.
                await queue.prune_stalled_workers(STALLED_SECONDS)
                stalled = await queue.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS)
            for job in stalled:
                with suppress(exceptions.ConnectorException):  # Another gateway was quicker.
                    await queue.finish_job(job, jobs.Status.FAILED, delete_job=True)
                self._wake_if_known(job.lock or "")
            self._may_find_work.set()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _fetch(self, queue: JobManager, worker: int, tasks: asyncio.TaskGroup) -> None:
        room = asyncio.Semaphore(JOBS_AT_ONCE)
        while True:
            await self._may_find_work.wait()
            give_back = await borrow(room)
            self._may_find_work.clear()
            if job := await queue.fetch_job(None, worker):
                tasks.create_task(self._do(queue, job, give_back))
                self._may_find_work.set()
            else:
                give_back()

    async def _do(self, queue: JobManager, job: jobs.Job, give_back: Callable[[], None]) -> None:
        key = job.lock or ""
        next_time = await self._call(key)
        await queue.finish_job(job, jobs.Status.SUCCEEDED, delete_job=True)
        give_back()
        self._may_find_work.set()
        if next_time is not None:
            self._wake_if_known(key, next_time)

    def _wake_if_known(self, key: str, at: float = 0) -> None:
        """Wake a key from the shared queue, unless only a newer gateway knows its kind."""
        if key.partition(":")[0] in self.kinds:
            self.wake(key, at)


async def _configure(connection: psycopg.AsyncConnection[Any]) -> None:
    # A job that a crash of the server loses is found again by the sweep.
    await connection.execute(f"SET search_path = {JOBS_SCHEMA}; SET synchronous_commit = off")
