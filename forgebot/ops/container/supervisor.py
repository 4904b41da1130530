"""Keeps the bridge and the gateway running, and stops them in order."""

import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from forgebot.errors import ForgebotError
from forgebot.ops.container import restarts, services
from forgebot.ops.container.services import say
from forgebot.ops.install import steps, units

AUTHORITIES = Path("/usr/local/share/ca-certificates")
OPEN_FILES = 65536
LOOK_SECONDS = 0.2
_ENDINGS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def prepare() -> None:
    """Give new volumes their owners, and trust the certificate authorities that are mounted."""
    steps.run(
        "systemd-tmpfiles", "--create", str(units.shipped() / "tmpfiles.d/forgebot.conf")
    ).take()
    if any(AUTHORITIES.rglob("*.crt")):
        steps.run("update-ca-certificates").take()


def supervise(config: Path) -> None:
    """Run both services until a signal comes. The gateway waits until there is a config."""
    endings: list[int] = []
    for number in _ENDINGS:
        signal.signal(number, lambda number, _: endings.append(number))
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, most), most))
    if not config.exists():
        say("there is no config yet. Waiting for `docker compose run --rm forgebot init`.")
    request, reported = restarts.requested(), None
    # The bridge stops first, so that the gateway can tell the threads whose runs that ends.
    with closing(services.gateway()) as gateway, closing(services.bridge()) as bridge:
        while not endings:
            bridge.tend()
            if request != (request := restarts.requested()):
                gateway.stop()
            if config.exists():
                gateway.tend()
            outcome = restarts.READY if gateway.is_ready else restarts.FAILED * gateway.has_failed
            if reported != (reported := (request, outcome)):
                restarts.report(request, outcome)
            time.sleep(LOOK_SECONDS)
        say("stopping.")


@contextmanager
def own_bridge() -> Iterator[None]:
    """Run a bridge for one command. The service's may hold the folder of recordings."""
    with (
        tempfile.TemporaryDirectory(prefix="aaau-", dir="/run") as logs,
        closing(services.bridge("--log-dir", logs)) as bridge,
    ):
        while not bridge.is_ready:
            bridge.tend(quietly=True)
            if bridge.has_failed:
                raise ForgebotError(
                    "the bridge does not start. After `docker compose up -d`, "
                    "`docker compose logs` says why."
                )
            time.sleep(LOOK_SECONDS)
        yield


def run_with_bridge(command: list[str]) -> int:
    """Run a command that needs a bridge in a container that has none, and return its status."""
    with own_bridge(), subprocess.Popen(command) as child:
        # The terminal sends Ctrl-C to the command too.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status = child.wait()
    return status if status >= 0 else 128 - status
