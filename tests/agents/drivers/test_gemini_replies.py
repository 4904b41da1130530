"""Reading why a reply ended from Gemini CLI's telemetry, and leaving an operator's alone."""

import asyncio
import json

import pytest

from forgebot_agents.drivers.acp import gemini_replies
from forgebot_agents.drivers.acp.gemini_replies import FAULTS, ReplyLog, has_own_telemetry
from forgebot_agents.drivers.fields import Fields
from tests.support.agent_clis import KEY

TEXT = {"sessionUpdate": "agent_message_chunk"}
ENDED = {"sessionUpdate": "usage_update", "used": 110}


def entry(reason, tokens_in=100, role="main", session="ours"):
    attributes = {
        "event.name": "gemini_cli.api_response",
        "session.id": session,
        "role": role,
        "input_token_count": tokens_in,
        "output_token_count": 10,
        "finish_reasons": ["stop", reason, "stop"],
    }
    return json.dumps({"attributes": attributes}, indent=2) + "\n"


def after(tmp_path, updates, written):
    log = ReplyLog(tmp_path)
    log.session = "ours"
    log.path.write_text(written)
    for update in updates:
        log.note(Fields(update))
    return log


@pytest.mark.parametrize(
    ("updates", "earlier"),
    [
        pytest.param([ENDED, TEXT, ENDED], entry("error"), id="an earlier reply"),
        pytest.param([TEXT, TEXT, ENDED], entry("error", 90), id="a reply that broke off"),
        pytest.param([ENDED, TEXT], entry("error"), id="a last reply without figures"),
        pytest.param([TEXT, ENDED], entry("error", role="subagent"), id="a subagent"),
        pytest.param([TEXT, ENDED], entry("error", session="other"), id="another Gemini CLI"),
        pytest.param([TEXT, ENDED], '"gemini_cli.api_response"\n}\n', id="damage"),
    ],
)
@pytest.mark.parametrize("reason", ["stop", "length"])
async def test_the_last_replys_entry_is_waited_for(tmp_path, updates, earlier, reason):
    log = after(tmp_path, updates, earlier + entry(reason)[:50])
    fault = asyncio.create_task(log.take_fault())
    await asyncio.sleep(0)
    assert not fault.done()
    log.path.write_text(earlier + entry(reason))
    assert await fault == FAULTS.get(reason, "")
    assert await log.take_fault() == ""


async def test_an_entry_that_never_comes_leaves_the_ending_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(gemini_replies, "WAIT_SECONDS", 0)
    assert await after(tmp_path, [TEXT, ENDED], "").take_fault() is None


def test_an_operators_telemetry_is_found_wherever_it_is_turned_on(tmp_path):
    env = {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(tmp_path / "system.json")}
    assert not has_own_telemetry(env, tmp_path)
    # Each overrides those before it.
    for name, on in [("system-defaults", True), ("settings", False), ("system", True)]:
        telemetry = json.dumps({"otlpEndpoint": "http://localhost", "enabled": on})
        (tmp_path / f"{name}.json").write_text(f'// Ours\n{{/* " */ "telemetry": {telemetry}}}')
        assert has_own_telemetry(env, tmp_path) == on
    assert not has_own_telemetry(env | {"GEMINI_TELEMETRY_ENABLED": "false"}, tmp_path)
    (tmp_path / "system.json").write_text("[")
    assert not has_own_telemetry(env, tmp_path)
    assert has_own_telemetry(env | {"GEMINI_TELEMETRY_ENABLED": "1"}, tmp_path)
    (tmp_path / ".env").write_text("A=b\nGEMINI_TELEMETRY_ENABLED=true\n")
    assert has_own_telemetry(env, tmp_path)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("agent", ["gemini"])
async def test_with_a_google_sign_in_a_blocked_reply_is_no_success(real, model):
    settings = real.home / ".gemini/settings.json"
    settings.write_text(settings.read_text().replace("gemini-api-key", "oauth-personal"))
    env = {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": KEY}
    env |= {"CODE_ASSIST_ENDPOINT": model.url, "https_proxy": model.url, "no_proxy": "127.0.0.1"}
    attempt = real.attempt(env=env)
    model.add({"say": "Whole."})
    assert await attempt.ask("Go.") == "Whole."
    # The first reply's entry is in the file long before the last one's.
    model.add({"shell": "sleep 1.2"}, {"say": "The first half", "finish": "blocked"})
    blocked = attempt.send("Again.")
    end = await attempt.end()
    assert (end.ending, blocked in attempt.done) == ("failure", False)
    assert end.detail.endswith("blocked by a content filter. It ended:\nThe first half")
    assert model.turn_requests[-1].path == "/v1internal:streamGenerateContent"
    assert "did not log" not in attempt.text("notice")
