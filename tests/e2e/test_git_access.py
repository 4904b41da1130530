"""Git in a run: other people's repositories, and a forge whose API is rate limited."""

from contextlib import closing

import pytest

from tests.e2e.test_repositories import shell
from tests.support.deployment import Deployment
from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite
from tests.support.waiting import until


def test_public_repositories_are_fetched_and_private_ones_stay_closed(bot, site):
    public = site.create_repo(bot.alice, bot.bot)
    private = site.create_repo(bot.alice, bot.bot, private=True)
    for each in (public, private):
        shell(
            bot,
            f"""
            git lfs install; git clone -q {site.clone_url(each, bot.alice)} {each.id}; cd {each.id}
            git lfs track '*.bin'; echo large > a.bin; git add -A; git commit -qm Seed; git push -q
            """,
        )
    old_url = site.clone_url(public)
    site.rename_repo(public)
    bot.script(f"""
        cd $(mktemp -d); exec 2>&1
        git clone -q {site.clone_url(public)} new; cd new; git lfs pull; cat a.bin
        git ls-remote {old_url} main 2>/dev/null | cut -f2
        git clone -q {site.clone_url(private)} ../closed || echo no clone
        git remote add closed {site.clone_url(private)}; rm -r .git/lfs/objects
        git lfs fetch closed main || echo no download
        git commit -q --allow-empty -m More; git push -q --no-verify origin HEAD:x || echo no push
    """)
    answer = bot.start().done(bot.ask())
    assert "large\nrefs/heads/main\n" in answer
    assert answer.count(f"may not read {private.name}, which is private") >= 2
    for refused in ("no clone", "no download", "if it is public, but not push to it", "no push"):
        assert refused in answer


@pytest.mark.parametrize("fake", [GitHubSite, GitLabSite])
def test_git_goes_on_while_the_api_is_rate_limited(installed, public_tmp, fake):
    with fake() as site, closing(Deployment(installed, public_tmp, site, private=True)) as bot:
        owner = site.create_org(bot.alice, "top/sub") if fake is GitLabSite else bot.alice
        public, private = (site.create_repo(owner, bot.bot, private=p) for p in (False, True))
        bot.script(f"""
            touch $SHARED/began; await limited
            {{ git ls-remote {site.clone_url(public)} main
               git ls-remote {site.clone_url(private)} || echo closed
               git commit -q --allow-empty -m Work && git push -q origin HEAD && echo pushed
            }} > $SHARED/partial 2>&1
            mv $SHARED/partial $SHARED/said
        """)
        bot.start()
        issue = bot.ask()
        until((bot.shared / "began").exists, "the agent")
        # Restarted, the gateway remembers nothing that the API has told it.
        bot.stop_gateway()
        limit = {"Retry-After": "3000"}
        site.fail(429, "API rate limit exceeded", path="/api/", times=100, headers=limit)
        bot.start_gateway()
        bot.release("limited")
        until((bot.shared / "said").exists, "the push")

        said = (bot.shared / "said").read_text()
        assert "refs/heads/main" in said
        assert f"may not read {private.name}" in said
        assert said.endswith("closed\npushed\n")
        assert f"forgebot/{issue.number}" in site.repo_of(bot.project).git.branches()
        others = (f"/{public.name}.git", f"/{private.name}.git")
        fetches = [each for each in site.requests if each.path.startswith(others)]
        assert [each.headers.get("authorization") for each in fetches] == [None] * 3
