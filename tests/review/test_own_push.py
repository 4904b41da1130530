"""The gateway's own commits, through the checks on a run's push. The forge is a bare repository."""

from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace

from forgebot.errors import Refusal
from forgebot.forges.model import Account, Bot, Place
from forgebot.mirrors import commits
from forgebot.model.grant import Grant
from forgebot.proxy import own_push
from tests.pushes.conftest import migrated, rig  # noqa: F401
from tests.pushes.rig import BOT_ADDRESS, BRANCH
from tests.review.repo import Repository
from tests.rooms.rig import REPO

SECRET = "a-secret-of-the-repository"
BOT = Bot(account=Account("9", "bot"), handle="bot", email=BOT_ADDRESS)


@pytest.fixture
def policy():
    return {"env": {"DEPLOY_TOKEN": SECRET}, "room": True}


async def test_it_meets_the_checks_of_a_run_keeps_modes_and_never_forces(rig, tmp_path):  # noqa: F811
    agent = await rig.begin_run(1)
    rig.repo = replace(rig.repo, id=REPO)  # The room's.
    rig.forge.repo = AsyncMock(return_value=rig.repo)
    rig.gateway.plugins.append(rig.plugin)
    git = Repository(tmp_path / "own").git
    await rig.person(f"git push -q {git.folder} {BRANCH}")
    tip = await rig.person("git rev-parse HEAD")
    place = Place(repo_id=rig.repo.id, kind="pull", number=1)
    grant = Grant(
        forge="home",
        repo_id=rig.repo.id,
        repo_name=rig.repo.name,
        default_branch="main",
        place=place,
        number=1,
    )

    async def push(path, text, branch=BRANCH):
        made = commits.make(git, tip, {path: commits.File("100755", text.encode())}, "Apply", BOT)
        await own_push.send(rig.gateway, "t1", "job", grant, branch, tip, made)

    await agent.claim_files(paths=["list"])
    for given, words in [
        (("early", SECRET), "would publish a secret: DEPLOY_TOKEN in early"),
        (("list", "x"), "another member of the room holds"),
        (("early", "x", "main"), "may not push to the default branch"),
        (("early", "x", "theirs"), "may push only to"),
    ]:
        with pytest.raises(Refusal, match=words):
            await push(*given)
    await push("early", "2")
    with pytest.raises(Refusal, match="has just moved"):
        await push("early", "3")
    assert await rig.person("git pull -q; test -x early; cat early") == "2"
