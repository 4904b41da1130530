import re
import subprocess
import tomllib

import pytest

from forgebot.config import agents, load, settings
from forgebot.errors import ConfigError
from forgebot_agents.profiles import Profile
from tests.support.tools import CHECKOUT

FORGE = """
[forges.home]
kind = "forgejo"
url = "https://git.example.org"
token = { file = "home.token" }
allowed_users = ["alice"]
allowed_repos = ["alice/*"]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, token=b"t0ken", encoding="utf-8"):
        (tmp_path / "home.token").write_bytes(token)
        (tmp_path / "forgebot.toml").write_bytes(text.encode(encoding))
        return load.load(tmp_path / "forgebot.toml")

    return read


def essence(loaded):
    forge = loaded.forges["home"]
    return forge.kind, forge.url, forge.token.value, forge.allowed_users, forge.allowed_repos


@pytest.mark.parametrize(
    ("text", "token"),
    [
        (FORGE.replace("\n", "\r\n"), b"t0ken\r\n"),
        ("\ufeff" + FORGE, b"\xef\xbb\xbft0ken"),
        (FORGE.replace('.org"', '.org/"'), b"t0ken\n"),
        (FORGE.replace("https://git", " HTTPS://Git"), b" t0ken \n\n"),
        (FORGE.replace("alice", "Alice").replace("s.home", "s.Home"), b"t0ken"),
        (FORGE.replace('"alice"', '"@alice"').replace("forgejo", "Forgejo"), b"t0ken"),
    ],
)
def test_a_file_as_people_save_it_loads_the_same(read, text, token):
    expected = ("forgejo", "https://git.example.org", "t0ken", ["alice"], ["alice/*"])
    assert essence(read(text, token)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "forges: missing"),
        ("[server", "not valid TOML"),
        (
            FORGE + "alowed_teams = []",
            "forges.home.alowed_teams: unknown key; did you mean allowed_",
        ),
        (FORGE + "[Server]", "Server: unknown key; did you mean server?"),
        (FORGE + "poll_seconds = '60'", "forges.home.poll_seconds: expected a number"),
        (FORGE + "poll_seconds = 0", "forges.home: set webhook_secret or poll_seconds"),
        (FORGE + "webhook_secret = ' '", "forges.home.webhook_secret: expected a secret that"),
        (FORGE + "webhook_secret = { env = 'UNSET' }", "variable UNSET is not set"),
        (FORGE + "webhook_secret = { file = 'none' }", "webhook_secret: cannot read /"),
        (FORGE + "webhook_secret = { path = 'x' }", 'webhook_secret: expected "text", { env'),
        (FORGE.replace("forgejo", "svn"), "forges.home.kind: expected 'forgejo', 'gitea'"),
        (FORGE.replace("https://", ""), "forges.home.url: expected a URL"),
        (FORGE.replace('["alice"]', "[]"), "allowed_users must name at least one"),
        (FORGE.replace('["alice"]', '["*"]'), "allowed_users[0]: expected one user's name"),
        (FORGE.replace('["alice"]', '"alice"'), "allowed_users: expected a list"),
        (FORGE.replace('["alice/*"]', "[]"), "allowed_repos: expected at least one"),
        (FORGE.replace("alice/*", "widgets"), 'allowed_repos[0]: expected "owner/name"'),
        (FORGE + FORGE.replace("s.home", "s.HOME"), "forges.HOME: the same name as home"),
        (FORGE + "[server]\nlisten = '8080'", "server.listen: expected HOST:PORT"),
        (FORGE + "[runs]\nsequence = ['cloud']", "runs.sequence: unknown agent 'cloud'; expected"),
        (FORGE + "[runs]\nsandbox = 'no'", 'runs.sandbox: expected "sealed", true or false'),
        (FORGE + "[hosts.local]\ncapacity = 0", "hosts.local.capacity: expected greater than 0"),
        (FORGE + "[agents.mine]\nprotocol = 'command'", "agents.mine.command: missing"),
        (FORGE + "[agents.x]\nprotocol = 'y'\ncommand = ['z']", "agents.x.protocol: expected one"),
        (FORGE + "[agents.claude]\neffort = 'huge'", "agents.claude.effort: expected one of low, "),
        (FORGE + "[agents.pi]\nmodels = ['a, b']", "agents.pi.models[0]: expected a model's name"),
        (FORGE + "[agents.gemini]\neffort = 'low'", "agents.gemini.effort: this agent takes none"),
        (FORGE + "[agents.x]\nprotocol = 'command'\ncommand = ['x']\neffort = '1'", "takes none"),
        (FORGE + "[agents.pi]\nlimit_patterns = ['(']", "expected a regular expression"),
        (FORGE + '[repos."alice/widgets"]', 'repos."alice/widgets": expected "forge:owner/name"'),
        (FORGE + '[repos."work:a/b"]', 'repos."work:a/b": unknown forge; expected home'),
    ],
)
def test_a_wrong_file_is_named_with_its_key_and_what_was_expected(read, tmp_path, text, expected):
    with pytest.raises(ConfigError, match=re.escape(expected)) as caught:
        read(text)
    assert str(caught.value).startswith(f"{tmp_path}/forgebot.toml: ")


def test_other_encodings_are_named(read):
    with pytest.raises(ConfigError, match="not UTF-8"):
        read(FORGE, encoding="utf-16")
    with pytest.raises(ConfigError, match=r"home\.token is not UTF-8"):
        read(FORGE, "t0ken".encode("utf-16"))


def test_secrets_are_never_shown(read):
    with pytest.raises(ConfigError, match="one word") as caught:
        read(FORGE, b"t0ken\nand more")
    assert "t0ken" not in str(caught.value) + repr(read(FORGE + "webhook_secret = 't0ken'"))


def test_a_later_repository_table_wins(read):
    loaded = read(f"""{FORGE}
        [runs]
        timeout_minutes = 5
        env = {{ A = "1" }}
        [repos."home:alice/*"]
        sequence = ["pi"]
        sandbox = false
        [repos."*:Alice/widgets"]
        sequence = ["claude"]
        env = {{ B = "2" }}
    """)
    policy = loaded.policy("home", "ALICE/widgets")
    assert (policy.sequence, policy.sandbox, policy.timeout_minutes) == (["claude"], False, 5)
    assert agents.revealed(policy.env) == {"A": "1", "B": "2"}
    assert loaded.policy("home", "alice/other").sequence == ["pi"]
    assert loaded.policy("home", "bob/widgets") == loaded.runs


def test_a_table_overrides_a_built_in_profile(read):
    loaded = read(f"""{FORGE}
        [agents.claude]
        effort = "high"
        model = "sonnet"
        env = {{ CI = "true", MY_API_KEY = "abcd", OTHER = {{ file = "home.token" }} }}
    """)
    claude = agents.profiles(loaded)["claude"]
    assert claude.effort == "high"
    assert (claude.protocol, claude.model, claude.steers) == ("claude", "sonnet", True)
    assert list(agents.secret_values(loaded.agents["claude"].env)) == ["abcd", "t0ken"]


def test_every_field_of_a_profile_is_a_setting():
    assert set(settings.AgentSettings.model_fields) == {*Profile.__struct_fields__, "context"}


@pytest.mark.parametrize("name", ["forgebot.toml", "forgebot-full.toml"])
def test_the_examples_load(name):
    assert load.load(CHECKOUT / "config" / name, with_secrets=False).forges


def test_the_reference_lists_every_setting():
    page = (CHECKOUT / "docs/reference/configuration.md").read_text()
    sections = dict(re.findall(r"^## `\[+(\w+)[^\n]*\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    assert set(sections) == set(settings.Settings.model_fields)
    for name, text in sections.items():
        rows = dict(re.findall(r"^\| `(\w+)` \| ([^|]*) \|", text, re.M))
        fields = {} if name == "repos" else load._TABLES[name].model_fields
        assert set(rows) == set(fields)
        for key, shown in rows.items():
            default = fields[key].default
            if shown.startswith("`"):
                value = tomllib.loads(f"v = {shown.strip('`')}")["v"]
                assert value in (default, str(default)), key
            else:
                assert fields[key].is_required() or not default, key


def test_check_says_what_is_wrong_without_a_traceback(installed, tmp_path):
    (tmp_path / "forgebot.toml").write_text(FORGE)
    command = [installed.bin / "forgebot", "check"]
    options = {"cwd": tmp_path, "env": installed.env(), "capture_output": True, "text": True}
    wrong = subprocess.run(command, **options)
    assert wrong.returncode == 1
    assert wrong.stderr == (
        "forgebot: forgebot.toml: forges.home.token: "
        f"cannot read {tmp_path}/home.token: No such file or directory\n"
    )
    (tmp_path / "home.token").write_text("t0ken")
    assert "is valid" in subprocess.run(command, check=True, **options).stdout


def test_a_config_for_forge_bot_is_recognised_and_each_key_is_in_the_manual(tmp_path):
    tables = "forgejo", "policy", "session", "poller", "capacity", "agents.codex"
    text = 'bind = "0.0.0.0:8080"\nagent_sequence = ["codex"]\n'
    (path := tmp_path / "old.toml").write_text(text + "".join(f"[{t}]\n" for t in tables))
    with pytest.raises(
        ConfigError, match=r"config for forge-bot.*docs/guides/migrating\.md"
    ) as error:
        load.load(path)
    assert "\n" not in str(error.value)
    manual = (CHECKOUT / "docs/guides/migrating.md").read_text()
    for key in ("bind", "agent_sequence", *(f"[{name}]" for name in tables[:-1]), "[agents.X]"):
        assert f"| `{key}" in manual


@pytest.mark.parametrize("text", ["[forgejo]\n", f"{FORGE}[poller]\n[session]\n"])
def test_so_is_a_short_one_and_one_that_is_half_carried_over(read, text):
    with pytest.raises(ConfigError, match="config for forge-bot"):
        read(text)


def test_what_the_manual_gives_in_place_of_forge_bots_keys_is_valid(read):
    loaded = read(f"""{FORGE}webhook_secret = "s3cret"
        poll_seconds = 0
        [server]
        listen = "0.0.0.0:8080"
        [runs]
        sequence = ["codex", "mine"]
        [hosts.local]
        capacity = 2
        [agents.codex]
        limit_patterns = ["out of credit"]
        [agents.mine]
        protocol = "command"
        command = ["my-agent", "--yes"]
    """)
    assert (list(loaded.hosts), loaded.hosts["local"].capacity) == (["local"], 2)
