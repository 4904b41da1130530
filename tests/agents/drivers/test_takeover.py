"""Each real agent's own interface, between two headless turns."""

import asyncio
import os
import threading
import time

import pytest

from forgebot_agents.drivers.terminal.pty import AgentTerminal
from tests.support.agent_clis import AGENTS, KEY
from tests.support.scripted_model import TOKENS_IN
from tests.support.waiting import eventually

pytestmark = [pytest.mark.parametrize("agent", AGENTS), pytest.mark.timeout(600)]

INPUT_BOX = {
    "claude": "shift+tab to cycle",
    "codex": "Ask Codex",
    "pi": "(auto)",
    "opencode": "ctrl+p",
    "gemini": "Type your message",
}


class Person:
    def __init__(self, setting, command):
        self.terminal = AgentTerminal(setting, command, lambda: None)

    async def see(self, *texts):
        try:
            await eventually(lambda: all(t in self.terminal.visible for t in texts), timeout=120)
        except AssertionError:
            pytest.fail(f"{texts} never showed on this screen:\n{self.terminal.visible}")

    async def enter(self, text, taken):
        self.terminal.type(b"\x1b[200~" + text.encode() + b"\x1b[201~")
        await self.see(text)
        # An interface that is still starting ignores Enter, and says nothing of it.
        deadline = time.monotonic() + 120
        while not taken():
            assert time.monotonic() < deadline, self.terminal.visible
            await asyncio.sleep(0.5)
            self.terminal.type(b"\r")

    async def work(self, agent, model, text, *on_screen):
        model.add({"when": text, "shell": "echo typed >> by-hand"}, {"say": f"Noted {len(text)}."})
        await self.see(INPUT_BOX[agent], *on_screen)
        await self.enter(text, lambda: model.saw(text))
        await self.see(f"Noted {len(text)}.")

    async def leave(self, agent, has_left):
        await self.enter("/exit" if agent in ("claude", "opencode") else "/quit", has_left)


async def work_in_its_interface(attempt, agent, model, text, *on_screen):
    person = Person(attempt.setting, attempt.driver.interactive())
    try:
        await person.work(agent, model, text, *on_screen)
        await person.leave(agent, lambda: person.terminal.status() is not None)
    finally:
        await person.terminal.close()
    await attempt.driver.after_interactive()


async def test_a_person_and_the_headless_agent_share_a_conversation(
    agent, real, model, monkeypatch
):
    """The person comes first, so that no headless run has answered a dialog for them."""
    real.sandbox()
    if agent == "claude":
        real.profile.env.update(ANTHROPIC_API_KEY=KEY, CLAUDE_CODE_OAUTH_TOKEN="")
        if os.geteuid() == 0:  # Only another uid gets the bypass mode, with its warning.
            real.sandbox("--unshare-user", "--uid", "1000")
            monkeypatch.setattr(os, "geteuid", lambda: 1000)
    opening = real.attempt()
    await work_in_its_interface(opening, agent, model, "The word is MANGO.")
    assert opening.conversation
    # As if it had begun earlier. Gemini CLI names its files by the minute, and trips over a second.
    for file in real.home.glob(".gemini/tmp/*/chats/session-*"):
        file.rename(file.with_name(f"session-2020{file.name.removeprefix('session-')[4:]}"))

    headless = real.attempt(opening.conversation)
    model.add({"shell": "echo headless >> by-hand"}, {"history": "MANGO", "say": "It was MANGO."})
    assert await headless.ask("Which word?") == "It was MANGO."
    assert headless.total("input_tokens") == 2 * TOKENS_IN
    model.add({"shell": "echo half-$((1+1))"}, {"hold": threading.Event(), "say": "Never said."})
    headless.send("This is interrupted.")
    await headless.until(lambda: model.saw("half-2") and "half-2" in headless.text("result"))
    await headless.stop()

    monkeypatch.undo()
    real.sandbox()
    takeover = real.attempt(opening.conversation)
    await work_in_its_interface(takeover, agent, model, "Now it is PAPAYA, too.", "It was MANGO.")
    assert takeover.conversation in (None, opening.conversation)

    after = real.attempt(opening.conversation)
    model.add({"history": "PAPAYA", "say": "Both."})
    assert await after.ask("And now?") == "Both."
    assert "Which word?" in model.turn_requests[-1].history
    assert "This is interrupted." in model.turn_requests[-1].history
    assert after.total("input_tokens") == TOKENS_IN
    assert (real.workspace / "by-hand").read_text().split() == ["typed", "headless", "typed"]

    # The process is up anyway, and each ending needs one of its own.
    model.add({"limit": {"kind": "auth"}})
    after.send("Be refused.")
    end = await after.end()
    assert end.ending == "login", end
    assert len(model.saw("Be refused.")) <= 3
