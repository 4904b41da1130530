"""`python -I -m forgebot_agents.runner`, on a terminal, with a `Launch` on descriptor 3."""

import asyncio
import sys

import msgspec

from forgebot_agents import processes
from forgebot_agents.runner.session import Session
from forgebot_agents.wire import LAUNCH_DESCRIPTOR, Launch


async def run(launch: Launch) -> int:
    return await Session(launch).run()


def main() -> None:
    processes.hide_memory()
    try:
        with open(LAUNCH_DESCRIPTOR, "rb") as source:
            launch = msgspec.json.decode(source.read(), type=Launch)
    except (OSError, msgspec.DecodeError) as error:
        print(
            f"The runner is started by the gateway, with its orders on descriptor "
            f"{LAUNCH_DESCRIPTOR}. They could not be read: {error}",
            file=sys.stderr,
        )
        sys.exit(2)
    sys.exit(asyncio.run(run(launch)))


if __name__ == "__main__":
    main()
