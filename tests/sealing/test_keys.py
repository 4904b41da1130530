"""What a sealed run is told of its providers and keys, and which requests get the real ones."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from forgebot_agents import environment, wire
from forgebot_agents.network import answers, routes
from forgebot_agents.network.plan import Plan, placeholder
from forgebot_agents.network.providers import VENDORS
from forgebot_agents.profiles import BUILT_IN

KEYS = {name: f"real-{name}" for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")}
NAMES = ("workspace", "cache", "remote", "default_branch", "branch", "author_name", "author_email")


def plan(home, env=(), files=(), **agents):
    for name, text in dict(files).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    launch = wire.Launch(
        **dict.fromkeys(("session", "thread", "location", "runner_token", "agent_token"), "x"),
        gateway="https://gateway.example.org",
        checkout=wire.Checkout(**dict.fromkeys(NAMES, "x")),
        agents=BUILT_IN | agents,
        env=dict(env),
        sealed=True,
    )
    return Plan(launch, {"HOME": str(home)})


def hosts(planned, agent):
    return {host.label for host in planned.agents[agent].hosts}


def keys(planned, agent):
    return {key for each in planned.agents[agent].keyed for key in each.keys.values()}


def test_shared_keys_go_only_to_the_providers_of_the_agent_at_work(tmp_path):
    planned = plan(tmp_path, KEYS | {"CLAUDE_CODE_OAUTH_TOKEN": "token", "CI": "true"})
    assert b"real-" not in msgspec.json.encode(planned.launch)
    assert planned.launch.env["CI"] == "true"
    assert keys(planned, "claude") == {"real-ANTHROPIC_API_KEY"}
    assert keys(planned, "codex") == {"real-OPENAI_API_KEY"}
    assert keys(planned, "pi") == keys(planned, "opencode") == set(KEYS.values())
    assert hosts(planned, "gemini") == {"generativelanguage.googleapis.com"}
    envs = {"setup": planned.launch.env} | {n: p.env for n, p in planned.launch.agents.items()}
    assert [name for name, env in envs.items() if "CLAUDE_CODE_OAUTH_TOKEN" in env] == ["claude"]


def test_a_remote_gateway_is_reached_through_the_runs_proxy(tmp_path):
    launch = plan(tmp_path, {"no_proxy": "*", "https_proxy": "http://host.test"}).launch
    checkout = replace(launch.checkout, remote=f"{launch.gateway}/git/a/b.git")
    env = environment.for_run(replace(launch, checkout=checkout), {"PATH": "/bin"}, tmp_path, {})
    assert env["no_proxy"] == "localhost,127.0.0.1,::1"
    assert env["https_proxy"] == env["FORGEBOT_PROXY"] == "http://127.0.0.1:61080"


def test_a_stored_login_opens_its_own_hosts_and_is_never_relayed(tmp_path):
    files = {".codex/auth.json": '{"tokens": {}}', ".pi/agent/auth.json": '{"anthropic": {}}'}
    planned = plan(tmp_path, KEYS, files)
    assert {"chatgpt.com", "auth.openai.com"} <= hosts(planned, "codex")
    assert not keys(planned, "codex")
    assert "platform.claude.com" in hosts(planned, "pi")
    assert "anthropic" not in planned.agents["pi"].base_urls
    assert b"real-" not in msgspec.json.encode(planned.launch)


def test_base_urls_count_wherever_the_agent_takes_them_from(tmp_path):
    opencode = """\ufeff{ // Ours\r
    "provider": {"acme": {"options": {"baseURL": "https://o.test/v1", "apiKey": "{env:ACME}", // !
    }}}}"""
    files = {
        ".config/opencode/opencode.jsonc": opencode,
        ".gemini/.env": 'GOOGLE_GEMINI_BASE_URL="https://g.test"\r\n',
        ".claude/settings.json": "{not json",
    }
    table = 'model_providers.local={name="local", base_url="http://127.0.0.1:11434/v1"}'
    local = replace(BUILT_IN["codex"], command=("codex", "-c", "model_provider=local", "-c", table))
    vertex = replace(
        BUILT_IN["claude"], env={"ANTHROPIC_VERTEX_BASE_URL": "https://v.test"}, network=("n.test",)
    )
    env = {"ACME": "real-acme", "OPENCODE_CONFIG_CONTENT": '{"share": "disabled"}'}
    planned = plan(tmp_path, env, files, local=local, vertex=vertex)
    assert hosts(planned, "opencode") == {"o.test"}
    assert hosts(planned, "gemini") == {"g.test"}
    assert hosts(planned, "local") == {"127.0.0.1:11434"}
    assert {"v.test", "n.test", "api.anthropic.com"} <= hosts(planned, "vertex")
    assert planned.launch.env["ACME"] == placeholder("ACME")
    moved = {"acme": {"options": {"baseURL": planned.agents["opencode"].base_urls["acme"]}}}
    config = json.loads(planned.launch.agents["opencode"].env["OPENCODE_CONFIG_CONTENT"])
    assert config == {"share": "disabled", "provider": moved}


@pytest.mark.parametrize(
    ("vendor", "request_line", "expected"),
    [
        ("anthropic", "POST /v1/messages?beta=true", True),
        ("anthropic", "POST /v1/messages/count_tokens", True),
        ("anthropic", "GET /v1/models", True),
        ("anthropic", "POST /v1/messages/batches", False),
        ("anthropic", "POST /v1/files", False),
        ("anthropic", "GET /v1/organizations/api_keys", False),
        ("anthropic", "POST /v1/files/../messages", False),
        ("anthropic", "GET /v1/models/..", False),
        ("anthropic", "GET /v1/models/a%2f..%2ffiles", False),
        ("anthropic", "POST http://other.test/v1/messages", False),
        ("openai", "POST /v1/responses", True),
        ("openai", "GET /v1/chat/completions", False),
        ("openai", "GET /v1/models/mine?_method=DELETE", False),
        ("google", "GET /v1beta/models/mine?%24http%4Dethod=DELETE", False),
        ("openai", "DELETE /v1/models/mine", False),
        ("openrouter", "POST /v1/chat/completions", False),
        ("openrouter", "POST /api/v1/chat/completions", True),
        ("google", "POST /v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", True),
        ("google", "POST /upload/v1beta/files", False),
    ],
)
def test_only_model_routes_get_the_key(vendor, request_line, expected):
    assert routes.is_model_route(VENDORS[vendor], *request_line.split()) is expected


def test_a_described_key_has_its_own_routes():
    provider = VENDORS["openai"]._replace(routes=("/deployments/*/chat",))
    assert routes.is_model_route(provider, "POST", "/v1/deployments/a/chat")
    assert not routes.is_model_route(provider, "POST", "/v1/deployments/../../keys/chat")
    assert not routes.is_model_route(provider, "POST", "/v1/responses")


LONG_KEY = "sk-0123456789abcdefghijklmnopqrstuvwxyz"


def passed_on(status, content_type, *pieces, key=LONG_KEY):
    mask = answers.KeyMasks([key]).for_body(status, content_type)
    return [*(mask.feed(piece.encode()) for piece in pieces), mask.feed(b"", final=True)]


@pytest.mark.parametrize("padding", ["", "a\n", "." * answers.BLOCK], ids=len)
def test_the_pieces_of_an_answer_do_not_tell_a_right_guess_from_a_wrong_one(padding):
    right, wrong = (
        passed_on(400, b"", padding + guess, " is unknown") for guess in ("sk-0", "sk-1")
    )
    assert list(map(len, right)) == list(map(len, wrong))
    assert b"".join(right) == f"{padding}sk-0 is unknown".encode()


def test_a_stream_is_masked_and_each_event_goes_on_at_once():
    pieces = "data: s\n\n", f"data: {LONG_KEY[:9]}", f"{LONG_KEY[9:]}\n\n"
    expected = [b"data: s\n\n", b"", b"data: [masked]\n\n", b""]
    assert passed_on(200, b"text/event-stream", *pieces) == expected
    assert passed_on(200, b"application/json", "not-needed", key="not-needed")[-1] == b"not-needed"
    assert answers.KeyMasks([LONG_KEY]).for_body(200, b"application/octet-stream") is None


def test_the_key_goes_only_where_a_key_belongs():
    given = [(b"Authorization", b"Bearer P"), (b"X-Api-Key", b"echo P"), (b"User-Agent", b"P")]
    sent = list(routes.with_keys(given, VENDORS["openai"], {"P": "real"}))
    assert sent == [(b"Authorization", b"Bearer real"), *given[1:]]
