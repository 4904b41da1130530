"""A delivery on the fakes of GitHub and GitLab, and a label that only a poll finds."""

from contextlib import closing

import pytest

from forgebot.features.delivery.policy import FILE
from tests.delivery.rig import AGENT, POLICY, Delivering
from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite
from tests.support.waiting import until


@pytest.mark.parametrize("fake", [GitHubSite, GitLabSite])
def test_from_a_task_to_a_merge_by_polling_alone(installed, public_tmp, fake):
    with fake() as site, closing(Delivering(installed, public_tmp, site)) as bot:
        bot.forge["poll_seconds"] = 0.5
        bot.script(AGENT)
        bot.steps()
        site.commit(bot.project, FILE, POLICY.replace("false", "true"))
        bot.start(webhook=False)
        until(lambda: "kind='owner'" in bot.log, "the first poll")

        issue = bot.ask("/deliver")
        bot.at(issue, "plan_approval")
        bot.tell(issue, "/approve")
        first = bot.at(issue, "decision")["id"]
        pull = bot.pull_for(issue)
        bot.tell(pull, "/reject")
        bot.at(issue, "ended", outcome="rejected")
        site.label(bot.alice, pull, "deliver")
        again = bot.at(issue, "decision")
        assert (again["id"] != first, again["runs"]) == (True, [])
        bot.tell(pull, "/approve")
        bot.at(issue, "ended", outcome="merged")
        assert bot.git("show", "main:src/app") == "good"
