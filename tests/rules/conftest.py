import pytest

from forgebot.config.load import load

CONFIG = """
[forges.home]
kind = "gitea"
url = "https://git.example.org"
token = "t0ken"
allowed_users = ["alice"]
allowed_repos = ["alice/*"]

[sources.alerts]
token = "the-alerts-token"
"""


@pytest.fixture
def read(tmp_path):
    """The settings of a small config with this text added."""

    def read(text):
        (tmp_path / "forgebot.toml").write_text(CONFIG + text)
        return load(tmp_path / "forgebot.toml")

    return read
