"""A stand-in for the runner: it starts drivers and records what they report."""

import asyncio
import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass

import msgspec
import pytest

from forgebot_agents import drivers
from forgebot_agents.profiles import BUILT_IN, Profile
from forgebot_agents.wire import Prompt
from tests.support import agent_clis
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import eventually

PATIENCE = 120


@dataclass
class End:
    ending: str
    detail: str
    reset_at: float | None


class Attempt:
    """A driver's listener."""

    def __init__(self, setting):
        self.setting = setting
        self.shown, self.takes, self.usages, self.turns, self.ends = [], [], [], [], []
        self.checklists = []
        self.conversation = None
        self.signs_of_life = 0
        self.driver = drivers.load(setting.profile.protocol)(setting, self)
        self.task = None

    def alive(self):
        self.signs_of_life += 1

    def show(self, kind, text):
        self.shown.append((kind, text))

    def conversing(self, conversation):
        self.conversation = conversation

    def taken(self, prompt_id):
        self.takes.append(prompt_id)

    def spent(self, usage):
        self.usages.append(usage)

    def checklist(self, items):
        self.checklists.append({item.text: item.state for item in items})

    def completed(self, prompt_ids, answer):
        self.turns.append((list(prompt_ids), answer))

    def ended(self, ending, detail, reset_at=None):
        self.ends.append(End(ending, detail, reset_at))

    @property
    def done(self):
        return [prompt for prompts, _ in self.turns for prompt in prompts]

    def total(self, field):
        known = [n for usage in self.usages if (n := getattr(usage, field)) is not None]
        return sum(known) if known else None

    def text(self, kind):
        return "\n".join(text for shown_kind, text in self.shown if shown_kind == kind)

    def send(self, text, prompt_id=None):
        prompt = Prompt(prompt_id or str(uuid.uuid4()), text)
        self.driver.send(prompt)
        self.task = self.task or asyncio.create_task(self.driver.run())
        return prompt.id

    async def until(self, condition):
        await eventually(lambda: condition() or self.ends or self.task.done(), timeout=PATIENCE)
        assert condition(), (self.ends, self.shown[-20:], self.task)

    async def answer(self, prompt_id):
        await self.until(lambda: prompt_id in self.done)
        return next(answer for prompts, answer in self.turns if prompt_id in prompts)

    async def ask(self, text):
        return await self.answer(self.send(text))

    async def end(self):
        await self.until(lambda: self.ends)
        await self.stop()
        return self.ends[0]

    async def stop(self):
        await self.driver.stop()
        if self.task:
            await self.task
        assert len(self.ends) <= 1
        assert len(set(self.takes)) == len(self.takes)
        assert len(set(self.done)) == len(self.done)
        assert set(self.done) <= set(self.takes)


class Bench:
    def __init__(self, folder, installed):
        self.home, self.workspace, self.scratch = (folder / n for n in ("home", "work", "scratch"))
        for made in (self.home, self.workspace, self.scratch):
            made.mkdir()
        subprocess.run(["git", "init", "-q", self.workspace], check=True, env=installed.env())
        self.installed = installed
        self.profile = None
        self.wrapper = []
        self.attempts = []

    def confine(self, command):
        if not shutil.which(command[0], path=self.installed.path):
            raise FileNotFoundError(command[0])
        return [*self.wrapper, *command]

    def sandbox(self, *options):
        """Private processes and a private /tmp, like the runner's sandbox."""
        folder = str(self.home.parent)
        self.wrapper = [str(self.installed.tools / "bwrap"), "--dev-bind", "/", "/"]
        self.wrapper += ["--tmpfs", "/tmp", "--bind", folder, folder, "--proc", "/proc"]
        self.wrapper += ["--unshare-pid", "--die-with-parent", *options, "--"]

    def attempt(self, conversation=None, read_only=False, tool_servers=(), **fields):
        profile = msgspec.structs.replace(self.profile, **fields)
        env = self.installed.env(HOME=str(self.home), TMPDIR=str(self.scratch), **profile.env)
        setting = drivers.Setting(
            profile=profile,
            workspace=self.workspace,
            scratch=self.scratch,
            env=env,
            conversation=conversation,
            read_only=read_only,
            confine=self.confine,
            tool_servers=dict(tool_servers),
        )
        self.attempts.append(Attempt(setting))
        return self.attempts[-1]

    def fake(self, protocol, source, *arguments, **options):
        """An attempt whose agent is a Python script."""
        script = self.home / f"agent{len(self.attempts)}.py"
        script.write_text(source)
        self.profile = Profile(protocol=protocol, command=(sys.executable, str(script), *arguments))
        return self.attempt(**options)


@pytest.fixture
async def bench(tmp_path, installed):
    made = Bench(tmp_path, installed)
    yield made
    for attempt in made.attempts:
        await attempt.stop()


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def real(bench, model, offline, agent):
    """The bench, set up for the real CLI that the test's `agent` parameter names."""
    table = agent_clis.configure(agent, bench.home, model.url)
    bench.profile = msgspec.structs.replace(BUILT_IN[agent], **table)
    return bench
