"""Runs a session from start to end: greet the gateway, prepare, serve commands, clean up."""

import asyncio
import signal
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from forgebot_agents import drivers, processes
from forgebot_agents.environment import basic_credentials
from forgebot_agents.errors import CheckoutStalled, PreparationError
from forgebot_agents.masking import Secrets
from forgebot_agents.runner.console import Console
from forgebot_agents.runner.context import RunContext
from forgebot_agents.runner.controls import HINT, Controls
from forgebot_agents.runner.disk_limit import until_passed
from forgebot_agents.runner.gateway_client import GatewayClient, Revoked
from forgebot_agents.runner.story import ChangeReports, TranscriptReports
from forgebot_agents.runner.text import duration
from forgebot_agents.runner.transcript import Transcript
from forgebot_agents.wire import (
    Allow,
    Equip,
    Event,
    Finish,
    Hello,
    Launch,
    OverLimit,
    PreparationFailed,
    SettingUp,
    Survey,
    TearingDown,
)

TEARDOWN_SECONDS = 300
SURVEY_SECONDS, LAST_SURVEY_SECONDS = 60, 10
"""The last one must end before the gateway stops waiting for the runner's exit."""
LAST_DIFF_SECONDS = 5
NOTICE_SECONDS = 15
"""How long `teardown` waits for the gateway to learn that the agent has ended."""
HURRIED_SECONDS = 5
"""The time that each clean-up step still gets after a signal."""


