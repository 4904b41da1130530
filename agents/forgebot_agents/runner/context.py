"""Prepares and cleans up what a run's agents work in: sandbox, workspace and environment."""

import asyncio
import os
import shutil
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from forgebot_agents import co_author, environment, processes
from forgebot_agents.drivers.base import Setting, ShellAccess
from forgebot_agents.errors import CheckoutError, SandboxError, SetupError
from forgebot_agents.profiles import Profile
from forgebot_agents.runner.commands import Hooks
from forgebot_agents.runner.homes import Homes
from forgebot_agents.runner.repo_table import Found, TableLookup
from forgebot_agents.runner.text import duration, shorten
from forgebot_agents.runner.transcript import Transcript
from forgebot_agents.sandbox import Sandbox, trusted_program, unusable
from forgebot_agents.sandbox.mounts import MountRule
from forgebot_agents.shell import SH, Shell
from forgebot_agents.storage import WorkspacePaths, lock, remove
from forgebot_agents.wire import Changed, Event, Launch, Prepared, Survey, Surveyed
from forgebot_agents.workspace import Fetching, Workspace
from forgebot_agents.workspace.cache import COMPLETE, Cache
from forgebot_agents.workspace.git import Git, git_environment
from forgebot_agents.workspace.survey import size_of

if TYPE_CHECKING:
    from forgebot_agents.environments.bench import Workbench
    from forgebot_agents.environments.equipment import Equipment
    from forgebot_agents.network.run_network import RunNetwork

INSPECT_SECONDS = 10
DIFF_SECONDS = 60


