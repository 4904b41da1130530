"""`python -m tests.soak`: exits with 0 only if every promise held."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.soak.campaign import Campaign
from tests.soak.cluster import Cluster
from tests.support import installed as installs
from tests.support import network
from tests.support.deployment import Deployment
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea

NO_NAMESPACES = 77


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mentions", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=50)
    parser.add_argument("--repos", type=int, default=4, help="at least 2")
    parser.add_argument("--faults", type=int, default=114)
    parser.add_argument("--only", nargs="+", metavar="KIND", help="the kinds of fault to use")
    parser.add_argument("--rate", type=float, default=3, help="mentions a second, at most")
    parser.add_argument("--patience", type=float, default=1200, help="seconds for the backlog")
    parser.add_argument(
        "--starved",
        type=float,
        default=120,
        help="seconds for which a hanging repository may keep all others from being served",
    )
    parser.add_argument(
        "--cluster",
        action="store_true",
        help="two gateways on PostgreSQL, and three hosts in network namespaces; needs `ip`",
    )
    parser.add_argument("--log", type=Path, help="keep the gateway's log here")
    parser.add_argument(
        "--forget-keys",
        action="store_true",
        help="break de-duplication, by wiping the messages' keys, to see the campaign fail",
    )
    parser.add_argument(
        "--hang-all",
        action="store_true",
        help="let a hang spread to every repository's git, to see the campaign fail",
    )
    return parser.parse_args()


def main():
    options, began = parse(), time.monotonic()
    if not network.isolate(mounts=True):
        print("The campaign needs network and mount namespaces, which this machine refuses.")
        return NO_NAMESPACES
    installed = installs.in_place()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fbt-")))
        gitea = stack.enter_context(Gitea(installed.forge))
        bot = Deployment(installed, folder, GiteaSite(gitea))
        stack.callback(bot.stop)
        if options.log:
            stack.callback(shutil.copy, folder / "gateway.log", options.log)
        campaign = (Cluster if options.cluster else Campaign)(stack, bot, options)
        problems = campaign.play()
    figures = {"seed": options.seed, "seconds": round(time.monotonic() - began)}
    print(json.dumps(figures | campaign.figures(), indent=2))
    print("\n".join(problems) or "Every promise held.")
    return 1 if problems else 0


sys.exit(main())
