"""Finds what a sealed run may read of the machine: programs, and what they need in order to run."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from copy import copy
from fnmatch import fnmatch
from pathlib import Path

from forgebot_agents.profiles import StateFolder
from forgebot_agents.sandbox.mounts import MountRule, is_below

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys"),
    *("/nix/store", "/gnu/store", "/snap"),
    *("/var/lib/dpkg", "/var/lib/rpm", "/var/lib/ca-certificates", "/var/lib/texmf"),
    "/var/cache/fontconfig",
)
_IN_SYSTEM = tuple(f"{folder}/" for folder in SYSTEM)
SHARED = {*map(Path, ("/tmp", "/var/tmp", "/var", "/run", "/srv", "/opt", "/mnt", "/root"))}
"""Folders that are nobody's installation, whatever they hold."""
MOST_LINKS = 40


class Programs:
    """Collects read-only mounts, and the links that lead to them, in `rules`.

    Nothing is taken from the `closed` paths, nor a login or a conversation from an agent's folder.
    """

    def __init__(
        self, home: Path, closed: Collection[Path], agent_folders: Mapping[Path, StateFolder]
    ) -> None:
        self._closed, self._agent_folders = set(closed), agent_folders
        private = (home, *agent_folders)
        self._too_wide = SHARED.union(private, *(path.parents for path in private))
        self._seen: set[Path] = set()
        self.rules: dict[Path, MountRule] = {}
        self.search_folders: set[Path] = set()
        """The folders of the PATH that are not the system's."""
        for folder in SYSTEM:
            if (real := self.resolve(Path(folder))) and real.exists():
                self.rules[real] = MountRule(real, "read")
        self._add_links_in(Path("/etc/alternatives"))

    def branch(self) -> "Programs":
        """Return a copy to which more can be added."""
        other = copy(self)
        other._seen, other.rules = set(self._seen), dict(self.rules)
        other.search_folders = set(self.search_folders)
        return other

    def add_search_path(self, folders: Iterable[str]) -> None:
        """Show the programs in the folders of a PATH, wherever their links lead."""
        for folder in map(Path, folders):
            real = self.resolve(folder)
            if not real or real in self._seen or real in self._too_wide or not os.path.isdir(real):
                continue
            self._seen.add(real)
            if not _is_system(real):
                self.search_folders.add(real)
                self.show(real)
                self._add_prefix(real)
            self._add_links_in(real)

    def add_program(self, path: Path) -> None:
        """Show a program or a script, with the installation that it is part of."""
        if (real := self.show(path)) is None:
            return
        if "node_modules" in real.parts:
            self.show(Path(*real.parts[: real.parts.index("node_modules") + 1]))
        elif real.parts[1] == "opt":
            self.show(Path(*real.parts[:3]))
        for folder in (path.parent.resolve(), real.parent):
            self._add_prefix(folder)

    def show(self, path: Path) -> Path | None:
        """Show one file or folder, and return its real path unless it is missing or refused."""
        real = self.resolve(path)
        if not real or not (os.path.isfile(real) or os.path.isdir(real)) or self.is_private(real):
            return None
        if not _is_system(real):
            self.rules[real] = MountRule(real, "read")
        return real

    def is_private(self, real: Path) -> bool:
        """Tell whether a path holds the home, or is or holds an agent's login or conversations."""
        for folder in (each for each in self._agent_folders if is_below(real, each)):
            entry = folder / real.relative_to(folder).parts[0]
            kept = self._agent_folders[folder].conversations
            if not entry.is_dir() or any(fnmatch(entry.name, pattern) for pattern in kept):
                return True
        return real in self._too_wide

    def resolve(self, path: Path) -> Path | None:
        """Return a real path, and keep the links on the way. None if it leads somewhere closed."""
        done, rest, links = Path("/"), list(path.parts[1:]), 0
        while rest:
            name = rest.pop(0)
            step = done.parent if name == ".." else done / name
            if not os.path.islink(step):
                done = step
                continue
            if self.is_closed(step) or (links := links + 1) > MOST_LINKS:
                return None
            target = done / os.readlink(step)
            self.rules[step] = MountRule(step, "link", Path(os.path.normpath(target)))
            done, rest = Path("/"), [*target.parts[1:], *rest]
        return None if self.is_closed(done) else done

    def is_closed(self, real: Path) -> bool:
        return any(f"{real}/".startswith(f"{path}/") for path in self._closed)

    def _add_prefix(self, folder: Path) -> None:
        """Show the installation around a `bin` folder, such as a virtual environment."""
        prefix = folder.parent
        if folder.name != "bin" or prefix in self._seen or _is_system(folder):
            return
        self._seen.add(prefix)
        if not os.path.isdir(prefix / "lib"):
            return
        is_a_home = prefix.name == ".local" or prefix.parent.name == "home"
        if is_a_home or prefix in self._too_wide:
            with suppress(OSError):
                for entry in (prefix / "lib").iterdir():
                    self.show(entry)
        else:
            self.show(prefix)
        if os.path.islink(folder / "python"):
            self.add_program(folder / "python")

    def _add_links_in(self, folder: Path) -> None:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    # The system has many, and nearly all stay within it.
                    target = os.readlink(entry)
                    target = target if target.startswith("/") else f"{folder}/{target}"
                    if not os.path.normpath(target).startswith(_IN_SYSTEM):
                        self.add_program(Path(entry))


def _is_system(path: Path) -> bool:
    return f"{path}/".startswith(_IN_SYSTEM)
