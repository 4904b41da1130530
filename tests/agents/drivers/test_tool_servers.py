"""Each driver hands its real CLI the room's tools. Claude Code and Codex are in tests/rooms."""

import pytest

from tests.rooms.rig import running


@pytest.mark.parametrize("agent", ["pi", "opencode", "gemini"])
async def test_the_agent_calls_a_tool_of_the_room(real, model, tmp_path, installed):
    async with running(tmp_path, room=True) as rig:
        await rig.listen()
        run = await rig.begin_run(1)
        model.add(
            {"tool": "claim_files", "input": {"paths": ["a.py"]}},
            {"when": "Granted", "say": "It is mine."},
        )
        env = {"FORGEBOT_GATEWAY": rig.internal_url, "FORGEBOT_TOKEN": run.token}
        servers = {"room": (str(installed.bin / "forgebot-agent"), "room", "--mcp")}
        attempt = real.attempt(tool_servers=servers, env=real.profile.env | env)
        assert await attempt.ask("Go.") == "It is mine."
        assert (await run.get_room_state())["claims"][0]["holder"] == "issue-1"
