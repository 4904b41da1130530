"""How `init` has the supervisor restart the gateway.

`init` may run in another container, so it asks through a file in the config's volume.
"""

import secrets
import time
from contextlib import suppress
from pathlib import Path

from forgebot.errors import ForgebotError

REQUEST = Path("/etc/forgebot/.restart")
"""Holds a new random word for each request."""
OUTCOME = Path("/run/forgebot-supervisor")
"""Holds the last request that was taken up, and how it went. Only the service has it."""
READY, FAILED = "ready", "failed"
PATIENCE_SECONDS = 600
"""A migration first copies the database."""
LOOK_SECONDS = 0.1


def is_supervised() -> bool:
    """Tell whether this is the service's container, and not one of `docker compose run`."""
    return OUTCOME.exists()


def requested() -> str:
    with suppress(FileNotFoundError):
        return REQUEST.read_text()
    return ""


def report(request: str, outcome: str) -> None:
    OUTCOME.write_text(f"{request} {outcome}")


def request() -> None:
    """Ask for a restart, and wait for it if the supervisor is in this container."""
    word, draft = secrets.token_hex(8), REQUEST.with_suffix(".draft")
    draft.write_text(word)
    draft.replace(REQUEST)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_supervised() and (outcome := OUTCOME.read_text()) != f"{word} {READY}":
        if outcome == f"{word} {FAILED}" or time.monotonic() > deadline:
            raise ForgebotError("the gateway did not start. `docker compose logs` says why.")
        time.sleep(LOOK_SECONDS)
