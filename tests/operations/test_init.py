"""What `init` refuses before it looks at the machine, and the config that it writes."""

import tomllib

import pytest
from typer.testing import CliRunner

from forgebot.cli import app
from forgebot.config.settings import Policy
from forgebot.errors import ForgebotError
from forgebot.ops.install.answers import Answers


def test_a_wrong_answer_is_refused_with_its_cause(site, tmp_path):
    alice, bot = site.create_user("alice"), site.create_bot()
    weak = site.gitea.create_token(bot.login, ["read:user", "write:issue"])
    right = ["--url", site.url, "--user", alice.login, "--token-file", "-"]
    for options, token, cause in (
        (right, "not-the-token", "token is wrong"),
        (right, weak, "lacks write:repository"),
        (right, alice.token, "never answers itself"),
        ([*right, "--user", "nobody-here"], bot.token, "no user or team called nobody-here"),
        ([*right, "--url", f"{site.url}/alice/widgets"], bot.token, "not a repository's"),
        ([*right, "--agent", "clod"], bot.token, "unknown agent 'clod'"),
        ([*right, "--name", "my forge"], bot.token, 'forges."my forge"'),
        ([], "", "give --url"),
    ):
        command = ["-c", str(tmp_path / "forgebot.toml"), "init", "--dry-run", *options]
        done = CliRunner().invoke(app, command, input=token)
        assert isinstance(done.exception, ForgebotError)
        assert cause in f"{done.output}{done.exception}"
        assert "Would" not in done.output


@pytest.mark.parametrize("name", ["Home", "my-forge"])
def test_the_first_config_can_be_edited_as_the_manual_shows(name):
    text = Answers(name, "gitea", "http://forge", "t", ["alice"], ["a/*"], [], {}).text()
    edited = tomllib.loads(text.partition("\n\n")[2].replace("\n# ", "\n"))
    assert edited["server"]["public_url"] == "https://bot.example.org"
    recommended = {"sandbox": "sealed", "network_requests": True, "conflict_rounds": 1}
    assert tomllib.loads(text)["runs"] == recommended
    assert Policy.model_validate(edited["runs"]).sequence == ["claude", "codex"]
    assert edited["forges"][name.lower()]["token"] == {"file": f"{name.lower()}.token"}
