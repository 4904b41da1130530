"""Gives a run its environment: a copy of the build or its own `setup`, and then the services.

Nothing that goes wrong here stops the run, since mending it may be the agent's task.
"""

import os
import re
import shutil
import sys
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebot_agents import wire
from forgebot_agents.environments import files, inputs, setup
from forgebot_agents.environments.bench import Workbench
from forgebot_agents.environments.store import HOME, WORKSPACE, Build, Store
from forgebot_agents.errors import CheckoutError, SetupError
from forgebot_agents.runner.repo_table import FILE, Found
from forgebot_agents.runner.text import duration
from forgebot_agents.runner.transcript import OutputRelay
from forgebot_agents.shell import SH, Shell
from forgebot_agents.workspace import status
from forgebot_agents.workspace.git import Git

_BUILD = 'exec "$0" -I -m forgebot_agents.environments 3<&0 </dev/null'
_EXCLUDE = "mkdir -p .git/info && { echo; cat; } >>.git/info/exclude"
_TOUCH = 'git diff -z --name-only --no-ext-diff --no-renames "$1" -- | xargs -0r touch -c -h --'
_FOR_LOGIN = "on a stranger's request or code, since an agent here has a login."


class Equipment:
    """One run's environment. Call `inspect`, then `prepare`, and `close` last."""

    def __init__(
        self, bench: Workbench, found: Found, cache_git: Git, report: Callable[[wire.Event], None]
    ) -> None:
        self._bench, self._launch, self._record = bench, bench.launch, bench.workspace.record
        self._commit, self._cache_git, self._report = found.commit, cache_git, report
        self._mistake, self._table = (
            found.verdict.mistake,
            found.verdict.table or wire.Environment(),
        )
        if self._launch.likely_agent and not self._launch.shell:
            # This agent may not run the stranger's code, so nothing is run for it either.
            self._table = wire.Environment()
        self._state, self._has_edits = "", False
        self._notes: list[str] = []
        self._stops: list[Callable[[], None]] = []

    def with_path(self, env: dict[str, str]) -> dict[str, str]:
        return self._bench.with_path(env, self._table)

    def past_path(self, argv: Sequence[str], env: dict[str, str]) -> Sequence[str]:
        """Name an agent's program in full, so that none in the table's `path` takes its place.

        `env` is without that `path`.
        """
        own = env["PATH"].partition(":")[2]
        found = self._table.path and "/" not in argv[0] and shutil.which(argv[0], path=own)
        return [found, *argv[1:]] if found else argv

    async def inspect(self, git: Git) -> None:
        """Learn the state of the workspace's inputs."""
        if self._table.setup:
            try:
                self._state = await inputs.in_workspace(git, self._table, self._launch)
            except CheckoutError as error:
                self._complain(f"`setup` was not run, since git cannot read the inputs.\n{error}")

    async def prepare(self, setting_up: Callable[[], None], with_login: Collection[str]) -> str:
        """Install what is missing, start the services, and return what to tell the agent.

        `with_login` names the agents whose login a stranger's code must not reach. That code could
        leave settings for them to obey, so with any of them it is not run, and a copy must do.
        """
        await self._exclude_new_files()
        if self._launch.likely_agent in with_login:
            self._table, self._state = wire.Environment(), ""  # It has no shell to use them with.
        table = self._table
        if self._mistake:
            self._notes.append(
                f"No environment was prepared, since `{FILE}` on the default branch has a "
                f"mistake: {self._mistake}"
            )
        is_ready = self._state in self._record.set_up_for and self._has_home
        if self._state and not is_ready:
            setting_up()
            try:
                async with self._as_nobodys_work():
                    is_ready = await self._install(may_run=not with_login)
                if not is_ready:
                    self._notes.append(f"Dependencies may be missing: no `setup` runs {_FOR_LOGIN}")
            except SetupError as error:
                self._complain(str(error), "The environment is not ready. ")
            except (OSError, CheckoutError) as error:
                self._complain(f"The environment could not be prepared.\n{error}")
        if self._state and is_ready:
            commands = ", ".join(map(setup.quoted, table.setup))
            self._notes.insert(
                0, f"Dependencies are installed. The `setup` of `{FILE}` is done: {commands}."
            )
        if table.path:
            self._notes.append(f"First on your PATH: {', '.join(f'`{p}`' for p in table.path)}.")
        if table.services and with_login:
            self._notes.append(f"No service is started {_FOR_LOGIN}")
        elif table.services:
            setting_up()
            async with self._as_nobodys_work():
                await self._start_services()
        return "\n".join(self._notes)

    def close(self) -> None:
        for stop in self._stops:
            stop()

    async def _install(self, may_run: bool) -> bool:
        """Bring the workspace and the home to the state of the inputs. Raises SetupError.

        Returns False if that needs the run's own `setup`, and it may not run.
        """
        record, bench = self._record, self._bench
        is_bare = not record.has_environment
        if bench.home and (is_bare or not self._has_home):
            with closing(self._cache_git.shell):
                wanted = await inputs.at_commit(
                    self._cache_git, self._commit, self._table, self._launch
                )
            try:
                is_whole = await self._copy(await self._build(wanted), is_bare)
            except SetupError:
                # A branch with work of its own may have mended it.
                if wanted == self._state and bench.workspace.head == self._commit:
                    raise
            else:
                if is_bare:
                    self._remember([wanted] if is_whole else [])
                if is_whole and wanted == self._state and wanted in record.set_up_for:
                    record.is_home_set_up |= bench.is_home_kept
                    return True
        if not may_run:
            return False
        record.set_up_for = []  # Until it has succeeded, even if the runner is killed.
        bench.workspace.save()
        if error := await setup.run(bench, self._table):
            raise SetupError(error)
        with closing((git := bench.new_git()).shell):
            # `setup` may have rewritten a lock file, and somebody may undo that.
            self._remember([self._state, await inputs.in_workspace(git, self._table, self._launch)])
        return True

    @property
    def _has_home(self) -> bool:
        return self._bench.is_home_kept and self._record.is_home_set_up

    def _remember(self, states: list[str]) -> None:
        self._record.has_environment, self._record.set_up_for = True, states
        self._record.is_home_set_up = self._bench.is_home_kept
        self._bench.workspace.save()

    async def _build(self, state: str) -> Build:
        """Return the host's build for the default branch, and have it made if there is none."""
        assert self._launch.build
        store = Store(self._bench.paths, self._launch.build.network)
        transcript = self._bench.transcript
        if not (build := store.find(state, self._commit)):
            transcript.say("Building the environment, once for these inputs on this host")
            launch = replace(self._launch, runner_token="", agent_token="", agents={}, env={})
            order = wire.BuildOrder(
                launch=launch, table=self._table, commit=self._commit, state=state
            )
            relay, given = OutputRelay(transcript), msgspec.json.encode(order).decode()
            async with aclosing(Shell([SH], Path("/"), os.environ)) as shell:
                code = await shell.run((SH, "-c", _BUILD, sys.executable), relay.feed, given=given)
            last_lines = relay.close()
            if not (build := store.find(state, self._commit)):
                raise SetupError(f"Its build {setup.how_it_ended(code)}.\n{last_lines}".strip())
        if build.error:
            raise SetupError(build.error)
        return build

    async def _copy(self, build: Build, with_workspace: bool) -> bool:
        """Copy a build into the run, and tell whether the workspace had room for all of it."""
        bench, began = self._bench, time.monotonic()
        assert bench.home
        staging, parts = bench.paths.temporary / "copy", [HOME, *[WORKSPACE] * with_workspace]
        try:
            with Store(bench.paths).holding(build) as folder:
                await files.copy([folder / part for part in parts], staging)
        except (FileNotFoundError, BlockingIOError):
            return False  # It was dropped a moment ago, so the run's own `setup` must do.
        files.merge(staging / HOME, bench.home)
        made = [Path(os.fsdecode(path)) for path in build.made] if with_workspace else []
        is_whole = files.place(staging / WORKSPACE, made, bench.paths.workspace)
        is_same = bench.workspace.head == build.commit and not self._launch.checkout.merge_with
        if made and (self._has_edits or not is_same):
            # Or `make` would take what a later build has compiled for newer than the branch's code.
            with closing((git := bench.new_git()).shell):
                await git.run_program(SH, "-c", _TOUCH, "sh", build.commit)
        took = duration(time.monotonic() - began)
        bench.transcript.say(f"Copied the environment of {build.commit[:10]} in {took}")
        if build.hosts:
            self._report(wire.Equipped(hosts=tuple(build.hosts)))
        return is_whole

    async def _start_services(self) -> None:
        from forgebot_agents.environments.services import Service

        env = self.with_path(self._bench.env)
        for number, wanted in enumerate(self._table.services, 1):
            log = self._bench.paths.scratch / f"service-{number}.log"
            service = Service(self._bench, env, wanted, log)
            self._stops.append(service.stop)
            if trouble := await service.start(self._complain):
                self._complain(trouble)
            else:
                self._notes.append(f"Running until this run ends: {service.description}.")

    @asynccontextmanager
    async def _as_nobodys_work(self) -> AsyncIterator[None]:
        """Have git ignore the files that appear meanwhile, so that no agent commits them."""
        workspace, work = self._bench.workspace, tuple[str, ...]()
        if before := await self._status():
            work, self._has_edits = before.changed + before.untracked, bool(before.changed)
            self._record.untracked_before = list(map(os.fsencode, before.untracked))
            workspace.save()
        try:
            with workspace.surveyor.keeping_work(work), workspace.surveyor.hook():
                yield
        finally:
            await self._exclude_new_files()

    async def _exclude_new_files(self) -> None:
        """End `_as_nobodys_work`, also that of a runner that was killed."""
        if (before := self._record.untracked_before) is None:
            return
        now = await self._status()
        if now and (made := sorted(set(now.untracked) - set(map(os.fsdecode, before)))):
            escaped = (re.sub(r"([\\*?\[ ])", r"\\\1", p).replace("\n", "?") for p in made)
            patterns = "\n".join(f"/{path}" for path in escaped)
            async with aclosing((git := self._bench.new_git()).shell):
                await git.run_program(SH, "-c", _EXCLUDE, given=patterns)
            self._notes.append(
                f"The environment's own files are in `.git/info/exclude`: {status.listed(made)}."
            )
        self._record.untracked_before = None
        self._bench.workspace.save()

    async def _status(self) -> status.Status | None:
        """Read the working tree, or return None if it is too damaged to tell whose a file is."""
        async with aclosing((git := self._bench.new_git()).shell):
            try:
                return await status.read(git, self._bench.paths.workspace)
            except CheckoutError:
                return None

    def _complain(self, trouble: str, lead: str = "") -> None:
        """Tell the transcript, the thread and, if it has not started yet, the agent."""
        self._bench.transcript.show("bad", trouble.partition("\n")[0])
        self._notes.append(f"{lead}{trouble}")
        self._report(wire.Equipped(detail=f"{lead}{trouble}"))
