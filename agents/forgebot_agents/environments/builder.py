"""Builds a repository's environment: checks the default branch out, seals it and runs `setup`.

It is a process of its own, whether a run waits for it or the gateway has started it.
"""

import asyncio
import os
import sys
import time
from collections import deque
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from forgebot_agents import environment, processes, storage, wire
from forgebot_agents.environments import files, inputs, setup
from forgebot_agents.environments.bench import Workbench
from forgebot_agents.environments.store import HOME, WORKSPACE, Build, Store
from forgebot_agents.masking import Secrets
from forgebot_agents.network.run_network import RunNetwork
from forgebot_agents.runner.context import RunContext
from forgebot_agents.runner.disk_limit import until_passed
from forgebot_agents.runner.text import duration, plain
from forgebot_agents.runner.transcript import Transcript
from forgebot_agents.workspace.git import LOCAL

LOG_LINES, LOG_CHARACTERS = 1000, 100_000


def workspace_name(cache: str) -> str:
    """Name the workspace in which a repository's builds are made, one at a time."""
    return f"environment-{cache}"


def launch_for(order: wire.BuildOrder) -> wire.Launch:
    """Make the launch of a build. It names what a build gets, so that nothing else reaches it."""
    given, rights, checkout = order.launch, order.launch.build, order.launch.checkout
    assert rights
    return wire.Launch(
        session=given.session,
        thread="",
        location="",
        gateway=given.gateway,
        runner_token="",
        agent_token=rights.token,
        checkout=replace(
            checkout,
            workspace=workspace_name(checkout.cache),
            generation=0,
            disposable=True,
            branch="forgebot/environment",
            source_ref=LOCAL + checkout.default_branch,
            commit=order.commit,
            trusted_branch=None,
            merge_with=None,
            co_author="",
            base_branch=None,
            base_named_by="",
            spare_branches=(),
            is_new_branch=False,
            ended=(),
        ),
        agents={},
        env=rights.env,
        sealed=True,
        network=rights.network,
        visible=given.visible,
        hidden=(*given.hidden, *(str(Path.home() / each) for each in rights.logins)),
        disk_gb=given.disk_gb,
        stall_seconds=given.stall_seconds,
    )


class Builder:
    """Carries out one `BuildOrder`, and prints its log."""

    def __init__(self, order: wire.BuildOrder) -> None:
        self._order, self._launch = order, launch_for(order)
        self._paths = storage.WorkspacePaths(Path.home(), self._launch.checkout)
        self._store = Store(self._paths, self._launch.network)
        self._log: deque[str] = deque(maxlen=LOG_LINES)
        self._hosts: dict[str, None] = {}
        self._blocked: dict[str, None] = {}
        token = self._launch.agent_token
        secrets = Secrets((*order.launch.secrets, token, environment.basic_credentials(token)))
        self._transcript = Transcript(secrets, self._write, lambda: 100)

    async def run(self) -> bool:
        """Build, unless another has done so meanwhile, and tell whether a good build exists.

        Raises PreparationError or OSError if `setup` could not even be tried.
        """
        order, say = self._order, self._transcript.say
        held = await storage.lock(self._store.lock, lambda: say("Waiting for a build under way"))
        try:
            known = self._store.find(order.state, order.commit) if order.state else None
            build = known or await self._build()
        finally:
            os.close(held)
        if build.error:
            self._transcript.show("bad", build.error.partition("\n")[0])
        return not build.error

    async def _build(self) -> Build:
        order, store = self._order, self._store
        store.remove_all(but={each.name for each in store.builds()})
        network = RunNetwork(self._launch, self._count, _nothing)
        context = RunContext(network.launch, self._transcript, self._count, network)
        try:
            await context.prepare(_nothing, lambda: None)
            bench = context.workbench()
            with closing((git := bench.new_git()).shell):
                judged = replace(order.launch, sealed=True)
                state = await inputs.at_commit(git, order.commit, order.table, judged)
            if not order.is_forced and (known := store.find(state, order.commit)):
                self._transcript.say("The inputs have not changed since the last build")
                return known
            build = await self._make(bench, state)
        finally:
            await context.close()
            storage.remove(self._paths.homes)
        build = replace(build, hosts=list(self._hosts))
        if build.error and self._blocked:
            summary, _, output = build.error.partition("\n")
            names = ", ".join(f"`{host}`" for host in list(self._blocked)[:5])
            advice = f"It was refused {names}, which the operator can add to `network`."
            build = replace(build, error=f"{summary} {advice}\n{output}".strip())
        if build.hosts:
            self._transcript.say(f"It reached {', '.join(build.hosts)}")
        if not build.error:
            took = f"Built in {duration(build.seconds)}: {build.size / 1e6:,.1f} MB"
            self._transcript.show("good", took)
        store.publish(build, "".join(self._log)[-LOG_CHARACTERS:])
        return build

    async def _make(self, bench: Workbench, state: str) -> Build:
        """Run `setup`, and move what it has made into the store, where it does not count yet."""
        assert bench.home
        workspace, began, name = self._paths.workspace, time.monotonic(), str(time.time_ns())
        before, made, folder = files.tree_of(workspace), [], self._store.folder / name
        error = await self._set_up(bench)
        await processes.kill_descendants()
        if not error:
            await files.make_readable(workspace, bench.home)
            folder.mkdir(0o700, parents=True)
            files.move(workspace, folder / WORKSPACE)
            files.move(bench.home, folder / HOME)
            made = list(map(os.fsencode, files.keep_only_new(folder / WORKSPACE, before)))
        return Build(
            name=name,
            state=state,
            commit=self._order.commit,
            at=time.time(),
            seconds=time.monotonic() - began,
            error=self._transcript.clean(error),
            made=made,
            network=self._launch.network,
            size=storage.bytes_in(folder),
        )

    async def _set_up(self, bench: Workbench) -> str:
        async def outgrown(gigabytes: float) -> str:
            await until_passed([self._paths.workspace, self._paths.temporary], gigabytes * 1e9)
            return f"`setup` passed the limit of {gigabytes:g} GB of disk."

        tasks = [asyncio.create_task(setup.run(bench, self._order.table))]
        if self._launch.disk_gb:
            tasks.append(asyncio.create_task(outgrown(self._launch.disk_gb)))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        return max(task.result() for task in done)

    def _count(self, event: wire.Event) -> None:
        if isinstance(event, wire.Traffic):
            self._hosts |= dict.fromkeys(each.host for each in event.hosts if each.connections)
            self._blocked |= dict.fromkeys(each.host for each in event.hosts if each.refusals)

    def _write(self, styled: str) -> None:
        text = plain(styled)
        self._log.extend(text.splitlines(keepends=True))
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


async def _nothing() -> None:
    pass
