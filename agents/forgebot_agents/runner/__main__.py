"""Starts the runner: `python -I -m forgebot_agents.runner`.

It needs a terminal, and a `Launch` on descriptor 3.
"""

import gc
import sys


def main() -> None:
    # Modules are never garbage. Searching them, now and at the exit, is a fifth of their cost.
    gc.disable()
    import asyncio

    import msgspec

    from forgebot_agents import processes
    from forgebot_agents.runner.session import Session
    from forgebot_agents.wire import LAUNCH_DESCRIPTOR, Launch

    gc.freeze()
    gc.enable()

    async def run(launch: Launch) -> int:
        return await Session(launch).run()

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
