from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.intake import checks


@pytest.mark.parametrize(("kind", "watched_on"), [(ForgeError, False), (ForgeUnavailable, True)])
async def test_the_operator_learns_why_no_round_starts(kind, watched_on):
    async def subject(place):
        raise kind("the cause")

    gateway = SimpleNamespace(forges={"home": SimpleNamespace(subject=subject)}, mask=str)
    thread = SimpleNamespace(forge="home", ref="home:a/b#1")
    with capture_logs() as logged:
        assert await checks._check(gateway, thread, None) is watched_on
    assert [(line["thread"], line["error"]) for line in logged] == [("home:a/b#1", "the cause")]
