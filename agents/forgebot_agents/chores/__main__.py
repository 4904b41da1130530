"""Runs one maintenance request: `python -I -m forgebot_agents.chores`.

The request comes on descriptor 3, and the answer is one line of JSON on standard output.
"""

import asyncio
import json
import sys

import msgspec

from forgebot_agents import processes
from forgebot_agents.chores import discard, disk, probe, reach, seal, tidy
from forgebot_agents.wire import LAUNCH_DESCRIPTOR


class Measure(msgspec.Struct, tag="measure"):
    """A request for the free space on the workspaces' disk."""


class Builds(msgspec.Struct, tag="builds"):
    """A request to list a repository's built environments, and perhaps to remove them."""

    cache: str
    drop: bool


Request = (
    Measure
    | Builds
    | discard.Discard
    | probe.Probe
    | reach.Reach
    | seal.Seal
    | tidy.Listing
    | tidy.Tidy
)


async def answer(request: Request) -> object:
    """Carry out a request, and return what to send back as JSON."""
    match request:
        case Measure():
            return disk.measure()
        case Builds():
            from forgebot_agents.environments import upkeep

            return upkeep.look(request.cache, drop=request.drop)
        case discard.Discard():
            return discard.discard(request)
        case tidy.Listing():
            return tidy.listing()
        case probe.Probe():
            return await probe.examine(request)
        case reach.Reach():
            return reach.trouble(request)
        case seal.Seal():
            return await seal.examine(request)
        case tidy.Tidy():
            return await tidy.tidy(request)


def main() -> None:
    processes.hide_memory()
    try:
        with open(LAUNCH_DESCRIPTOR, "rb") as source:
            request = msgspec.json.decode(source.read(), type=Request)
    except (OSError, msgspec.DecodeError) as error:
        sys.exit(f"Chores are started by the gateway. Its request could not be read: {error}")
    # In ASCII, which no terminal alters.
    print(json.dumps(asyncio.run(answer(request))))


if __name__ == "__main__":
    main()
