"""Recognising a login by its fingerprints, and deciding on a run's disk."""

import hashlib

import pytest

from forgebot.errors import Refusal
from forgebot.proxy import logins
from forgebot_agents.runner.disk_limit import DiskLimit
from forgebot_agents.storage import bytes_in
from forgebot_agents.wire import TokenFingerprint

TOKEN = b"token-0123456789abcdef"
KNOWN = [
    TokenFingerprint(end="89abcdef", length=len(TOKEN), digest=hashlib.sha256(TOKEN).hexdigest())
]


@pytest.mark.parametrize("size", [1, 7, 100])
async def test_a_token_is_masked_wherever_the_body_is_split(size):
    body = b"89abcdef is no token, but " + TOKEN + b" is"
    pieces, seen = [body[at : at + size] for at in range(0, len(body), size)], []

    async def receive():
        return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

    async def app(scope, receive, send):
        scope[logins.SCOPE_KEY] = KNOWN
        while pieces:
            seen.append((await receive())["body"])

    await logins.MaskLogins(app)({"path": "/agent/reply"}, receive, None)
    assert b"".join(seen) == b"89abcdef is no token, but *** is"


def test_a_flood_of_near_misses_is_refused():
    with pytest.raises(Refusal):
        logins.tokens_in(b"89abcdef" * 20_000, KNOWN)


@pytest.mark.parametrize("samples", [(0, 100, 101), (99, 101), (150, 160, 161), (150, 50, 101)])
def test_only_the_last_sample_passes_the_disk_limit(samples):
    limit = DiskLimit(100)
    assert [limit.is_passed_by(used) for used in samples] == [False] * len(samples[1:]) + [True]


def test_links_add_nothing_to_a_folders_size(tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 100_000)
    alone = bytes_in(tmp_path)
    (tmp_path / "hard").hardlink_to(tmp_path / "file")
    (tmp_path / "soft").symlink_to("/usr")
    assert bytes_in(tmp_path, tmp_path / "missing") == alone
