"""Measures the gateway, each time beside a peer. Exits with 1 if a target is missed."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.benchmarks.gateway import (
    crowding,
    environment,
    figures,
    footprint,
    history,
    intake,
    latency,
    scaling,
    sealed,
    starting,
)
from tests.benchmarks.gateway.rig import Rig
from tests.support import network
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea
from tests.support.installed import in_place

BENCHMARKS = {
    "intake": intake.measure,
    "eyes": latency.eyes,
    "steer": latency.steer,
    "crowd": crowding.crowd,
    "hanging": crowding.hanging,
    "claude": starting.claude,
    "sealed": sealed.measure,
    "environment": environment.measure,
    "workspace": starting.workspace,
    "history": history.measure,
    "footprint": footprint.measure,
    "hosts": scaling.hosts,
    "postgres": scaling.postgres,
}
DEBIAN_PACKAGES = {
    "intake": {"webhook": "webhook", "wrk": "wrk"},
    "hosts": {"ip": "iproute2"},
    "environment": {"cc": "gcc"},
}


def chosen():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.gateway", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    needed = (each for name in names for each in DEBIAN_PACKAGES.get(name, {}).items())
    if missing := " ".join(package for program, package in needed if not shutil.which(program)):
        parser.error(f"a program is missing. On Debian or Ubuntu: apt-get install {missing}")
    if not (in_place().tools / "gitea").exists():
        parser.error("Gitea and the agents are missing: run `make tools`")
    if not network.isolate() and {"claude", "sealed", "hosts"} & set(names):
        parser.error("`claude`, `sealed` and `hosts` need a network namespace, which is refused")
    return names


def new_rig(stack, site, **repo_options):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fbt-")))
    rig = Rig(in_place(), folder, site, **repo_options)
    stack.callback(rig.stop)
    stack.push(lambda failure, *_: print(rig.log[-3000:], file=sys.stderr) if failure else None)
    return rig


def main():
    names, began, load, missed = chosen(), time.monotonic(), os.getloadavg()[0], False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(figures.line("Work | its peer", "forgebot", "peer", "ratio", "target"))
    with Gitea(in_place().forge, frugal=False) as gitea:
        for name in names:
            with ExitStack() as stack:
                for row in BENCHMARKS[name](partial(new_rig, stack, GiteaSite(gitea))):
                    print(row, flush=True)
                    missed |= row.missed
    took = time.monotonic() - began
    print(f"Medians. {took:.0f} s on {os.cpu_count()} cores, with a load of {load:.1f} before.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