class RunContext:
    """The sandbox, workspace and environment of one run. Call `prepare` first and `close` last."""

    # Made by `prepare`.
    paths: WorkspacePaths
    homes: Homes
    sandbox: Sandbox
    shell: Shell
    _base: dict[str, str]
    _workspace: Workspace
    _git: Git
    _cache_git: Git
    _new_git: Callable[[], Git]
    _git_program: str

    def __init__(
        self,
        launch: Launch,
        transcript: Transcript,
        report: Callable[[Event], None],
        network: "RunNetwork | None" = None,
    ) -> None:
        self._launch, self._transcript, self._network = launch, transcript, network
        self._report = report
        self._joining: Sequence[str] = ()
        """The command that joins a sealed run's network."""
        self._claimed: WorkspacePaths | None = None
        self._hooks: Hooks | None = None
        self._equipment: Equipment | None = None
        self.table = TableLookup(launch, report)
        self._spared: set[int] = set()
        self.entered = asyncio.Event()
        """Set once the run has its `paths` and `homes`."""

    async def prepare(
        self, gateway_present: Callable[[], Awaitable[object]], setting_up: Callable[[], None]
    ) -> Prepared:
        """Lock and check out the workspace, then run `setup`. Raises PreparationError."""
        began = time.monotonic()
        try:
            await self._check_out(gateway_present)
        except (OSError, ValueError) as error:
            raise CheckoutError(f"The workspace could not be made: {error}") from error
        head, branch = self._workspace.head, self._workspace.branch
        took = duration(time.monotonic() - began)
        where = f": {branch} at {(head or 'no commit')[:10]}" if branch else ""
        self._transcript.say(f"Workspace ready in {took}{where}")
        if remark := "\n".join(filter(None, self._workspace.remarks)):
            self._transcript.show("notice", remark)
        env = self._plain_environment({})
        require = partial(self.sandbox.require, env=env)
        self.shell = self._shell(env)
        self._hooks = Hooks(self.shell, require, self._transcript)
        if self._equipment:
            equipped = await self._equipment.prepare(setting_up, self._agents_with_login())
            self.shell = self._shell(self.environment({}))
            self._spared = processes.children()
        else:
            equipped = self.table.without_table(self.paths.workspace)
            if self._workspace.record.untracked_before is not None:
                # What appears from now on is an agent's.
                self._workspace.record.untracked_before = None
                self._workspace.save()
        remark = "\n".join(filter(None, (remark, equipped)))
        if self._launch.setup:
            setting_up()
            with self._workspace.surveyor.hook():
                await self._hooks.run("setup", self._launch.setup)
            self._spared = processes.children()
        chosen = branch if self._launch.checkout.spare_branches else None
        notice, unseen = self._workspace.take_notice(), self._workspace.unseen
        return Prepared(head=head, remark=remark, notice=notice, branch=chosen, unseen=unseen)

    def _agents_with_login(self) -> list[str]:
        """Name the agents that get no shell in this run, since a stranger could read a login."""
        launch, found = self._launch, []
        if launch.sealed and launch.by_stranger and launch.read_only and launch.likely_agent:
            for name, profile in launch.agents.items():
                with suppress(OSError, SandboxError):  # Then it cannot be started either.
                    self.homes.prepare(profile, self._plain_environment(profile.env), None)
                    found += [] if self.homes.suits_a_shell(profile, None) else [name]
                self.homes.discard()
        return found

    def environment(self, more: dict[str, str]) -> dict[str, str]:
        """Return the run's environment, with a profile's variables added."""
        env = self._plain_environment(more)
        return self._equipment.with_path(env) if self._equipment else env

    def workbench(self) -> "Workbench":
        """Lend the workspace and its sandbox to the code for a repository's `[environment]`."""
        from forgebot_agents.environments.bench import Workbench

        own = self.homes.own
        return Workbench(
            launch=self._launch,
            paths=self.paths,
            workspace=self._workspace,
            mounted_at=self.sandbox.workspace,
            home=own.folder if own else None,
            is_home_kept=not (own and own.is_throwaway),
            env=self._plain_environment({}),
            new_shell=self._shell,
            new_git=self._new_git,
            new_socket=self._network.new_socket if self._network else socket.socket,
            transcript=self._transcript,
        )

    def _plain_environment(self, more: dict[str, str]) -> dict[str, str]:
        launch, paths = self._launch, self.paths
        env = environment.for_run(launch, self._base, paths.scratch, more)
        if launch.checkout.co_author:
            env = co_author.with_hooks(env, paths.scratch, self.sandbox.workspace)
        if launch.sealed:
            # Claude Code then keeps `.claude.json`, which may hold a key, beside its login.
            env.setdefault("CLAUDE_CONFIG_DIR", f"{env['HOME']}/.claude")
        return env

    def setting(self, profile: Profile, conversation: str | None) -> Setting:
        """Return what a driver needs to start this agent here."""
        launch, plain = self._launch, self._plain_environment(profile.env)
        tool = str(environment.tools_folder(self.paths.scratch) / "forgebot-agent")
        servers: dict[str, Sequence[str]]
        servers = {name: (tool, name, "--mcp") for name in launch.tool_servers}
        if launch.read_only and profile.built_in:
            options = (f"--checkout={self.sandbox.workspace}", "--allow", *launch.writing_tools)
            servers["thread"] = (tool, "thread", "--mcp", *options)
        self.homes.prepare(profile, plain, conversation)

        def confine(argv: Sequence[str]) -> list[str]:
            return self.sandbox_for(profile, conversation).confine(
                self._equipment.past_path(argv, plain) if self._equipment else argv,
                env,
                keep_terminal=profile.protocol == "terminal",
                read_only=launch.read_only and not launch.may_test,
            )

        shell: ShellAccess = "none"
        if launch.shell and not launch.sandbox:
            shell = "agent_sandbox"
        elif launch.shell and self.homes.suits_a_shell(profile, conversation):
            shell = "open"
        # An agent that may run no commands still starts `git` or `node`, and `path` may have those.
        env = plain if launch.read_only and shell == "none" else self.environment(profile.env)
        return Setting(
            profile=profile,
            workspace=self.paths.workspace,
            scratch=self.paths.scratch,
            env=env,
            conversation=conversation,
            read_only=launch.read_only,
            confine=confine,
            tool_servers=servers,
            shell=shell,
            base_urls=self._network.use(profile) if self._network else {},
            way_in=self._network.way_in if self._network else None,
            mounted_at=self.sandbox.workspace,
            state_folder=self.homes.state_folder,
        )

    def sandbox_for(self, profile: Profile, conversation: str | None) -> Sandbox:
        """Return an agent's sandbox. A home of the agent's own lasts until `clear_processes`."""
        rules = self.homes.rules_for(profile, self.environment(profile.env), conversation)
        return self._sandbox(rules) if rules else self.sandbox

    def _sandbox(self, home_rules: Sequence[MountRule]) -> Sandbox:
        return Sandbox(
            self._launch,
            self.paths,
            self._base,
            self._git_program,
            home_rules,
            network=self._joining,
        )

    def note_tool_call(self) -> None:
        """Tell a sealed run's network that the agent has used a tool."""
        if self._network:
            self._network.note_tool_call()

    async def clear_processes(self) -> None:
        """End whatever an agent or a person left running. What `setup` started stays."""
        await processes.kill_descendants(self._spared)
        self.homes.discard()
        if self._workspace.looks_locked():
            with suppress(OSError), closing(self._git.shell):
                await asyncio.wait_for(self._workspace.clear_locks(self._git), INSPECT_SECONDS)

    async def describe_work(self) -> str:
        """Describe the workspace's commits and changes, or say why they cannot be read."""
        try:
            with closing(self._git.shell):
                return await asyncio.wait_for(self._workspace.describe(self._git), INSPECT_SECONDS)
        except (CheckoutError, OSError) as error:
            return f"Its state could not be read: {str(error) or 'git took too long'}"

    async def survey(self, order: Survey, seconds: float) -> Surveyed:
        """Report what is not pushed and the size of what is, or why git cannot tell."""
        if not self._hooks:
            return Surveyed(number=order.number, detail="the checkout had not finished")
        git, pushes = self._new_git(), order.pushes
        try:
            async with asyncio.timeout(seconds):
                left = await self._workspace.surveyor.leftovers(git, pushes)
                sizes = [await size_of(git, push, pushes) for push in pushes if push.new]
        except (CheckoutError, OSError, ValueError, LookupError) as error:
            return Surveyed(number=order.number, detail=str(error) or "git took too long")
        finally:
            git.shell.close()
        named = (
            replace(each, name=shorten(self._transcript.clean(each.name), 200)) for each in left
        )
        return Surveyed(number=order.number, left=tuple(named), sizes=tuple(sizes))

    async def changes(self) -> Changed:
        """Report the workspace's diff, or why git cannot tell. Call it only after `prepare`."""
        git = self._new_git()
        try:
            async with asyncio.timeout(DIFF_SECONDS):
                return await self._workspace.changes(git, self._transcript.clean)
        except (CheckoutError, OSError, ValueError, LookupError) as error:
            return Changed(detail=str(error) or "git took too long")
        finally:
            git.shell.close()

    async def tear_down(self) -> None:
        """Run the repository's `teardown`. A failure is only shown."""
        if self._hooks:
            try:
                with self._workspace.surveyor.hook() if self._launch.teardown else nullcontext():
                    await self._hooks.run("teardown", self._launch.teardown)
            except SetupError as error:
                self._transcript.show("bad", str(error).partition("\n")[0])
            finally:
                with suppress(OSError):
                    self._workspace.save()

    async def close(self) -> None:
        """Kill every process of the run, and remove its temporary files."""
        if self._hooks:
            self._hooks.shell.close()
            self.shell.close()
        if self._equipment:
            self._equipment.close()
        await processes.kill_descendants()
        if self._network:
            self._network.close()
        if self.entered.is_set():
            self.homes.discard()
        if self._claimed:
            with suppress(OSError):
                remove(self._claimed.temporary)
                if self._launch.checkout.disposable:
                    remove(self._claimed.workspace)
                    self._claimed.record.unlink()

    async def _check_out(self, gateway_present: Callable[[], Awaitable[object]]) -> None:
        launch, say = self._launch, self._transcript.say
        self._base = environment.from_account(os.environ, Path.home())
        self.paths = paths = WorkspacePaths(Path.home(), launch.checkout)
        if not (git := trusted_program("git", self._base)):
            raise CheckoutError("`git` is not on the agent account's PATH.")
        paths.root.mkdir(0o700, parents=True, exist_ok=True)
        # Held until the runner exits.
        await lock(paths.workspace_lock, lambda: say("Waiting for the last run to leave"))
        self._claimed = paths
        paths.cache.mkdir(parents=True, exist_ok=True)

        outside = git_environment(environment.with_git_access(self._base, launch), paths.cache)
        outside |= {"PATH": f"{Path(git).parent}:{os.defpath}", "HOME": os.devnull}
        outside = environment.with_checkout_header(outside, launch)
        cache_git = Git(git, Shell([SH], paths.cache, outside))
        cache = Cache(launch.checkout, paths, cache_git, say, gateway_present)
        if launch.checkout.has_repository:
            await cache_git.shell.start()
        fetching = asyncio.create_task(cache.refresh())
        self._cache_git = Git(git, Shell([SH], paths.cache, outside))
        looking = asyncio.create_task(self.table.find(fetching, paths.cache, self._cache_git))
        try:
            await asyncio.sleep(0)  # The fetch starts now, and the sandbox is entered meanwhile.
            await self._enter(git, fetching, cache, looking)
        finally:
            fetching.cancel()
            looking.cancel()
            await asyncio.gather(fetching, looking, return_exceptions=True)
            cache_git.shell.close()

    async def _enter(
        self, git: str, fetching: Fetching, cache: Cache, looking: Awaitable[Found | None]
    ) -> None:
        """Enter the sandbox, and update the workspace there once the cache is fetched."""
        self._git_program = git
        remove(self.paths.temporary)
        self.paths.scratch.mkdir(0o700, parents=True)
        environment.link_tool(self.paths.scratch)
        if self.paths.homes.exists():
            await processes.in_thread(self.paths.remove_old_homes)
        secrets = self._transcript.secrets
        self.homes = homes = Homes(self._launch, self.paths, self._base, git, secrets, self._report)
        self.entered.set()
        if self._network:
            self._joining = await self._network.open(self._transcript.say)
            self._spared |= self._network.processes
        self.sandbox = self._sandbox(homes.own.rules if homes.own else ())
        self._workspace = Workspace(self._launch.checkout, self.paths)
        await self._workspace.claim()
        env = environment.for_run(self._launch, self._base, self.paths.scratch, {})
        if credited := self._launch.checkout.co_author:
            co_author.install(self.paths.scratch, credited, env["PATH"], git)
        env = git_environment(env, self.sandbox.workspace)
        has_lfs = shutil.which("git-lfs", path=env["PATH"]) is not None
        env["PATH"] += f":{os.defpath}"
        self._git = Git(git, self._shell(env))
        # The agent may be at work during a survey, so that must take no lock.
        self._new_git = lambda: Git(git, self._shell(env | {"GIT_OPTIONAL_LOCKS": "0"}))
        with closing(self._git.shell):
            if not (probe := await self._git.run_program(SH, "-c", ":")).ok:
                raise unusable(probe.stderr)
            if not self._launch.checkout.has_repository:
                self._workspace.keep_as_it_is()
                return
            await self._workspace.check_names(self._git)
            await self._workspace.clear_locks(self._git)
            if not (self.paths.cache / COMPLETE).exists():
                await fetching  # Until then, the objects that a workspace borrows are missing.
            await self._workspace.update(self._git, fetching, cache.mend, has_lfs)
            if found := await looking:
                from forgebot_agents.environments.equipment import Equipment

                self._equipment = Equipment(self.workbench(), found, self._cache_git, self._report)
                await self._equipment.inspect(self._git)

    def _shell(self, env: dict[str, str]) -> Shell:
        return Shell(self.sandbox.confine([SH], env), self.paths.workspace, env)
