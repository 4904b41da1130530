"""What a run lends to the code that prepares its environment."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from forgebot_agents import wire
from forgebot_agents.runner.transcript import Transcript
from forgebot_agents.shell import Shell
from forgebot_agents.storage import WorkspacePaths
from forgebot_agents.workspace import Workspace
from forgebot_agents.workspace.git import Git


@dataclass(frozen=True, kw_only=True)
class Workbench:
    """A checked-out workspace, and the ways into its sandbox."""

    launch: wire.Launch
    paths: WorkspacePaths
    workspace: Workspace
    mounted_at: Path
    """The workspace's path for the commands that run in it."""
    home: Path | None
    """The folder that is a sealed run's home."""
    is_home_kept: bool
    """Whether the workspace's next run finds what this one leaves in its home."""
    env: dict[str, str]
    new_shell: Callable[[dict[str, str]], Shell]
    new_git: Callable[[], Git]
    new_socket: Callable[[int], socket.socket]
    """Makes a TCP socket of an address family, in the run's network."""
    transcript: Transcript

    def with_path(self, env: dict[str, str], table: wire.Environment) -> dict[str, str]:
        """Put the table's `path` on the PATH, right behind the folder of `forgebot-agent`."""
        folders = (
            Path(env["HOME"], entry[2:]) if entry.startswith("~/") else self.mounted_at / entry
            for entry in table.path
        )
        tools, _, others = env["PATH"].partition(":")
        return env | {"PATH": ":".join([tools, *map(str, folders), others])}
