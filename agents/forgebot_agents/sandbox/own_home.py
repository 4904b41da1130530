"""Gives a sealed run a home of its own, and a view of the machine that has little else in it.

The home is mounted at the real home's path, with nothing mounted inside it, since bubblewrap would
follow a link that a run left in a mount point's place. What the run may read of the real home is
mounted under `HOST`, and the own home has links to it.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import forgebot_agents
from forgebot_agents import environment, storage
from forgebot_agents.errors import SandboxError
from forgebot_agents.profiles import AGENTS, LOGIN_VARIABLES, Profile, StateFolder
from forgebot_agents.sandbox import run_files, visibility
from forgebot_agents.sandbox.agent_folder import AgentFolder
from forgebot_agents.sandbox.conversations import Conversations
from forgebot_agents.sandbox.mounts import MountRule, is_below
from forgebot_agents.sandbox.programs import Programs
from forgebot_agents.wire import Launch

HOST = storage.SEALED / "host"
AGENT = storage.SEALED / "agent"
SHARED_SKILLS = ".agents"
"""The folder in the home from which several agents take skills."""


class OwnHome:
    """A sealed run's home. `rules` mount it, with everything else that the run sees.

    A thread keeps its home between runs. A run that is read-only, has a throwaway checkout or works
    on a stranger's code gets an empty one, which goes with the run's temporary files.
    """

    def __init__(
        self, launch: Launch, paths: storage.WorkspacePaths, base: Mapping[str, str], git: str
    ) -> None:
        checkout = launch.checkout
        self._paths = paths
        self.is_throwaway = launch.read_only or checkout.disposable or bool(checkout.trusted_branch)
        self.folder = (paths.temporary if self.is_throwaway else paths.own_home) / "home"
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.trash = paths.temporary / "trash"
        self.conversations = Conversations(paths)
        # A later run on a stranger's code must not even meet what an earlier one's agent kept.
        self.store_name = launch.session if self.is_throwaway else "kept"
        self._hidden = visibility.hidden(launch)
        self._agent_folders = dict(_agent_folders(launch, paths.home))
        self.programs = programs = Programs(
            paths.home, [paths.root, *self._hidden], self._agent_folders
        )
        programs.resolve(Path(base["HOME"]))
        for program in (sys.executable, git):
            programs.add_program(Path(program))
        for folder in (sys.prefix, sys.base_prefix, *sys.path, *forgebot_agents.__path__):
            if os.path.isabs(folder):
                programs.show(Path(folder))
        add_configured(programs, [*launch.setup, *launch.teardown], base)
        add_configured(programs, [], launch.env)
        for path in launch.visible:
            self._show(paths.home / path.removeprefix("~/"))
        self.rules = self.arrange(programs)

    def for_agent(
        self, profile: Profile, env: Mapping[str, str], conversation: str | None
    ) -> "AgentHome":
        """Add one agent's program, settings, login and conversation to what the run sees."""
        return AgentHome(self, self._paths, profile, env, conversation)

    def arrange(self, programs: Programs, folders: Sequence[AgentFolder] = ()) -> list[MountRule]:
        """Return the mounts of a sandbox, and lay the links that lead to them from the home."""
        paths = self._paths
        shown = [
            *programs.rules.values(),
            *(rule for folder in folders for rule in folder.rules),
            MountRule(paths.root, "hide"),
            MountRule(paths.cache, "read"),
            MountRule(paths.scratch, "write"),
            # What a run made before the thread was sealed may name this path.
            MountRule(paths.workspace, "link", storage.SEALED_WORKSPACE),
        ]
        hidden = [visibility.hiding(path) for path in self._hidden]
        hidden += [MountRule(path, "hide") for path in self._agent_folders if path.is_dir()]
        places = {folder.real: AGENT / folder.kind.name for folder in folders}
        covered = (paths.home, *places)
        rules = [_moved(rule, covered) for rule in (*shown, *hidden)]
        for folder in folders:
            folder.link_entries((rule.path for rule in shown), _on_host)
            rules.append(MountRule(places[folder.real], "write", folder.store))
            if paths.home not in folder.real.parents:
                rules.append(MountRule(folder.real, "link", places[folder.real]))
        self._lay_links({rule.path: _on_host(rule.path) for rule in shown} | places, programs)
        return [
            MountRule(Path("/"), "hide"),
            *rules,
            *visibility.temporary_rules(paths),
            MountRule(paths.home, "private", self.folder),
            MountRule(storage.SEALED_WORKSPACE, "write", paths.workspace),
        ]

    def unlink(self, path: Path) -> None:
        """Remove the link at a path in the home, if it is still there."""
        if self._paths.home in path.parents:
            *names, last = path.relative_to(self._paths.home).parts
            with suppress(OSError), run_files.entered(self.folder, names) as folder:
                (folder / last).unlink()

    def _lay_links(self, targets: Mapping[Path, Path], programs: Programs) -> None:
        home = self._paths.home
        in_home = {path: target for path, target in targets.items() if is_below(path, home)}
        for path, target in in_home.items():
            if any(is_below(path, other) for other in in_home):
                continue
            names = path.relative_to(home).parts
            # Each program gets its own link, so that the run can install more beside them.
            below = [(n,) for n in os.listdir(path)] if path in programs.search_folders else [()]
            for more in below:
                run_files.link(self.folder, (*names, *more), target.joinpath(*more), self.trash)

    def _show(self, path: Path) -> None:
        if os.path.exists(path) and not self.programs.show(path):
            raise SandboxError(
                f"`visible` cannot show {path} to a sealed run. It must be a file or a folder that "
                "holds no login, conversation, workspace or secret of forgebot's."
            )


