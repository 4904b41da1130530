"""Reviews that nobody asks for, on the fakes of GitHub and GitLab, without a sandbox."""

import re
from contextlib import closing

import pytest

from forgebot.config.repo_file import DECISIONS
from tests.review.rig import Reviewing, answer
from tests.review.test_on_gitea import CART, EMPTY, PERCENT, prepare
from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite
from tests.support.waiting import until


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("fake", "database"), [(GitHubSite, "sqlite"), (GitLabSite, "postgres")])
def test_an_opened_pull_request_is_reviewed_discussed_and_mended(
    installed, public_tmp, request, fake, database
):
    with fake() as site, closing(Reviewing(installed, public_tmp, site)) as bot:
        if database == "postgres":
            bot.config["server"]["database_url"] = request.getfixturevalue("postgres").create()
        bot.runs |= {"review_on": ["opened"], "sandbox": False}
        first = answer(EMPTY, PERCENT)
        prompts = prepare(
            bot,
            f"git push -q origin HEAD:mine 2>/dev/null || cat <<'E'\n{first}\nE",
            "echo On a first visit.",
            answer(EMPTY),
        )
        bot.start()
        site.commit(bot.project, "cart.py", CART, new_branch="topic")
        pull = site.open_pull(bot.alice, bot.project, "topic")

        assert "2 major" in bot.summary(pull, "2 findings")
        found = bot.findings(pull)
        assert {name: each.line for name, each in found.items()} == {"F1": 9, "F2": 14}
        assert "```suggestion" in found["F2"].text
        site.reply_inline(bot.alice, found["F1"], "Can it ever be empty?")
        assert bot.post_with(pull, "On a first visit").line == 9
        assert "F1 (major)" in prompts()[1]

        assert bot.obey(pull, "/apply F2").startswith("Applied F2 in ")
        assert "/ 100" in bot.git("show", "topic:cart.py")
        bot.tell(pull, "/review")
        assert re.search("Fixed: .F2.*Still open: .F1", bot.summary(pull, "No new findings"), re.S)
        assert bot.findings(pull).keys() == found.keys()
        assert bot.obey(pull, "/dismiss F1 it is never empty") == "Dismissed: F1."
        assert bot.obey(pull, "/remember Carts are never empty.").startswith("Proposed in ")
        [branch] = site.pulls(bot.project).keys() - {"topic"}
        assert "never empty" in bot.git("show", f"{branch}:{DECISIONS}")

        fork = site.fork(site.create_user("stranger"), bot.project)
        site.commit(fork, "cart.py", CART, new_branch="theirs")
        theirs = site.open_pull(fork.owner, bot.project, "theirs", fork=fork)
        bot.tell(theirs, "/review")
        until(lambda: "only in the sandbox" in "".join(bot.answers(theirs)), pause=0.2)
        assert len(prompts()) - 1 == 3
