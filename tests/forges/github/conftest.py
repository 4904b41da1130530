import pytest

from tests.forges.scene import People
from tests.support.fake_github import GitHubSite
from tests.support.fake_github.openapi import OCTOKIT


@pytest.fixture(autouse=True)
def octokit():
    """Require GitHub's published API description and examples, which these tests check against."""
    if not OCTOKIT.exists():
        pytest.fail("GitHub's API description is missing: run `make tools`")


@pytest.fixture
def site():
    with GitHubSite() as started:
        yield started


@pytest.fixture
def people(site):
    return People.on(site)
