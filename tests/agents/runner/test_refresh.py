"""The real agents with an expired login, whose refresh token the vendor refuses."""

import base64
import json
import time
from http.server import BaseHTTPRequestHandler

import msgspec
import pytest

from forgebot_agents import wire
from forgebot_agents.profiles import AGENTS, BUILT_IN
from tests.sealing.servers import Site, certificate_for
from tests.support import agent_clis
from tests.support.scripted_model import ScriptedModel


class Refusal(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.meanwhile()
        self.send_response(400)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := b'{"error": "invalid_grant"}')))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def vendor(offline, public_tmp):
    """The vendors' sign-in servers. An agent with `env` reaches this one in their place."""
    certificate = certificate_for(public_tmp, "platform.claude.com", "auth.openai.com")
    with Site(certificate) as site, Site(behind=site) as proxy:
        site.RequestHandlerClass, site.meanwhile = Refusal, lambda: None
        site.env = {
            "HTTPS_PROXY": proxy.url,
            "NO_PROXY": "127.0.0.1",
            "NODE_EXTRA_CA_CERTS": str(certificate),
        }
        with Site() as plain:  # Codex can be told the address.
            plain.RequestHandlerClass, plain.meanwhile = Refusal, lambda: site.meanwhile()
            site.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = plain.url
            yield site


@pytest.fixture
def model(offline):
    with ScriptedModel([{"limit": {"kind": "auth"}}]) as scripted:
        yield scripted


def save_login(home, agent, refresh):
    claims = base64.urlsafe_b64encode(b'{"exp": 1000}').decode().rstrip("=")
    access = f"e30.{claims}.unsigned"
    oauth = {"type": "oauth", "access": access, "refresh": refresh, "expires": 1}
    claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": 1}
    codex = {"id_token": access, "access_token": access, "refresh_token": refresh}
    login = {
        "claude": {"claudeAiOauth": claude | {"scopes": ["user:inference", "user:profile"]}},
        "codex": {"tokens": codex | {"account_id": "a"}, "last_refresh": "2020-01-01T00:00:00Z"},
        "pi": {"anthropic": oauth},
        "opencode": {"openai": oauth},
    }[agent]
    folder = AGENTS[agent].state_folders[0]
    (home / folder.path).mkdir(parents=True, exist_ok=True)
    (home / folder.path / folder.login).write_text(json.dumps(login))


def on_a_subscription(home, agent, model, vendor):
    """Return the profile of an agent that has only a stored login."""
    table = agent_clis.configure(agent, home, model.url)
    save_login(home, agent, f"first-{agent_clis.KEY}")
    table["env"] |= vendor.env
    if agent == "claude":
        del table["env"]["CLAUDE_CODE_OAUTH_TOKEN"]
    elif agent == "codex":
        path = home / ".codex/config.toml"
        config = path.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true")
        path.write_text(f'chatgpt_base_url = "{model.url}"\n{config}')
    elif agent == "pi":
        table["model"] = "anthropic/claude-sonnet-4-5"
    else:
        provider = {"openai": {"npm": "@ai-sdk/openai", "models": {"gpt-5.5": {}}}}
        table["env"]["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": provider})
        table["model"] = "openai/gpt-5.5"
    return msgspec.structs.replace(BUILT_IN[agent], **table)


@pytest.mark.parametrize("agent", ["claude", "codex", "pi", "opencode"])
def test_a_token_that_another_run_has_just_spent_is_no_dead_login(world, model, vendor, agent):
    profile = on_a_subscription(world.home, agent, model, vendor)
    vendor.meanwhile = lambda: save_login(world.home, agent, f"second-{agent_clis.KEY}")
    run = world.start(agents={agent: profile}, read_only=True)
    run.begin("Go.", agent=agent)
    end = run.event(wire.AttemptEnded)
    assert end.ending == "unavailable", end
    assert end.reset_at < time.time() + 10


def test_a_refused_token_is_a_dead_login(world, model, vendor):
    # Claude Code then writes its login file, with no tokens, which is no renewal.
    run = world.start(agents={"claude": on_a_subscription(world.home, "claude", model, vendor)})
    run.begin("Go.", agent="claude")
    end = run.event(wire.AttemptEnded)
    assert (end.ending, "could not be refreshed" in end.detail) == ("login", True), end
