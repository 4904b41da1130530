import pytest

from forgebot.config.load import load
from tests.rules.rig import Ruled
from tests.support.receiver import Receiver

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


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as opened:
        yield opened


@pytest.fixture(scope="module")
def bot(installed, gitea, receiver):
    with Ruled.made(installed, gitea) as made:
        made.config["channels"] = {"ops": {"url": receiver.url}}
        yield made.start()
