"""A sealed run on a remote host reaches the gateway by either way back."""

from contextlib import closing

import pytest

from tests.support.balancer import Balancer
from tests.support.hosts import add_host


@pytest.mark.parametrize("way_back", ["tunnel", "tls"])
def test_a_sealed_run_pushes_and_replies_from_a_remote_host(bot, way_back):
    bot.runs["sandbox"] = "sealed"
    bot.script("""
        git commit -q --allow-empty -m Sealed && git push -q origin HEAD
        echo Pushed | forgebot-agent reply
    """)
    with closing(Balancer(bot.folder, "127.0.0.1", bot)) as balancer:
        over_tls = {"env": balancer.trust, "gateway_url": balancer.url}
        add_host(bot, "one", **(over_tls if way_back == "tls" else {}))
        bot.start(bridge=False)
        issue = bot.ask()
        assert bot.done(issue) == "Pushed"
    assert bot.git("log", "-1", "--format=%s", f"forgebot/{issue.number}") == "Sealed"