class Session:
    """The runner's top level, which connects the console, the gateway and the workspace."""

    def __init__(self, launch: Launch) -> None:
        self._network = None
        if launch.sealed:
            from forgebot_agents.network.run_network import RunNetwork

            self._network = RunNetwork(
                launch, lambda event: self._gateway.report(event), self._report_logins
            )
            launch = self._network.launch
        self._launch = launch
        tokens = (launch.runner_token, launch.agent_token, basic_credentials(launch.agent_token))
        secrets = Secrets((*launch.secrets, *tokens))
        self._console = Console(secrets, lambda entry: self._controls.typed(entry))
        self._items = TranscriptReports(self._report_for_the_page)
        self._transcript = Transcript(
            secrets, self._console.write, lambda: self._console.size().columns, self._items.add
        )
        self._gateway: GatewayClient = GatewayClient(launch, secrets, self._transcript.say)
        self._context = RunContext(launch, self._transcript, self._gateway.report, self._network)
        self._controls: Controls = Controls(
            launch, self._context, self._console, self._transcript, self._gateway.report
        )
        self._status: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._signalled = asyncio.Event()
        self._surveying: asyncio.Task[None] | None = None
        self._last_survey: Survey | None = None
        self._changes: ChangeReports | None = None

    async def run(self) -> int:
        """Run until the gateway or a signal ends the session, and return the exit status."""
        self._gateway.report(Hello(surveys=self._launch.checkout.has_repository))
        sending = self._spawn(self._gateway.send_reports())
        self._listen_to_the_system()
        self._transcript.heading(self._launch.thread)
        self._transcript.say(self._launch.location)
        self._console.hint(HINT)
        reading = self._spawn(self._console.read_keys(self._controls.takeover.alive))
        working = self._spawn(self._work())
        status = await self._status
        working.cancel()
        await asyncio.wait([working])
        if self._surveying:
            self._surveying.cancel()
        await self._controls.close()
        if self._last_survey:
            await self._last_step(self._survey(self._last_survey, LAST_SURVEY_SECONDS), None)
        if self._changes and not status:
            await self._last_step(self._changes.look(), LAST_DIFF_SECONDS)
        if self._launch.teardown and not status:
            # After a stop, the gateway refuses the session's writes until it has this report.
            self._gateway.report(TearingDown())
            await self._last_step(self._flush(sending), NOTICE_SECONDS)
        if not await self._last_step(self._context.tear_down(), TEARDOWN_SECONDS):
            self._transcript.show(
                "bad", f"Teardown was ended. It has {duration(TEARDOWN_SECONDS)}."
            )
        await self._context.close()
        self._items.flush()
        await self._last_step(self._flush(sending), None)
        reading.cancel()
        await self._console.close()
        return status

    async def _work(self) -> None:
        await self._gateway.flushed.wait()
        helpers = [self._spawn(self._follow_commands()), self._spawn(self._watch_disk())]
        try:
            prepared = await self._context.prepare(
                self._gateway.present.wait, lambda: self._gateway.report(SettingUp())
            )
            self._gateway.report(prepared)
            helpers.append(self._spawn(self._watch_changes()))
            await self._gateway.flushed.wait()
            # The gateway writes the prompt meanwhile. A broken driver is the attempt's to report.
            with suppress(LookupError):
                drivers.load(self._launch.agents[self._launch.likely_agent].protocol)
            await self._controls.serve(prepared.remark)
        except PreparationError as error:
            stalled = isinstance(error, CheckoutStalled)
            self._gateway.report(
                PreparationFailed(step=error.step, detail=str(error), stalled=stalled)
            )
            self._end(1, str(error))
        finally:
            for task in helpers:
                task.cancel()

    def _report_for_the_page(self, event: Event) -> None:
        if self._launch.wants_story:
            self._gateway.report(event)

    async def _watch_changes(self) -> None:
        launch = self._launch
        is_kept = launch.checkout.has_repository and not launch.checkout.disposable
        if launch.wants_story and is_kept and not launch.read_only:
            self._changes = ChangeReports(self._context.changes, self._gateway.report)
            await self._changes.follow(self._items)

    async def _watch_disk(self) -> None:
        if gigabytes := self._launch.disk_gb:
            await self._context.entered.wait()
            paths = self._context.paths
            await until_passed([paths.workspace, paths.own_home, paths.temporary], gigabytes * 1e9)
            limit = f"{gigabytes:g} GB of disk"
            self._gateway.report(OverLimit(limit=limit))
            self._end(1, f"The run passed its limit of {limit}.")

    async def _report_logins(self) -> None:
        """Wait until the gateway can recognise every token that the agent's login has had."""
        self._transcript.secrets.look_for_more()
        if self._gateway.has_unsent_login:
            await self._gateway.flushed.wait()

    async def _follow_commands(self) -> None:
        async for command in self._gateway.commands():
            if isinstance(command, Finish):
                self._last_survey = command.survey
                self._end(0, f"Finished: {command.reason}")
                break
            if isinstance(command, Allow):
                if self._network:
                    self._network.grant(command.hosts)
            elif isinstance(command, Equip):
                self._context.table.answer(command)
            elif isinstance(command, Survey):
                if self._surveying:
                    self._surveying.cancel()
                self._surveying = self._spawn(self._survey(command, SURVEY_SECONDS))
            else:
                self._controls.order(command)

    async def _survey(self, order: Survey, seconds: float) -> None:
        self._gateway.report(await self._context.survey(order, seconds))

    async def _flush(self, sending: asyncio.Task[None]) -> None:
        flushed = asyncio.create_task(self._gateway.flushed.wait())
        await asyncio.wait([flushed, sending], return_when=asyncio.FIRST_COMPLETED)

    async def _last_step(self, step: Coroutine[Any, Any, None], limit: float | None) -> bool:
        """Run a clean-up step, and tell whether it finished before the limit or a signal cut it."""

        async def hurry() -> None:
            await self._signalled.wait()
            await asyncio.sleep(HURRIED_SECONDS)

        tasks = [self._spawn(step), asyncio.create_task(hurry())]
        done, _ = await asyncio.wait(tasks, timeout=limit, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return tasks[0] in done

    def _end(self, status: int, reason: str) -> None:
        if not self._status.done():
            self._status.set_result(status)
            if status:
                self._transcript.show("bad", reason)
            else:
                self._transcript.heading(reason)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task whose failure ends the session."""

        def check(task: asyncio.Task[None]) -> None:
            with suppress(asyncio.CancelledError):
                if isinstance(error := task.exception(), Revoked):
                    self._end(1, "The gateway has revoked this session.")
                elif error:
                    trace = "".join(traceback.format_exception(error))
                    self._transcript.show("bad", trace)
                    self._end(1, "The runner has failed.")

        task = asyncio.create_task(work)
        task.add_done_callback(check)
        return task

    def _listen_to_the_system(self) -> None:
        """Install the handlers for signals, orphans and uncaught errors."""

        def signalled(number: signal.Signals) -> None:
            self._signalled.set()
            self._end(128 + number, f"Ended by {number.name}.")

        def complain(_: object, context: dict[str, Any]) -> None:
            # The default would print past the masking.
            self._transcript.show("notice", f"{context['message']}: {context.get('exception')!r}")

        loop = asyncio.get_running_loop()
        loop.set_exception_handler(complain)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, signalled, number)
        # The terminal is raw from here on, so this can only be a Ctrl-C typed a moment ago.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        loop.add_signal_handler(signal.SIGWINCH, lambda: self._console.on_resize())
        processes.adopt_orphans()
