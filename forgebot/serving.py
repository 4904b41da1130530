"""The life of the gateway's process."""

import asyncio
import fcntl
import signal
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import structlog
import uvicorn
from starlette.applications import Starlette

from forgebot import workers
from forgebot.config.settings import Settings
from forgebot.config.values import Address
from forgebot.errors import ForgebotError
from forgebot.gateway import Gateway
from forgebot.proxy import app as proxy
from forgebot.runs import capacity
from forgebot.web import app as web

log = structlog.get_logger()

DRAIN_SECONDS = 20


class _Listener(uvicorn.Server):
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


async def serve(settings: Settings, *, dry_run: bool = False) -> None:
    """Until SIGTERM or SIGINT. Runs go on, and are picked up at the next start."""
    server = settings.server
    async with AsyncExitStack() as stack:
        stack.enter_context(sole_user_of(server.data_dir))
        sockets = [stack.enter_context(_bind(a)) for a in (server.listen, server.internal_listen)]
        gateway = Gateway(settings, dry_run=dry_run)
        stack.push_async_callback(gateway.close)
        await gateway.open()
        workers.start(gateway)
        # The config may have changed what they wait for.
        await gateway.db.write(capacity.wake_all_queued)
        await gateway.db.write(lambda tx: capacity.wake_all_queued(tx, "waiting"))
        listeners = [_Listener(web.create(gateway)), _Listener(proxy.create(gateway))]

        def stop() -> None:
            gateway.closing = True
            gateway.db.rouse_all()
            for listener in listeners:
                listener.should_exit = True

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        log.info("listening", on=str(server.listen), internal=str(server.internal_listen))
        await asyncio.gather(*(a.serve([b]) for a, b in zip(listeners, sockets, strict=True)))


@contextmanager
def sole_user_of(data_dir: Path) -> Iterator[None]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_dir / "lock").open("a")
    except OSError as error:
        raise ForgebotError(f"cannot use the data_dir {data_dir}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ForgebotError(f"another gateway is using {data_dir}") from None
        yield


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise ForgebotError(f"cannot listen on {address}: {error.strerror}") from None
