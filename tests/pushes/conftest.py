import shutil
from types import SimpleNamespace

import pytest

from forgebot.forges.base import GitAccess
from forgebot.forges.model import Repo
from tests.forges.scene import adapter, serving
from tests.pushes.rig import BOT_ADDRESS, BRANCH, PushRig
from tests.rooms.conftest import migrated  # noqa: F401
from tests.support.fake_forge.git import BareRepo


@pytest.fixture
def policy():
    return {}


@pytest.fixture
async def rig(tmp_path, migrated, policy, monkeypatch):  # noqa: F811
    """The forge has `main`, and the run's branch with a commit of Alice's. No run has begun.

    `rig.asked` lists the forge's requests, and `rig.on_request` may answer one in its place.
    """
    shutil.copytree(migrated, tmp_path / "data")
    bare = BareRepo(tmp_path / "forge.git", "main", "refs/pull")
    repo = Repo(id="1", name="alice/widgets", owner_id="1", default_branch="main", url="")

    def answer(path, headers, body):
        tail, _, query = path.removeprefix("/forge.git/").partition("?")
        made.asked.append(tail)
        method = "GET" if query else "POST"
        request = SimpleNamespace(body=body, raw_query=query, method=method, headers=headers)
        return made.on_request(tail, lambda: bare.serve(request, tail))

    def gives(value):
        async def give(*_, **__):
            return value

        return give

    with serving(answer) as url:
        forge = adapter({"kind": "gitea", "url": url, "token": "the-forge-token"})
        monkeypatch.setattr(forge, "repo", gives(repo))
        monkeypatch.setattr(forge, "git_access", gives(GitAccess(f"{url}/forge.git", "Basic x")))
        monkeypatch.setattr(
            "forgebot.access.gate.Gate.bot", gives(SimpleNamespace(email=BOT_ADDRESS))
        )
        # The rig closes its forges when it restarts, and this one has to outlive that.
        close, forge.close = forge.close, gives(None)
        made = PushRig(tmp_path, forge, repo, **policy)
        made.bare, made.asked, made.on_request = bare, [], lambda tail, serve: serve()
        await made.person(f"""
            git init -qb main; git remote add origin {bare.folder}; seq 2000 >big; seq 9 >list
            save Base; git checkout -qb {BRANCH}; echo 1 >early; save Early
            git push -qu origin main {BRANCH}
        """)
        try:
            yield await made.start()
        finally:
            await made.stop()
            await close()
