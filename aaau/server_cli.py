"""`aaau-server`: sets up and runs the bridge."""

import argparse
import logging
import sys

from aaau.errors import BridgeError
from aaau.server.init import init
from aaau.server.run import run
from aaau.server.settings import load


def main() -> None:
    options = vars(_parser().parse_args())
    command, home, shell = (options.pop(key, None) for key in ("command", "home", "shell"))
    logging.basicConfig(format="aaau-server: %(message)s")
    logging.getLogger("aaau").setLevel(logging.INFO)
    try:
        settings = load(options.pop("config"), **options)
        if command == "run":
            run(settings)
        else:
            for line in init(settings, home, shell or "/bin/bash"):
                print(line)
    except BridgeError as error:
        sys.exit(f"aaau-server: {error}")
    except OSError as error:
        advice = "check that place, or name another with -s or -l"
        sys.exit(
            f"aaau-server: cannot use {error.filename or 'a file'}: {error.strerror}; {advice}"
        )


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("-u", "--user", help="the agent account (as root: agent; else your own)")
    shared.add_argument("-g", "--group", help="the group of people who may connect (aaau)")
    shared.add_argument("-s", "--socket", help="$AAAU_SOCKET, or as root /run/aaau/server.sock")
    shared.add_argument("-l", "--log-dir", help="for the audit log and recordings (/var/log/aaau)")
    shared.add_argument("-c", "--config", metavar="FILE", help="a TOML file of settings")

    parser = argparse.ArgumentParser(
        prog="aaau-server", description="Shared terminals under an agent's own account."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    setup = commands.add_parser("init", parents=[shared], help="create the account and groups")
    setup.add_argument("--home", metavar="DIR", help="a new account's home (/home/USER)")
    setup.add_argument("--shell", metavar="PATH", help="a new account's shell (/bin/bash)")
    serve = commands.add_parser("run", parents=[shared], help="serve in the foreground")
    serve.add_argument("-p", "--program", help="what a plain `aaau` starts (the agent's shell)")
    serve.add_argument("--listen", metavar="HOST:PORT", help="also admit remote people, by key")
    return parser


if __name__ == "__main__":
    main()
