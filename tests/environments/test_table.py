"""Reading an `[environment]`, proposing one, and what its build is given."""

from pathlib import Path

import pytest

from forgebot.config import repo_file
from forgebot.config.settings import Policy
from forgebot.features.environments import builds, suggest
from forgebot.runs import build_rights
from forgebot_agents import wire
from forgebot_agents.chores.locked_workspace import WorkspaceRef
from forgebot_agents.environments.builder import launch_for
from forgebot_agents.profiles import Profile


def read(text):
    return repo_file.environment(repo_file.parse(text.encode())[0])


def test_a_table_reads_the_same_however_it_was_saved():
    text = """[environment]
        setup = [["uv", "sync"]]
        inputs = ["./uv.lock", "deps/"]
        path = [".venv/bin"]
        services = [["make", "worker"], { command = ["redis-server"], port = 6379 }]
    """
    assert read(text) == wire.Environment(
        setup=(("uv", "sync"),),
        inputs=("uv.lock", "deps"),
        path=(".venv/bin",),
        services=(wire.Service(("make", "worker")), wire.Service(("redis-server",), 6379)),
    )
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)
    assert read("# No environment") is None
    assert "**/package-lock.json" in read("[environment]").inputs
    assert read("[environment]\ninputs = []").inputs == ()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('setup = "uv sync"', "environment.setup: expected a list of up to 50 commands"),
        ('setup = ["uv", "sync"]', "environment.setup[0]: expected a program and its arguments"),
        ('setup = [["npm ci"]]', 'setup[0]: expected each word apart, such as ["npm", "ci"]'),
        ('setup = [["a", "&&", "b"]]', "setup[0]: expected one command"),
        ('setup = [["a"], []]', "setup[1]: expected a program"),
        ('setup = [["sleep", 1]]', "setup[0]: expected a program"),
        ('setup = [["a", "\\u0000"]]', "setup[0]: expected a program"),
        ("set_up = []", "environment.set_up: unknown key; did you mean setup?"),
        ('inputs = ["../x"]', "inputs[0]: expected the path of a file"),
        ('inputs = ["*.{a,b}"]', "inputs[0]: expected a glob"),
        ("inputs = [1]", "inputs[0]: expected the path of a file"),
        ('path = ["a:b"]', "path[0]: expected one folder"),
        ('path = ["$HOME/bin"]', "path[0]: expected one folder"),
        ('services = ["redis"]', 'services[0]: expected ["make", "worker"] or'),
        ("services = [{ port = 1 }]", "services[0].command: expected a program"),
        ('services = [{ command = ["a"], port = "1" }]', "services[0].port: expected a number"),
        ('services = [{ command = ["a"], prot = 1 }]', "did you mean port?"),
        ('services = [{command=["a"],port=1}, {command=["b"],port=1}]', "one service for port 1"),
        ("timeout_minutes = nan", "timeout_minutes: expected a number"),
    ],
)
def test_a_mistake_names_its_key_and_what_was_expected(line, complaint):
    with pytest.raises(repo_file.BadRepoFile) as raised:
        read(f"[environment]\n{line}")
    assert complaint in str(raised.value)


def test_setup_leaves_the_agent_time_within_a_short_run():
    assert builds.table_in({"environment": {}}, 180).timeout_seconds == 1200
    assert builds.table_in({"environment": {}}, 3).timeout_seconds == 60


@pytest.mark.parametrize(
    ("names", "last_command"),
    [
        ("uv.lock pyproject.toml", "uv sync --frozen --extra=test"),
        ("poetry.lock", "env POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --extras=test"),
        ("requirements.txt pyproject.toml", "pip install -r requirements.txt -e .[test]"),
        ("package.json package-lock.json", "npm ci"),
        ("package.json", "npm install --no-package-lock"),
        ("package.json pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
        ("package.json yarn.lock", "yarn install --frozen-lockfile"),
        ("package.json yarn.lock .yarnrc.yml", "yarn install --immutable"),
        ("Cargo.toml Cargo.lock", "cargo fetch --locked"),
        ("go.mod", "go mod download"),
    ],
)
def test_the_proposal_for_each_stack_is_a_valid_table(names, last_command):
    pyproject = b"[project.optional-dependencies]\ntest = []\ndocs = []"
    table = read(suggest.table_for(names.split(), pyproject))
    assert " ".join(table.setup[-1]) == last_command


def test_a_proposal_covers_several_stacks_or_none():
    table = read(suggest.table_for(["uv.lock", "yarn.lock"], b"\xff not TOML"))
    assert [command[0] for command in table.setup] == ["uv", "yarn"]
    assert table.path == (".venv/bin", "node_modules/.bin")
    assert suggest.table_for(["README.md", "pyproject.toml"], b"[tool.ruff]") is None


def test_a_build_gets_no_secret_and_public_hosts_only_where_people_may_open_them(monkeypatch):
    monkeypatch.setenv("HELD", "held-elsewhere")
    env = {"CI": "1", "NPM_TOKEN": "written-here", "INDEX": {"env": "HELD"}}
    policy = Policy.model_validate({"env": env, "network": ["a.test"]})
    rights = build_rights.issue(b"key", policy, "session")
    assert (rights.env, rights.network) == ({"CI": "1"}, ("a.test",))
    asking = policy.model_copy(update={"network_requests": True})
    assert build_rights.issue(b"key", asking, "session").network == ("a.test", "*")


@pytest.mark.parametrize(
    ("value", "is_given"),
    [
        ("https://ci:hunter2@pypi.test/simple", False),
        ("https://a.test/simple HTTPS://a-token@b.test/simple", False),
        ("redis://:hunter2@cache.test", False),
        ("postgres://app@127.0.0.1/app", True),
        ("https://npm.test:8443/@scope/name", True),
    ],
)
def test_a_build_gets_no_url_with_a_login(value, is_given):
    policy = Policy.model_validate({"env": {"INDEX": value}})
    assert ("INDEX" in build_rights.issue(b"key", policy, "session").env) == is_given


def test_a_build_does_not_see_a_login_that_an_agents_variable_has_moved():
    agents = [
        Profile(protocol="claude", command=(), env={"CLAUDE_CONFIG_DIR": "/etc/claude"}),
        Profile(protocol="codex", command=(), env={"CODEX_HOME": "tools/codex"}),
    ]
    launch = wire.Launch(
        **dict.fromkeys(("session", "thread", "location", "runner_token", "agent_token"), ""),
        gateway="http://127.0.0.1",
        checkout=WorkspaceRef("w", "repo", True).checkout,
        agents={},
        build=build_rights.issue(b"key", Policy(), "session", agents),
    )
    order = wire.BuildOrder(launch=launch, table=wire.Environment(), commit="c1")
    assert launch_for(order).hidden == ("/etc/claude", f"{Path.home()}/tools/codex")
