import asyncssh
import pytest
import tomli_w

from forgebot.config import agents
from forgebot.config.load import load
from forgebot.errors import ConfigError

KEY = asyncssh.generate_private_key("ssh-ed25519")
PRIVATE, PUBLIC = KEY.export_private_key().decode(), KEY.export_public_key().decode()
FORGE = {"kind": "gitea", "url": "https://git.example.org", "token": "t"}


@pytest.fixture
def read(tmp_path):
    def read(**changes):
        host = {"url": "ssh://box:2222", "key": PRIVATE, "host_key": PUBLIC} | changes
        config = {
            "forges": {"home": FORGE | {"allowed_users": ["a"], "allowed_repos": ["*"]}},
            "hosts": {"box": {key: value for key, value in host.items() if value}},
            "agents": {"codex": {"env": {"API_KEY": "for codex"}}},
        }
        (path := tmp_path / "forgebot.toml").write_text(tomli_w.dumps(config))
        return load(path)

    return read


def test_a_host_as_people_type_it(read):
    pasted = f"  {PUBLIC.strip()} root@box\r\n"
    key = PRIVATE.replace("\n", "\r\n")
    host = read(url=" SSH://me@[::1]:22/", host_key=pasted, key=key).hosts["box"]
    assert (host.join_options, host.host_key) == (("-H", "[::1]:22"), PUBLIC.strip())


def test_a_host_is_not_sent_the_secrets_of_an_agent_that_it_lacks(read):
    assert "codex" in agents.on_host(read(), "box").agents
    assert agents.on_host(read(agents=["claude"]), "box").agents == {}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"url": "ssh://box"}, "ssh://HOST:PORT"),
        ({"url": "ssh://box:99999"}, "ssh://HOST:PORT"),
        ({"url": "ssh://-box:22"}, "ssh://HOST:PORT"),
        ({"url": "https://box:22"}, "ssh://HOST:PORT"),
        ({"host_key": None}, "needs key and host_key"),
        ({"host_key": "SHA256:abc"}, "expected a public key"),
        ({"key": PUBLIC}, "expected a private SSH key"),
        ({"socket": "/run/x"}, "not both"),
        ({"url": None}, "need a url"),
        ({"gateway_url": "http://gateway.example.org"}, "expected https"),
        ({"agents": ["clod"]}, "unknown agent 'clod'"),
    ],
)
def test_a_wrong_host_names_the_cause(read, changes, cause):
    with pytest.raises(ConfigError, match=cause):
        read(**changes)
