"""`python -m tests.pull_requests`: exits with 0 only if every promise held."""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.pull_requests.campaign import Campaign, seeded
from tests.support import installed as installs
from tests.support import network
from tests.support.deployment import Deployment
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=150)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--log", type=Path, help="keep each thread's story and the gateway's log")
    parser.add_argument(
        "--past-gateway",
        action="store_true",
        help="let the agent push straight to the forge, to see the campaign fail",
    )
    options = parser.parse_args()
    if not 0 < options.threads <= options.events:
        parser.error("--threads must be from 1 to the number of --events")
    return options


def main():
    options, began = parse(), time.monotonic()
    network.isolate()
    installed = installs.in_place()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fbt-")))
        gitea = stack.enter_context(Gitea(installed.forge))
        bot = Deployment(installed, folder, GiteaSite(gitea))
        stack.callback(bot.stop)
        choices = seeded(options.seed, options.events, options.threads)
        campaign = Campaign(bot, choices, past_gateway=options.past_gateway)
        if options.log:
            stack.callback(lambda: options.log.write_text(f"{campaign.account()}\n{bot.log}"))
        problems = campaign.play()
        problems += ["the gateway logged a traceback"] * ("Traceback" in bot.log)
        print(f"seed {options.seed}, {round(time.monotonic() - began)} seconds")
        print(campaign.figures())
    print("\n".join(problems) or "Every promise held.")
    return 1 if problems else 0


sys.exit(main())
