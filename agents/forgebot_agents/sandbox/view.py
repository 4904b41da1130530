"""What a run may see of this machine."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import forgebot_agents
from forgebot_agents import environment
from forgebot_agents.places import Places
from forgebot_agents.sandbox.mounts import Wish
from forgebot_agents.wire import Launch

TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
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


def wishes(
    launch: Launch, places: Places, base: Mapping[str, str], trusted: Sequence[str]
) -> Iterator[Wish]:
    """`trusted` are the programs that the runner starts outside the sandbox."""
    home = places.home
    temporary = [folder.resolve() for folder in TEMPORARY if folder.is_dir()]
    hidden = _existing(*launch.hidden, "/run/aaau", f"/run/user/{os.getuid()}")
    too_wide = {Path("/"), *temporary, home, *home.parents, home / ".local"}

    search = [Path(entry) for entry in environment.search_path(base)]
    for folder in (*search, home / ".ssh"):
        if home in folder.resolve().parents:
            # Left missing, it could be created from inside.
            with suppress(OSError):
                folder.mkdir(0o700, parents=True)

    def is_covered(path: Path) -> bool:
        return any(folder in path.parents for folder in (*temporary, *hidden))

    python = _existing(sys.prefix, sys.base_prefix, *sys.path, *forgebot_agents.__path__)
    guarded = [*python, *_existing(*search, *(home / name for name in START_UP))]
    for program in (sys.executable, *trusted):
        guarded += _installation(Path(program))
    yield from (Wish(path, "read") for path in guarded if path not in too_wide)

    # The home is visible anyway, and agents keep their state beside their programs.
    needed = [Path(word) for word in _configured(launch, base) if word.startswith("/")]
    for folder in filter(is_covered, _existing(*search)):
        with suppress(OSError):
            needed += [folder, *(entry for entry in folder.iterdir() if entry.is_symlink())]
    for path in (part for item in needed for part in _installation(item)):
        if is_covered(path) and path not in too_wide and home not in path.parents:
            yield Wish(path, "read")

    yield from (Wish(folder, "private", places.private(folder)) for folder in temporary)
    yield Wish(home, "write")
    yield from (Wish(path, "hide" if path.is_dir() else "hide_file") for path in hidden)
    yield Wish(places.root, "hide")
    yield Wish(places.cache, "read")
    yield Wish(places.workspace, "write")
    yield Wish(places.scratch, "write")


def _configured(launch: Launch, base: Mapping[str, str]) -> Iterator[str]:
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
    """A program with what it needs: the prefix that it is in, and where its link leads."""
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
