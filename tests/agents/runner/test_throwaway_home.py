"""A read-only run's home: what it shows, what it forgets and what outlives it."""

import base64
import json

import pytest

from forgebot_agents.profiles import AGENTS
from forgebot_agents.sandbox.home import ThrowawayHome
from forgebot_agents.sandbox.login import SharedLogin, with_refreshed_tokens
from forgebot_agents.storage import WorkspacePaths
from forgebot_agents.wire import Checkout

LOGINS = {
    "claude": '{"claudeAiOauth": {"accessToken": "aN", "refreshToken": "rN", "expiresAt": N}}',
    "codex": """{"OPENAI_API_KEY": null, "last_refresh": "N",
        "tokens": {"id_token": "iN", "access_token": "aN", "refresh_token": "rN"}}""",
    "pi": '{"anthropic": {"type": "oauth", "access": "aN", "refresh": "rN", "expires": N}}',
    "opencode": '{"openai": {"type": "oauth", "access": "aN", "refresh": "rN", "expires": N}}',
    "gemini": '{"access_token": "aN", "refresh_token": "rN", "id_token": "iN", "expiry_date": N}',
}


def login(agent, number):
    return LOGINS[agent].replace('N"', f'{number}"').replace("N}", f"{number}}}")


def put(path, text):
    """As agents do it: a new file, renamed over the old."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_name("draft")).write_text(text)
    draft.replace(path)


def open_home(home, agent="codex", env=(), hidden=()):
    names = dict.fromkeys(("remote", "default_branch", "branch", "author_name", "author_email"), "")
    paths = WorkspacePaths(home, Checkout(workspace="7-apart", cache="c", **names))
    made = ThrowawayHome(paths, AGENTS[agent].state_folders, dict(env), hidden)
    return made, {rule.path: rule.source for rule in made.rules}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_refresh_on_either_side_reaches_the_other(tmp_path, agent):
    folder = AGENTS[agent].state_folders[0]
    put(real := tmp_path / folder.path / folder.login, login(agent, 1))
    home, sources = open_home(tmp_path, agent)
    copy, [shared] = sources[real.parent] / folder.login, home.logins
    assert copy.read_text() == login(agent, 1)

    put(real, login(agent, 2))
    shared.sync()
    assert copy.read_text() == login(agent, 2)

    copy.write_text(login(agent, 3)[:20])
    shared.sync()
    assert real.read_text() == login(agent, 2)
    put(copy, login(agent, 3))
    home.close()
    assert json.loads(real.read_text()) == json.loads(login(agent, 3))
    assert real.stat().st_mode & 0o777 == 0o600
    assert not copy.exists()


@pytest.mark.parametrize(
    "after",
    [
        {},
        [],
        {"a": {"key": "k", "refresh": ""}},
        {"a": {"key": "k", "refresh": "r" * 10_000, "id": "another"}},
        {"a": {"key": "!a command", "refresh": {"x": 1}}},
        {"a": {"key": "k", "refresh": "r", "access": "new"}, "b": {"refresh": "new"}},
    ],
)
def test_nothing_but_a_refresh_leaves_the_run(after):
    real = {"a": {"key": "k", "refresh": "r", "id": "ours"}}
    assert with_refreshed_tokens(real, real, after) == real


def test_a_refresh_mends_a_login_that_the_loser_of_a_race_has_emptied():
    emptied, before, after = ({"refreshToken": token} for token in ("", "r1", "r2"))
    assert with_refreshed_tokens(emptied, before, after) == after
    assert with_refreshed_tokens(emptied, before, before) == emptied


def jwt(subject, nonce):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject, "jti": nonce}).encode())
    return f"head.{claims.decode().rstrip('=')}.signature"


@pytest.mark.parametrize(
    ("change", "is_taken"),
    [
        ({"access_token": jwt("ours", 2)}, True),
        ({"access_token": jwt("theirs", 2)}, False),
        ({"access_token": "opaque"}, False),
        ({"account_id": "theirs"}, False),
    ],
)
def test_another_accounts_tokens_are_not_taken(change, is_taken):
    real = {"access_token": jwt("ours", 1), "refresh_token": "r1", "account_id": "ours"}
    after = real | {"refresh_token": "r2"} | change
    assert with_refreshed_tokens(real, real, after) == (after if is_taken else real)


def test_two_providers_refreshed_at_once_are_both_kept(tmp_path):
    def both(a, b):
        return {"a": {"refresh": a}, "b": {"refresh": b}}

    real, copy = tmp_path / "real", tmp_path / "copy"
    put(real, json.dumps(both("1", "1")))
    shared = SharedLogin(real, copy)
    put(real, json.dumps(both("2", "1")))
    put(copy, json.dumps(both("1", "2")))
    shared.sync()
    assert json.loads(real.read_text()) == json.loads(copy.read_text()) == both("2", "2")


def test_a_link_in_the_place_of_the_copy_is_not_followed(tmp_path):
    real, copy, other = tmp_path / "real", tmp_path / "copy", tmp_path / "other"
    put(real, login("pi", 1))
    put(other, login("pi", 2))
    shared = SharedLogin(real, copy)
    copy.unlink()
    copy.symlink_to(other)
    shared.sync()
    assert real.read_text() == login("pi", 1)


def test_settings_come_in_and_only_conversations_stay(tmp_path):
    codex = tmp_path / "moved"
    for name in ("config.toml", "skills/a", "sessions/others", "history.jsonl", "secret"):
        put(codex / name, "real")
    for name in (".gitconfig", ".cache/a", "tools/a"):
        put(tmp_path / name, "real")
    options = {"env": {"CODEX_HOME": str(codex)}, "hidden": [str(codex / "secret")]}
    home, sources = open_home(tmp_path, **options)
    assert [path.name for path in sources[codex].iterdir()] == ["config.toml"]
    assert [path.name for path in sources[tmp_path].iterdir()] == [".gitconfig"]
    mounted = {rule.path for rule in home.rules if rule.access == "read"}
    assert mounted >= {codex / "skills", tmp_path / "tools"}
    assert not mounted & {codex / "sessions", tmp_path / ".cache"}

    for name in ("config.toml", "hooks/a", "sessions/mine"):
        put(sources[codex] / name, "changed")
    open_home(tmp_path, **options)  # As after a killed runner, which closes nothing.
    files = {p.name: p.read_text() for p in sources[codex].rglob("*") if p.is_file()}
    assert files == {"config.toml": "real", "mine": "changed"}
