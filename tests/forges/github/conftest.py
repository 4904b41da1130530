import pytest

from tests.forges.scene import People
from tests.support.fake_github import GitHubSite


@pytest.fixture
def site():
    with GitHubSite() as started:
        yield started


@pytest.fixture
def people(site):
    return People.on(site)
