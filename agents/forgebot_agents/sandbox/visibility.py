"""Decides which paths a run may read, write or not see at all."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_IXOTH

import forgebot_agents
from forgebot_agents import environment
from forgebot_agents.sandbox.mounts import ROOT, MountRule
from forgebot_agents.storage import SEALED_WORKSPACE, WorkspacePaths
from forgebot_agents.wire import Launch

TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
# Root's files belong to nobody in a user namespace, and ssh exits on including such a file.
SSH_INCLUDES = "/etc/ssh/ssh_config.d"
# What a login or a service manager would run, outside any sandbox.
START_UP = (
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".pam_environment",
    ".ssh",
    ".config/fish",
    ".config/systemd",
    ".config/environment.d",
    ".local/share/systemd",
)


def rules(
    launch: Launch,
    paths: WorkspacePaths,
    base: Mapping[str, str],
    trusted: Sequence[str],
    home_rules: Sequence[MountRule] = (),
) -> Iterator[MountRule]:
    """Yield the mount rules of a run.

    `trusted` are the programs that the runner starts outside the sandbox. `home_rules` mount a
    throwaway home in place of the shared one.
    """
    home = paths.home
    search = environment.search_path(base)
    guarded = list(_guarded(home, search, trusted))
    configured = [Path(word) for word in _configured(launch, base) if word.startswith("/")]
    temporary = _existing(*TEMPORARY)
    unseen = hidden(launch) + _closed_to_root([home, *guarded, *_existing(*configured)])
    too_wide = {*temporary, home, *home.parents, home / ".local"}

    def is_covered(path: Path) -> bool:
        nearest = next((p for p in path.parents if p in (home, *temporary, *unseen)), home)
        return nearest != home

    for folder in filter(is_covered, _existing(*search)):
        with suppress(OSError):
            configured += [folder, *(entry for entry in folder.iterdir() if entry.is_symlink())]
    needed = filter(is_covered, (part for path in configured for part in _installation(path)))

    if paths.homes.exists():
        yield from _with_sealed_path(paths)
    yield from (MountRule(path, "read") for path in (*guarded, *needed) if path not in too_wide)
    yield from temporary_rules(paths)
    yield from home_rules or [MountRule(home, "write")]
    yield from map(hiding, unseen)
    yield MountRule(paths.root, "hide")
    yield MountRule(paths.cache, "read")
    yield MountRule(paths.workspace, "write")
    yield MountRule(paths.scratch, "write")


def hidden(launch: Launch) -> list[Path]:
    """Return the paths that no sandbox shows."""
    paths = _existing(*launch.hidden, "/run/aaau", f"/run/user/{os.getuid()}")
    return paths + (_existing(SSH_INCLUDES) if os.getuid() else [])


def hiding(path: Path) -> MountRule:
    return MountRule(path, "hide" if path.is_dir() else "hide_file")


def temporary_rules(paths: WorkspacePaths) -> list[MountRule]:
    """Return the rules that give a run its own temporary folders."""
    return [MountRule(each, "private", paths.private(each)) for each in _existing(*TEMPORARY)]


def _with_sealed_path(paths: WorkspacePaths) -> Iterator[MountRule]:
    """Add the path at which sealed runs had the workspace, since a virtual environment holds it.

    Nothing can be added to the machine's own root, so that is put together anew.
    """
    yield MountRule(ROOT, "hide")
    for entry in ROOT.iterdir():
        if entry.is_symlink():
            yield MountRule(entry, "link", entry.readlink())
        elif entry.name not in ("proc", "dev", SEALED_WORKSPACE.parts[1]):
            yield MountRule(entry, "read")
    yield MountRule(SEALED_WORKSPACE, "link", paths.workspace)


def _guarded(home: Path, search: Sequence[str], trusted: Sequence[str]) -> Iterator[Path]:
    """Yield the paths that the next runner or a login would execute, which must stay read-only."""
    for folder in (*map(Path, search), home / ".ssh"):
        if home in folder.resolve().parents:
            # Left missing, it could be created from inside.
            with suppress(OSError):
                folder.mkdir(0o700, parents=True)
    yield from _existing(*search, *(home / name for name in START_UP))
    yield from _existing(sys.prefix, sys.base_prefix, *sys.path, *forgebot_agents.__path__)
    for program in (sys.executable, *trusted):
        yield from _installation(Path(program))


def _closed_to_root(paths: Sequence[Path]) -> list[Path]:
    """Return other accounts' private folders above these paths, when the runner is root.

    Root has no privileges in the sandbox, so such a folder is hidden and the paths in it are
    mounted again.
    """
    folders = {folder for path in paths for folder in path.parents} if os.getuid() == 0 else ()
    statuses = ((folder, folder.stat()) for folder in folders)
    return [path for path, status in statuses if status.st_uid and not status.st_mode & S_IXOTH]


def _configured(launch: Launch, base: Mapping[str, str]) -> Iterator[str]:
    """Yield every word of the configured commands and variables that may be a path."""
    commands = [launch.setup, launch.teardown]
    for profile in launch.agents.values():
        commands += [profile.command, profile.interactive]
    for word in (word for command in commands for word in command):
        yield word.partition("=")[2] if word.startswith("-") else word
    for env in (base, launch.env, *(profile.env for profile in launch.agents.values())):
        yield from (env.get(name, "") for name in environment.CERTIFICATES)
        yield from env.get("PATH", "").split(":")


def _existing(*paths: str | Path) -> list[Path]:
    return [Path(path).resolve() for path in paths if path and os.path.exists(path)]


def _installation(path: Path) -> Iterator[Path]:
    """Yield a program's path with what it needs: its prefix, and where its link leads."""
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return
    named, real = path.parent.resolve() / path.name, path.resolve()
    yield real
    if named != real:
        yield named.parent
        if not os.path.isabs(os.readlink(named) if named.is_symlink() else "/"):
            yield Path(os.path.commonpath([named, real]))
    for folder in (named.parent, real.parent, real):
        if folder.name == "bin" and os.path.isdir(folder.with_name("lib")):
            yield folder.parent
