"""`python -m tests.benchmarks.pushes`: what the checks add to a small push to a long history."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import structlog
import uvloop

from forgebot.features.pushes.plugin import Pushes
from tests.benchmarks.gateway import starting
from tests.benchmarks.gateway.figures import Row, line
from tests.forges.scene import adapter
from tests.pushes.rig import PushRig
from tests.support import installed, network
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea
from tests.support.waiting import until

ROUNDS, WARM_UP, MOST_RATIO = 15, 2, 1.5
SECRETS = {f"SERVICE_{n}_TOKEN": f"a-secret-that-is-looked-for-{n}" for n in range(10)}


def long_history(site, folder):
    """Returns the bot's adapter and the id of a repository with the start benchmark's history."""
    alice, bot = site.create_user("alice"), site.create_bot()
    project = site.create_repo(alice, bot, empty=True)
    git = ["git", "--git-dir", folder / "source"]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    subprocess.run(
        [*git, "fast-import", "--quiet"], input=b"".join(starting._history()), check=True
    )
    subprocess.run([*git, "push", "--quiet", site.clone_url(project, alice), "main"], check=True)
    until(lambda: not site.gitea.api("GET", f"/repos/{project.name}")["empty"], "the push")
    return adapter(site.config(bot)), project.id


async def measure(folder, forge, repo_id):
    """Median milliseconds of `git push`, through one gateway with the plugin and without it."""
    rig = await PushRig(folder, forge, await forge.repo(repo_id), env=SECRETS).start()
    times = {True: [], False: []}
    try:
        await rig.begin()
        for turn in range(WARM_UP + ROUNDS):
            for is_checked in (turn % 2 == 0, turn % 2 == 1):
                # Each has a branch, or an unchecked push would count as someone else's.
                branch, file = f"forgebot/1-{is_checked}", f"src/{turn % 3}/{turn % 3}.txt"
                await rig.agent(
                    f"git checkout -q {branch} || git checkout -qb {branch} origin/main\n"
                    f"echo {turn} {is_checked} >>{file}; save"
                )
                rig.gateway.plugins = [Pushes(rig.gateway)] * is_checked
                began = time.perf_counter()
                await rig.agent("git push -q")
                times[is_checked].append((time.perf_counter() - began) * 1000)
    finally:
        await rig.stop()
    return [median(taken[WARM_UP:]) for taken in times.values()]


def main():
    network.isolate()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with (
        tempfile.TemporaryDirectory(prefix="fbb-") as name,
        Gitea(installed.in_place().forge) as gitea,
    ):
        forge, repo_id = long_history(GiteaSite(gitea), Path(name))
        times = uvloop.run(measure(Path(name), forge, repo_id))
    row = Row(f"A small push onto {starting.COMMITS:,} commits", "ms", *times, at_most=MOST_RATIO)
    print(line("With a warm mirror", "Checked", "Unchecked", "Ratio", "Target"), row, sep="\n")
    return row.missed


if __name__ == "__main__":
    sys.exit(main())
