import shutil

import pytest

from forgebot.store.database import Database
from tests.rooms.rig import running


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """Copying an empty database costs far less than making one."""
    folder = tmp_path_factory.mktemp("migrated")
    Database(folder).close()
    return folder


@pytest.fixture
def policy():
    return {}


@pytest.fixture
async def rig(tmp_path, migrated, policy, database_url):
    shutil.copytree(migrated, tmp_path, dirs_exist_ok=True)
    async with running(tmp_path, database_url=database_url, **policy) as started:
        yield started


@pytest.fixture
async def secret(rig):
    return await rig.create()


@pytest.fixture
async def ann(rig, secret):
    return await rig.join(secret, "Ann", model="model-a")


@pytest.fixture
async def bob(rig, secret, ann):
    return await rig.join(secret, "Bob Two")
