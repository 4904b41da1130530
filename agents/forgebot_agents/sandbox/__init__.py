"""Isolates runs from each other with bubblewrap. Only a sealed run has its own home and network."""

import errno
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from forgebot_agents import environment
from forgebot_agents.errors import SandboxError
from forgebot_agents.sandbox import mounts, visibility
from forgebot_agents.storage import SEALED_WORKSPACE, WorkspacePaths
from forgebot_agents.wire import Launch

WITHOUT = "or set `sandbox = false` under `[runs]` to let runs see each other's files."
CAP_SYS_ADMIN = 21
ISOLATION = (
    "--die-with-parent",
    "--unshare-pid",
    "--unshare-ipc",
    *("--cap-drop", "ALL"),
)


def trusted_program(name: str, base: Mapping[str, str]) -> str | None:
    """Find a program to run outside the sandbox. One in the shared home is the last resort."""
    home = Path(base["HOME"]).resolve()
    found = (shutil.which(name, path=entry) for entry in environment.search_path(base))
    return min(
        filter(None, found),
        key=lambda path: home in Path(path).parent.resolve().parents,
        default=None,
    )


def may_mount() -> bool:
    """Tell whether this process can mount without a user namespace."""
    capabilities = Path("/proc/self/status").read_bytes().partition(b"CapEff:")[2].split()[0]
    return bool(int(capabilities, 16) >> CAP_SYS_ADMIN & 1)


def unusable(output: str) -> SandboxError:
    """Build the error for a host on which bubblewrap fails with `output`."""
    return SandboxError(
        f"The sandbox does not work on this host: {output}\n"
        "bubblewrap needs unprivileged user namespaces, which a container's defaults, a sysctl or "
        f"AppArmor may forbid. Allow them, {WITHOUT}"
    )


class Sandbox:
    """Wraps a run's commands in bubblewrap, or leaves them as they are with `sandbox = false`.

    `home_rules` mount a throwaway home. For a sealed run they are all of its mounts.
    """

    def __init__(
        self,
        launch: Launch,
        paths: WorkspacePaths,
        base: Mapping[str, str],
        git: str,
        home_rules: Sequence[mounts.MountRule] = (),
        *,
        network: Sequence[str] = (),
    ) -> None:
        """`network` is the command that joins a sealed run's network. Without it there is none."""
        self._paths = paths
        self.workspace = SEALED_WORKSPACE if launch.sealed else paths.workspace
        """The workspace's path for the commands that run here."""
        sources = {rule.path: rule.source for rule in home_rules}
        self._own_home = sources.get(paths.home) if launch.sealed else None
        self._prefix: list[str] = []
        if not launch.sandbox:
            if launch.checkout.trusted_branch is not None and not launch.may_test:
                raise SandboxError(
                    "Code from a fork runs only in the sandbox. Set `sandbox = true` for it."
                )
            return
        if not (bwrap := trusted_program("bwrap", base)):
            raise SandboxError(
                "The sandbox needs `bwrap`, which is not on the agent account's PATH. "
                f"Install the package bubblewrap, {WITHOUT}"
            )
        rules = list(home_rules)
        if not launch.sealed:
            rules = list(visibility.rules(launch, paths, base, (bwrap, git), home_rules))
        for rule in rules:
            if rule.source and rule.access == "private":
                rule.source.mkdir(exist_ok=True)
        self._prefix = [
            *network,
            bwrap,
            *ISOLATION,
            *(["--unshare-net"] if launch.sealed and not network else []),
            # In a user namespace, root could not reach other accounts' folders to mount from them.
            *([] if may_mount() else ["--unshare-user-try"]),
            *mounts.arguments(rules),
            *("--dev", "/dev", "--proc", "/proc", "--chdir", str(self.workspace)),
            *(["--remount-ro", "/"] if mounts.MountRule(mounts.ROOT, "hide") in rules else []),
        ]

    def confine(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        keep_terminal: bool = False,
        read_only: bool = False,
    ) -> list[str]:
        """Return the command line that runs `argv` in the sandbox.

        Without `keep_terminal` the command is cut off from the session's terminal. Raises
        FileNotFoundError if the program is missing.
        """
        self.require(argv[0], env)
        if not self._prefix:
            return list(argv)
        options = [] if keep_terminal else ["--new-session"]
        if read_only:
            options += ["--remount-ro", str(self.workspace)]
        return [*self._prefix, *options, "--", *argv]

    def require(self, program: str, env: Mapping[str, str]) -> None:
        """Raise FileNotFoundError unless the program is on the PATH or in the workspace."""
        place = str(self._paths.workspace / program) if "/" in program else program
        if not (self._is_runs_own(program, env) or shutil.which(place, path=env["PATH"])):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)

    def _is_runs_own(self, program: str, env: Mapping[str, str]) -> bool:
        """Tell whether a sealed run has the program in its workspace or its home.

        It may be a link that leads somewhere only from inside.
        """
        if not self._own_home:
            return False
        own = {self.workspace: self._paths.workspace, self._paths.home: self._own_home}
        folders = [""] if "/" in program else env["PATH"].split(":")
        return any(
            os.path.lexists(outside / path.relative_to(inside))
            for path in (self.workspace / folder / program for folder in folders)
            for inside, outside in own.items()
            if inside in path.parents
        )
