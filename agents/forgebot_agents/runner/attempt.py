"""Runs one agent's attempt at a request, and turns its driver's calls into reports."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from forgebot_agents import drivers, wire
from forgebot_agents.drivers.base import Activity, Driver, Setting
from forgebot_agents.profiles import Profile
from forgebot_agents.runner.context import RunContext
from forgebot_agents.runner.gateway_client import add_usage
from forgebot_agents.runner.kernel_limits import KernelLimits, session_cgroup
from forgebot_agents.runner.steps import LatestStep
from forgebot_agents.runner.text import duration, shorten
from forgebot_agents.runner.transcript import Transcript

STOP_SECONDS = 15
RENEWED_SECONDS = 5
"""How long an agent rests when another run has renewed its login."""
FROZEN_SECONDS = 1
"""A timer that is later than this shows that the runner itself was not running."""
MAX_CONVERSATION_CHARACTERS = 1000
TOOL_CALLS, TOOL_CHARACTERS = 25, 200
CHECKLIST_ITEMS, CHECKLIST_ITEM_CHARACTERS = 100, 200
LAST_WORDS_CHARACTERS = 2000
_THREAD_TOOLS = (
    "The MCP server `thread` has the `forgebot-agent` commands that this run may use, as tools of "
    "the same names, and `git_log`, `git_diff` and others for the repository."
)
_MAY_TEST = (
    "You can run commands, such as the project's tests. The checkout and your home are thrown "
    f"away afterwards. {_THREAD_TOOLS}"
)
READ_ONLY_NOTES = {
    "open": "You can run commands. Write scratch files in $TMPDIR: the checkout is read-only, and "
    f"nothing that you write in your home is kept. {_THREAD_TOOLS}",
    "agent_sandbox": f"{_THREAD_TOOLS} Use them if you cannot run commands.",
    "none": f"You have no shell. {_THREAD_TOOLS} Use those tools wherever your instructions name "
    "a `forgebot-agent` or `git` command.",
}


class AttemptSummary:
    """A short record of what an attempt did, for the agent that comes after it."""

    def __init__(self) -> None:
        self._calls: deque[str] = deque(maxlen=TOOL_CALLS)
        self._count = 0
        self._words = ""
        self._acted_since_words = False

    def note(self, kind: str, text: str) -> None:
        """Remember a tool call or a message. Mask `text` first: shortening could cut a secret in
        two.
        """
        if kind == "tool":
            self._count += 1
            self._calls.append(" ".join(shorten(text, TOOL_CHARACTERS).split()))
            self._acted_since_words = True
        elif kind == "text":
            earlier = "" if self._acted_since_words else self._words
            self._words = f"{earlier}\n{text}"[-LAST_WORDS_CHARACTERS:]
            self._acted_since_words = False

    def write(self, work: str) -> str:
        """Return the summary as text, ending with `work`, the state of the workspace."""
        parts = []
        if self._calls:
            some = f" (the last {TOOL_CALLS} of {self._count})" if self._count > TOOL_CALLS else ""
            parts.append(f"Tool calls{some}:" + "".join(f"\n- {call}" for call in self._calls))
        if words := self._words.strip():
            parts.append(f"Last words:\n{words}")
        parts.append(f"Workspace:\n{work}")
        return "\n\n".join(parts)


class Attempt:
    """One agent's work from a `Start` until it fails or is stopped. Its driver's `Listener`."""

    def __init__(
        self,
        start: wire.Start,
        launch: wire.Launch,
        context: RunContext,
        transcript: Transcript,
        report: Callable[[wire.Event], None],
        failed: Callable[["Attempt"], None],
    ) -> None:
        self.number, self.agent, self.conversation = start.attempt, start.agent, start.conversation
        self.completed_a_turn = False
        self._start, self._launch, self._context = start, launch, context
        self._transcript, self._send, self._failed = transcript, report, failed
        self._driver: Driver | None = None
        self._running: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._stall_timer: asyncio.TimerHandle | None = None
        self._failure: tuple[wire.Ending, str, float | None] | None = None
        self._summary = AttemptSummary()
        self._limits = KernelLimits(session_cgroup())
        self._step = LatestStep(self._report_step)
        self._unanswered: set[str] = set()
        self._known: set[str] = set()
        self._heard_at = self._turn_began = time.monotonic()
        self._began_at = time.time()
        self._turn_usage = wire.Usage()
        self._reported_conversation: str | None = None

    def begin(self, remark: str) -> None:
        """Start the driver with the first prompt. `remark` describes the workspace."""
        resumed = ", resuming its conversation" if self.conversation else ""
        self._transcript.heading(f"{self.agent}{resumed}")
        if not (profile := self._launch.agents.get(self.agent)):
            self.ended("launch", f"This run has no agent called {self.agent!r}.")
            return
        try:
            setting = self._context.setting(profile, self.conversation)
            self._driver = drivers.load(profile.protocol)(setting, self)
        except Exception as error:
            self.ended("launch", f"{self.agent} could not be started: {error}")
            return
        remark = remark and f"The workspace, as this run found it:\n{remark}"
        self._send_prompt(
            self._start.prompt,
            self._start.note,
            _tools_note(self._launch, profile, setting),
            remark,
        )
        self._running = asyncio.create_task(self._run(self._driver))

    def deliver(self, prompt: wire.Prompt) -> None:
        """Give the agent another prompt, unless it has failed or has had that prompt already."""
        if self._driver and not self._failure and prompt.id not in self._known:
            self._send_prompt(prompt, "" if self._driver.remembers else self._start.note)

    async def stop(self) -> None:
        """End the agent. On return none of its processes is left, and it reports nothing more."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    async def conclude(self) -> wire.AttemptEnded:
        """Stop an attempt that has failed, and return the report of how it ended."""
        assert self._failure
        ending, detail, reset_at = self._failure
        if limit := self._limits.passed() if ending in ("crash", "failure", "launch") else None:
            ending = "limit"
        await self.stop()
        if ending == "login" and await self._lost_a_refresh(detail):
            ending, reset_at = "unavailable", time.time() + RENEWED_SECONDS
            detail = f"Another run renewed the login at the same time.\n{detail}"
        self._transcript.show("bad", f"{self.agent} ended: {ending.replace('_', ' ')}\n{detail}")
        account = self._summary.write(await self._context.describe_work())
        return wire.AttemptEnded(
            attempt=self.number,
            ending=ending,
            detail=detail,
            reset_at=reset_at,
            account=account,
            limit=limit or "",
        )

    def alive(self) -> None:
        self._heard_at = time.monotonic()

    def show(self, kind: Activity, text: str) -> None:
        self.alive()
        if not self._is_gone():
            cleaned = self._transcript.clean(text)
            self._summary.note(kind, cleaned)
            if kind == "tool":
                self._step.note(cleaned)
                self._context.note_tool_call()
            self._transcript.show_clean(kind, cleaned)

    def conversing(self, conversation: str) -> None:
        usable = conversation.isprintable() and len(conversation) <= MAX_CONVERSATION_CHARACTERS
        if usable and conversation != self._reported_conversation:
            self.conversation = self._reported_conversation = conversation
            self._context.homes.conversing(conversation)
            self._report(wire.Conversing(agent=self.agent, conversation=conversation))

    def taken(self, prompt_id: str) -> None:
        self._report(wire.Taken(attempt=self.number, prompt=prompt_id))

    def spent(self, usage: wire.Usage) -> None:
        self._turn_usage = add_usage(self._turn_usage, usage)
        self._report(wire.Spent(attempt=self.number, usage=usage))

    def spending(self, usage: wire.Usage) -> None:
        if self._launch.has_budget:
            self._report(wire.Spent(attempt=self.number, usage=usage, is_interim=True))

    def checklist(self, items: Sequence[wire.ChecklistItem]) -> None:
        def line(text: str) -> str:
            return " ".join(self._transcript.clean(text).split())[:CHECKLIST_ITEM_CHARACTERS]

        kept = (
            wire.ChecklistItem(text=line(i.text), state=i.state) for i in items[:CHECKLIST_ITEMS]
        )
        self._report(wire.Checklist(attempt=self.number, items=tuple(kept)))

    def completed(self, prompt_ids: Sequence[str], answer: str) -> None:
        if self._failure or self._is_gone():
            return
        self.completed_a_turn = True
        self._unanswered.difference_update(prompt_ids)
        self._report(
            wire.TurnCompleted(attempt=self.number, prompts=tuple(prompt_ids), answer=answer)
        )
        took = duration(time.monotonic() - self._turn_began)
        self._transcript.show("good", " · ".join([f"Done in {took}", *_figures(self._turn_usage)]))
        self._turn_began, self._turn_usage = time.monotonic(), wire.Usage()

    def ended(self, ending: wire.Ending, detail: str, reset_at: float | None = None) -> None:
        if not (self._failure or self._stopping):
            self._failure = (ending, detail, reset_at)
            self._failed(self)

    async def _lost_a_refresh(self, detail: str) -> bool:
        """Tell whether a refresh token was refused only because a parallel run had spent it."""
        from forgebot_agents.drivers import limits

        if not (self._driver and limits.matches(detail, [limits.REFRESH_REFUSED])):
            return False
        profile = self._launch.agents[self.agent]
        env = self._context.environment(profile.env)
        return await self._context.homes.login_was_renewed(profile, env, self._began_at)

    def _send_prompt(self, prompt: wire.Prompt, *preamble: str) -> None:
        assert self._driver
        self._transcript.show("prompt", prompt.text)
        if not self._unanswered:
            self._heard_at = self._turn_began = time.monotonic()
        self._known.add(prompt.id)
        self._unanswered.add(prompt.id)
        if not self._stall_timer:
            self._watch_for_stall()
        try:
            self._driver.send(
                wire.Prompt(prompt.id, "\n\n".join([*filter(None, preamble), prompt.text]))
            )
        except Exception as error:
            self._broke(error)

    def _watch_for_stall(self, due_at: float | None = None) -> None:
        """End the attempt if a prompt is open and the agent has been silent for too long.

        Time in which the runner was frozen does not count, since it could hear nothing then.
        """
        self._stall_timer, limit = None, self._launch.stall_seconds
        if not (limit and self._unanswered):
            return
        now = time.monotonic()
        if due_at and now - due_at > FROZEN_SECONDS:
            self._heard_at = min(now, self._heard_at + now - due_at)
        if (left := self._heard_at + limit - now) > 0:
            # In steps, since only the part of a freeze that makes a timer late can be seen.
            pause, loop = min(left, limit / 4), asyncio.get_running_loop()
            self._stall_timer = loop.call_later(pause, self._watch_for_stall, now + pause)
        else:
            self.ended("stall", f"{self.agent} was silent for {duration(limit)}.")

    async def _run(self, driver: Driver) -> None:
        try:
            await driver.run()
        except FileNotFoundError as error:
            self.ended("launch", f"{self.agent} could not be started: {error}")
        except Exception as error:
            self._broke(error)
        else:
            self.ended("crash", f"{self.agent} exited without a word.")

    def _broke(self, error: Exception) -> None:
        self.ended("crash", f"The driver for {self.agent} failed: {error!r}")

    async def _stop(self) -> None:
        if self._driver and self._running:
            # Whatever the driver does wrong here, its processes are killed next.
            with suppress(Exception):
                async with asyncio.timeout(STOP_SECONDS):
                    await self._driver.stop()
                    await self._running
            self._running.cancel()
        await self._context.clear_processes()

    def _is_gone(self) -> bool:
        return self._stopping is not None and self._stopping.done()

    def _report_step(self, text: str) -> None:
        # It may come late, so unlike other reports it is no sign of life.
        if not self._is_gone():
            self._send(wire.Stepped(attempt=self.number, text=text))

    def _report(self, event: wire.Event) -> None:
        self.alive()
        if not self._is_gone():
            self._send(event)


def _tools_note(launch: wire.Launch, profile: Profile, setting: Setting) -> str:
    """Tell a built-in agent in a read-only run what it has to work with. Only the runner knows."""
    if not (launch.read_only and profile.built_in):
        return ""
    may_test = launch.may_test and setting.shell == "open"
    return _MAY_TEST if may_test else READ_ONLY_NOTES[setting.shell]


def _figures(usage: wire.Usage) -> list[str]:
    """Format the known tokens and cost for the transcript."""
    amounts = (
        (usage.input_tokens, "{:,} tokens in"),
        (usage.output_tokens, "{:,} out"),
        (usage.cost_usd, "${:.2f}"),
    )
    return [form.format(amount) for amount, form in amounts if amount is not None]
