import pytest

from tests.forges.scene import People
from tests.support.fake_gitlab import GitLabSite


@pytest.fixture
def site():
    with GitLabSite() as started:
        yield started


@pytest.fixture
def people(site):
    return People.on(site)
