"""Points each of the real agent CLIs at the scripted model."""

import json

AGENTS = ("claude", "codex", "pi", "opencode", "gemini")
KEY = "dummy-key-of-more-than-twenty-characters"
PRICES = {"input": 3, "output": 15}
"""Dollars for a million tokens, for the agents that are told the price."""


def configure(name, home, model_url):
    """Write what the agent needs into a fresh home, and return its `[agents.NAME]` table."""
    return _AGENTS[name](home, model_url)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _claude(home, url):
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    # Only with a subscription's token does Claude Code know usage limits and their reset times.
    env = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_OAUTH_TOKEN": KEY, **dict.fromkeys(quiet, "1")}
    return {"env": env}


def _codex(home, url):
    config = f"""
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
plugins = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""
    _write(home / ".codex/config.toml", config)
    return {"model": "scripted", "env": {"SCRIPTED_KEY": KEY}}


def _pi(home, url):
    model = {
        "id": "scripted",
        "reasoning": True,
        "cost": {**PRICES, "cacheRead": 0, "cacheWrite": 0},
    }
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY}
    providers = {"scripted": {**provider, "models": [model]}}
    _write(home / ".pi/agent/models.json", json.dumps({"providers": providers}))
    return {"model": "scripted/scripted", "env": {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}}


def _opencode(home, url):
    variants = {level: {"reasoningEffort": level} for level in ("low", "high")}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"other": {}, "scripted": {"cost": PRICES, "variants": variants}},
    }
    config = {"model": "scripted/other", "share": "disabled", "provider": {"scripted": provider}}
    _write(home / ".config/opencode/opencode.json", json.dumps(config))
    env = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    # Half of a start goes to its catalogue of vendors' models, which no test uses.
    _write(catalogue := home / ".config/opencode/catalogue.json", "{}")
    env["OPENCODE_MODELS_PATH"] = str(catalogue)
    # Otherwise each start tries to download the library for plugins.
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    _write(home / ".config/opencode/package-lock.json", json.dumps(lock))
    (home / ".config/opencode/node_modules").mkdir(exist_ok=True)
    return {"model": "scripted/scripted", "env": env}


def _gemini(home, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _write(home / ".gemini/settings.json", json.dumps(settings))
    env = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}
    # Its second start in a home costs a third less with Node's cache.
    env["NODE_COMPILE_CACHE"] = str(home / ".cache/node")
    return {"model": "gemini-2.5-pro", "env": env}


_AGENTS = dict(zip(AGENTS, (_claude, _codex, _pi, _opencode, _gemini), strict=True))
