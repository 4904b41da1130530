"""Starts and stops the gateway's process."""

import asyncio
import signal
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

import structlog
import uvicorn
from starlette.applications import Starlette

from forgebot import clock, collector
from forgebot.app import activation, plugins, workers
from forgebot.app.upkeep import after_restore, schedule
from forgebot.app.upkeep.data_folder import sole_user_of
from forgebot.config.settings import Settings
from forgebot.gateway import Gateway, postgres_of
from forgebot.http import admin_token
from forgebot.proxy import app as proxy
from forgebot.runs.hosts import capacity, parting
from forgebot.store.database import check_not_busy, retry_while_busy
from forgebot.web import app as web

log = structlog.get_logger()

DRAIN_SECONDS = 20
FIRST_REQUEST_SECONDS = 0.25


class _Listener(uvicorn.Server):
    """A uvicorn server that leaves signals to `serve`, and loses no request as it shuts down."""

    def __init__(self, app: Starlette) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=DRAIN_SECONDS,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # There are two listeners, so `serve` handles signals for both.

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn hangs up on a connection whose request has not arrived yet, and forges do not
        # send a webhook again. So we stop accepting a moment earlier.
        for server in self.servers:
            server.close()
        await asyncio.sleep(FIRST_REQUEST_SECONDS)
        await super().shutdown(sockets)


async def _create_gateway(settings: Settings, dry_run: bool) -> Gateway:
    # The check for migrations would wait for PostgreSQL's lock without saying so.
    if postgres := postgres_of(settings):
        check_not_busy(postgres)
    return Gateway(settings, dry_run=dry_run)


async def serve(settings: Settings, *, dry_run: bool = False) -> None:
    """Run the gateway until SIGTERM or SIGINT. Runs go on, and are picked up at the next start."""
    server = settings.server
    async with AsyncExitStack() as stack:
        stack.enter_context(sole_user_of(server.data_dir))
        sockets = stack.enter_context(activation.listeners([server.listen, server.internal_listen]))
        gateway = await retry_while_busy(lambda: _create_gateway(settings, dry_run))
        stack.push_async_callback(gateway.close)
        with gateway.db.waiting_while_busy():
            if postgres := gateway.db.server:
                from forgebot.store.presence import present

                # Containers share their kernel's boot, but not their name or their bridge.
                here = f"{clock.epoch().boot} {socket.gethostname()}"
                machine = here if settings.sockets() else None
                await stack.enter_async_context(present(postgres, gateway.db, machine))
                await admin_token.share(server, gateway.db)
            await gateway.open()
            gateway.plugins = plugins.assemble(gateway)
            await gateway.db.write(after_restore.settle)
            upkeep = [*await schedule.prepare(gateway), after_restore.job_kind(gateway)]
            workers.start(gateway, upkeep)
            # The config may have changed what they wait for.
            await gateway.db.write(capacity.wake_all_queued)
            await gateway.db.write(lambda tx: capacity.wake_all_queued(tx, "waiting"))
        listeners = [_Listener(web.create(gateway)), _Listener(proxy.create(gateway))]

        def stop() -> None:
            activation.notify("STOPPING=1")
            gateway.closing = True
            gateway.db.rouse_all()
            for listener in listeners:
                listener.should_exit = True

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        collector.resume()
        log.info("listening", on=str(server.listen), internal=str(server.internal_listen))
        activation.notify("READY=1")
        await asyncio.gather(*(a.serve([b]) for a, b in zip(listeners, sockets, strict=True)))
        await parting.take_leave(gateway)
