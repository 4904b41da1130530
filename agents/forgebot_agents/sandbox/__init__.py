"""Isolates runs from each other with bubblewrap. The home and the network are shared."""

import errno
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from forgebot_agents import environment
from forgebot_agents.errors import SandboxError
from forgebot_agents.sandbox import mounts, visibility
from forgebot_agents.storage import WorkspacePaths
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
    """Wraps a run's commands in bubblewrap, or leaves them as they are with `sandbox = false`."""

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
        self._workspace = paths.workspace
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
        rules = list(visibility.rules(launch, paths, base, (bwrap, git), home_rules))
        for rule in rules:
            if rule.source:
                rule.source.mkdir(exist_ok=True)
        self._prefix = [
            *network,
            bwrap,
            *ISOLATION,
            *(["--unshare-net"] if launch.sealed and not network else []),
            # In a user namespace, root could not reach other accounts' folders to mount from them.
            *([] if may_mount() else ["--unshare-user-try"]),
            *mounts.arguments(rules),
            *("--dev", "/dev", "--proc", "/proc", "--chdir", str(paths.workspace)),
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
            options += ["--remount-ro", str(self._workspace)]
        return [*self._prefix, *options, "--", *argv]

    def require(self, program: str, env: Mapping[str, str]) -> None:
        """Raise FileNotFoundError unless the program is on the PATH or in the workspace."""
        place = str(self._workspace / program) if "/" in program else program
        if not shutil.which(place, path=env["PATH"]):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
