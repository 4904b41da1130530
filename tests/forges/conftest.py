"""`suite/` runs on every site that is listed here."""

from contextlib import nullcontext

import pytest

from tests.forges.scene import People, Scene
from tests.support.fake_github import GitHubSite
from tests.support.fake_gitlab import GitLabSite
from tests.support.forge_site import GiteaSite

# Each gives a context manager for a `ForgeSite`.
SITES = {
    "gitea": lambda request: nullcontext(GiteaSite(request.getfixturevalue("gitea"))),
    "github": lambda request: GitHubSite(),
    "gitlab": lambda request: GitLabSite(),
}


@pytest.fixture(scope="session", params=SITES)
def site(request):
    with SITES[request.param](request) as started:
        yield started


@pytest.fixture(scope="session")
def people(site):
    return People.on(site)


@pytest.fixture
async def scene(site, people):
    async with Scene.on(site, people) as staged:
        yield staged
