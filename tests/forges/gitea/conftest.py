import pytest

from tests.forges.scene import People
from tests.support.forge_site import GiteaSite


@pytest.fixture(scope="session")
def site(gitea):
    return GiteaSite(gitea)


@pytest.fixture(scope="session")
def people(site):
    return People.on(site)