class AgentHome:
    """What one agent has in a sealed home, from its start until `close`."""

    def __init__(
        self,
        home: OwnHome,
        paths: storage.WorkspacePaths,
        profile: Profile,
        env: Mapping[str, str],
        conversation: str | None,
    ) -> None:
        self._home, self.profile = home, profile
        programs = home.programs.branch()
        add_configured(programs, [*profile.command, *profile.interactive], profile.env)
        programs.show(paths.home / SHARED_SKILLS)
        held_in = home.conversations.holder(conversation) if conversation else None
        self._store_name = held_in or home.store_name
        self.folders: list[AgentFolder] = []
        for kind in profile.built_in.state_folders if profile.built_in else ():
            if not (real := programs.resolve(kind.locate(paths.home, env))):
                raise PermissionError(f"the agent's folder {kind.path} is hidden from runs")
            store = home.conversations.store(self._store_name, kind)
            folder = AgentFolder(kind, real, store, home.trash, is_throwaway=home.is_throwaway)
            folder.fill(paths.home, programs)
            self.folders.append(folder)
        if conversation and self.folders and not held_in:
            first = self.folders[0]
            home.conversations.bring_in(conversation, first.kind, first.real, self._store_name)
        self.logins = [folder.login for folder in self.folders if folder.login]
        self.has_login = any(map(env.get, LOGIN_VARIABLES)) or any(
            login.has_secrets for login in self.logins
        )
        self.rules = home.arrange(programs, self.folders)

    def conversing(self, conversation: str) -> None:
        """Remember that a conversation is kept here."""
        if self.folders:
            self._home.conversations.hold(conversation, self._store_name)

    def close(self) -> None:
        """Save any refreshed tokens, and take the login and the settings out again."""
        for login in self.logins:
            login.sync()
        for folder in self.folders:
            self._home.unlink(folder.real)
            folder.empty()


def add_configured(programs: Programs, words: Iterable[str], env: Mapping[str, str]) -> None:
    """Show the programs and files that the operator's commands and variables name."""
    programs.add_search_path(environment.search_path({"PATH": env.get("PATH", "")}))
    for word in words:
        if (path := word.partition("=")[2] if word.startswith("-") else word).startswith("/"):
            programs.add_program(Path(path))
    for name, value in env.items():
        # A folder that a variable names is often a cache, with other repositories' work in it.
        if value.startswith("/") and (os.path.isfile(value) or name in environment.CERTIFICATES):
            programs.show(Path(value))


def _agent_folders(launch: Launch, home: Path) -> Iterator[tuple[Path, StateFolder]]:
    """Yield every place where a built-in agent may keep a login on this host."""
    envs = [{}, launch.env, *(launch.env | profile.env for profile in launch.agents.values())]
    kinds = [kind for agent in AGENTS.values() for kind in agent.state_folders]
    for path, kind in {kind.locate(home, env): kind for env in envs for kind in kinds}.items():
        yield path.resolve(), kind


def _on_host(path: Path) -> Path:
    return HOST.joinpath(*path.parts[1:])


def _moved(rule: MountRule, covered: Sequence[Path]) -> MountRule:
    """Move a rule under `HOST` if its path is in a folder that the run has its own of."""
    if not any(rule.path == each or is_below(rule.path, each) for each in covered):
        return rule
    return MountRule(_on_host(rule.path), rule.access, rule.source or rule.path)
