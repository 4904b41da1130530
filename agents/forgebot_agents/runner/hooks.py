"""A repository's `setup` and `teardown`. They share a shell, so a server can live in between."""

import shlex
from collections.abc import Callable, Sequence

from forgebot_agents.errors import SetupError
from forgebot_agents.runner.transcript import Relay, Transcript
from forgebot_agents.shell import Shell


class Hooks:
    def __init__(self, shell: Shell, require: Callable[[str], None], transcript: Transcript):
        self.shell = shell
        self._require, self._transcript = require, transcript

    async def run(self, name: str, command: Sequence[str]) -> None:
        if not command:
            return
        self._transcript.say(f"Running {name}: {shlex.join(command)}")
        relay = Relay(self._transcript)
        try:
            self._require(command[0])
            status = await self.shell.run(command, relay.feed)
        except FileNotFoundError:
            raise SetupError(f"The {name} program `{command[0]}` was not found.") from None
        except OSError as error:
            raise SetupError(f"The {name} command could not be started: {error}") from error
        last_lines = relay.close()
        if status:
            summary = f"The {name} command `{shlex.join(command)}` exited with {status}."
            raise SetupError(f"{summary}\n{last_lines}".strip())
