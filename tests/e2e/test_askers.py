"""Teams and programs that ask, and answers whose question is gone."""

import pytest

from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite


def test_a_team_that_the_bot_may_not_see_costs_no_other_team_its_requests(bot, site, faulty):
    member, owner, stranger = map(site.create_user, ("member", "owner", "stranger"))
    bot.forge["allowed_teams"] = ["closed/team", site.create_team(owner, [member, bot.bot])]
    faulty.fail("GET", "/orgs/closed/teams", 403)
    issue = site.open_issue(stranger, bot.project, "A report")
    bot.script("forgebot-agent view 2>&1")
    bot.start()
    site.comment(member, issue, f"{bot.handle} go")
    view = bot.done(issue)
    assert f"## {stranger.login} (NOT an allowed user" in view
    assert f"## {member.login}, comment" in view


def test_listed_programs_and_other_forgebots_are_stopped_until_a_person_speaks(bot, site):
    listed, twin = site.create_user("listed"), site.create_user("twin")
    bot.forge["allowed_users"] += [listed.login, twin.login]
    bot.forge["automated_users"] = [listed.login]
    bot.runs["max_unattended_runs"] = 1
    bot.script("echo run >> $SHARED/runs; echo ok")
    bot.start()
    issue = site.open_issue(listed, bot.project, f"{bot.handle} your turn")
    assert bot.done(issue) == "ok"
    site.comment(twin, issue, f"{bot.handle} your turn\n\n<!-- forgebot:answer:x -->")
    assert "person" in bot.answer(issue, 2)
    site.comment(listed, issue, f"{bot.handle} your turn")
    bot.settle()
    bot.tell(issue, "carry on")
    assert bot.done(issue, 2) == "ok"
    assert ((bot.shared / "runs").read_text(), len(bot.answers(issue))) == ("run\n" * 2, 3)


@pytest.mark.parametrize("kind", [GitHubSite, GitLabSite])
def test_the_answer_to_a_deleted_inline_question_goes_to_the_conversation(deploy, kind):
    with kind() as site:
        home = deploy()
        home.script("await end; echo because")
        bot = home.on("other", site)
        home.start()
        site.add_webhook(bot.project, f"{home.url}/webhooks/other")
        site.commit(bot.project, "code", "a\n", new_branch="topic")
        pull = site.open_pull(bot.alice, bot.project, "topic")
        [question] = site.review(bot.alice, pull, inline=[("code", 1, f"{bot.handle} why?")])
        bot.reached("end")
        site.delete_comment(bot.alice, question)
        bot.release("end")
        bot.status(pull, "Done")
        assert bot.answers(pull) == ["because"]
        assert not any(post.path for post in site.posts(pull, bot.bot))
        home.stop_gateway()
