"""Builds an environment: `python -I -m forgebot_agents.environments`.

It needs a `BuildOrder` on descriptor 3, and exits with 0 if a good build exists afterwards.
"""

import asyncio
import signal
import sys

import msgspec

from forgebot_agents import processes
from forgebot_agents.environments.builder import Builder
from forgebot_agents.errors import PreparationError
from forgebot_agents.wire import LAUNCH_DESCRIPTOR, BuildOrder


async def build(order: BuildOrder) -> bool:
    processes.adopt_orphans()
    work = asyncio.create_task(Builder(order).run())
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    return await work


def main() -> None:
    processes.hide_memory()
    try:
        with open(LAUNCH_DESCRIPTOR, "rb") as source:
            order = msgspec.json.decode(source.read(), type=BuildOrder)
        sys.exit(0 if asyncio.run(build(order)) else 1)
    except (PreparationError, OSError, msgspec.DecodeError) as error:
        sys.exit(str(error))
    except asyncio.CancelledError:
        sys.exit("The build was ended.")


if __name__ == "__main__":
    main()
