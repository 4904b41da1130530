"""What the image starts: the services, or the command that `docker compose run` was given."""

import os
import shutil
import sys

import typer

from forgebot.cli import app
from forgebot.errors import ForgebotError
from forgebot.ops.container import supervisor
from forgebot.ops.install.units import Layout

NEED_A_BRIDGE = ("login", "doctor")


def command_for(arguments: list[str]) -> list[str]:
    """Put `forgebot` before the arguments, unless they name another program, such as `nano`."""
    ours = getattr(typer.main.get_command(app), "commands", {})
    is_program = arguments[0] not in ours and shutil.which(arguments[0])
    return arguments if is_program else ["forgebot", *arguments]


def main(arguments: list[str]) -> int:
    if os.geteuid() != 0:
        raise ForgebotError(
            "the container must start as root, which gives the gateway and the agents an account "
            "each. Take `user` out of the Compose file."
        )
    supervisor.prepare()
    command = command_for(arguments or ["serve"])
    if command == ["forgebot", "serve"]:
        supervisor.supervise(Layout().config)
        return 0
    if command[0] == "forgebot" and command[1:] and command[1] in NEED_A_BRIDGE:
        return supervisor.run_with_bridge(command)
    return os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except ForgebotError as error:
        sys.exit(f"forgebot: {error}")
