"""The manual's API keys and local model, on the real CLIs with no login."""

import json
import re
import subprocess
import tomllib

import pytest

from forgebot_agents.profiles import BUILT_IN
from tests.support import agent_clis
from tests.support.agent_clis import KEY
from tests.support.tools import CHECKOUT

PAGE = (CHECKOUT / "docs/guides/agents.md").read_text()
SECTION = PAGE.partition("## API keys and local models")[2].partition("\n## ")[0]
TABLES = tomllib.loads("".join(re.findall(r"```toml\n(.*?)```", SECTION, re.DOTALL)))["agents"]


@pytest.fixture(autouse=True)
def answer(model, offline):
    model.add({"say": "Hello."})


@pytest.mark.parametrize("name", ["claude", "pi", "opencode", "gemini"])
async def test_a_key_in_the_agents_env_is_enough(bench, model, name):
    table, bench.profile = TABLES[name], BUILT_IN[name]
    env = dict.fromkeys(table["env"], KEY)
    # All that is added sends the vendor's requests to the scripted model.
    if name == "claude":
        env["ANTHROPIC_BASE_URL"] = model.url
    elif name == "gemini":
        env["GOOGLE_GEMINI_BASE_URL"] = model.url
    elif name == "pi":
        (folder := bench.home / ".pi/agent").mkdir(parents=True)
        providers = {"anthropic": {"baseUrl": model.url}}
        (folder / "models.json").write_text(json.dumps({"providers": providers}))
        env["PI_OFFLINE"] = "1"
    else:
        agent_clis.configure(name, bench.home, model.url)
        (bench.home / ".config/opencode/opencode.json").unlink()
        env |= {"ANTHROPIC_BASE_URL": f"{model.url}/v1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    assert await bench.attempt(**table | {"env": env}).ask("Go.") == "Hello."
    assert model.keys == {KEY}


async def test_codex_uses_the_stored_key_and_not_the_one_in_its_env(bench, model):
    login = re.search(r"-Hu agent (.*) <", SECTION)[1].split()
    env = bench.installed.env(HOME=str(bench.home))
    subprocess.run(login, input=f"{KEY}\n".encode(), env=env, check=True)
    bench.profile = BUILT_IN["codex"]
    command = ("codex", "-c", f'openai_base_url="{model.url}/v1"')
    attempt = bench.attempt(command=command, env={"OPENAI_API_KEY": "ignored"})
    assert await attempt.ask("Go.") == "Hello."
    assert model.keys == {KEY}


async def test_a_local_model_needs_no_login(bench, model):
    table, bench.profile = TABLES["local"], BUILT_IN["codex"]
    command = tuple(word.replace("http://127.0.0.1:11434", model.url) for word in table["command"])
    assert await bench.attempt(**table | {"command": command}).ask("Go.") == "Hello."
    assert (model.turn_requests[0].body["model"], model.keys) == (table["model"], set())
