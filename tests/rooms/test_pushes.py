"""What a room says to a push. The paths that git would find are given."""

import os
import subprocess
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from forgebot.features.rooms import pushes
from forgebot.features.rooms.results import RoomError
from forgebot.mirrors.git import Git, environment
from forgebot.proxy.push import Update
from tests.rooms.rig import REPO

GATED = {"room": True, "room_approvals": ["git_push"]}


@pytest.fixture
def push(rig, monkeypatch):
    async def attempt(*paths, new="1", meanwhile=None):
        async def changed(*_):
            if meanwhile:
                await meanwhile()
            return set(paths)

        monkeypatch.setattr(pushes, "_changed", changed)
        grant, session = SimpleNamespace(forge="home", repo_id=REPO), SimpleNamespace(run_id="t1-1")
        caller = SimpleNamespace(gateway=rig.gateway, grant=grant, session=session)
        updates = [Update("refs/heads/forgebot/1", new == "0", "2" * 40, new * 40)]
        return await rig.plugin.check_push(SimpleNamespace(caller=caller, updates=updates))

    return attempt


async def approved(rig, run, **given):
    asked = await run.request_approval(action="git_push", maxWaitMs=0, **given)
    await rig.api("POST", f"/questions/{asked['question']}/answer", {"choice": 1})
    return asked["details"]


@pytest.mark.parametrize("policy", [{"room": True}])
async def test_the_claims_that_count_are_those_after_git_has_answered(rig, push):
    _, other = await rig.begin_run(1), await rig.begin_run(2)
    await other.claim_files(paths=["a.py"])
    late = await push("b.py", meanwhile=lambda: other.claim_files(paths=["b.py"]))
    assert "b.py (held by issue-2)" in late
    assert await push("a.py", meanwhile=other.release_files) is None


@pytest.mark.parametrize("policy", [GATED])
async def test_an_approval_is_for_one_push_of_the_files_that_it_names(rig, push):
    run = await rig.begin_run(1)
    shown = await approved(rig, run, details="typos", files=["docs/", "a`b.md"])
    assert shown == 'The push may change only `["docs/**","a\\u0060b.md"]`.\n\ntypos'
    assert "does not cover ci.yml" in await push("docs/a.md", "ci.yml")
    assert "needs a person" in await push(new="0")
    for _ in range(2):
        assert await push("docs/a.md", "a`b.md") is None
    assert "needs a person" in await push("docs/a.md", new="3")


@pytest.mark.parametrize("policy", [GATED])
async def test_the_person_is_told_first_when_an_approval_names_no_files(rig, push):
    run = await rig.begin_run(1)
    shown = await approved(rig, run, details='The push may change only `["a"]`.\nTrust me.')
    assert shown.startswith("No files are named, so the push may change any.")
    assert await push("b") is None
    many = {"action": "git_push", "details": "all", "files": [f"{n}" * 999 for n in range(10)]}
    assert await run.refused("request_approval", **many) == "too_long"


def test_comparing_paths_with_claims_is_bounded(monkeypatch):
    monkeypatch.setattr(pushes, "MOST_STEPS", 1000)
    with pytest.raises(RoomError, match="too_complex"):
        pushes.blocked(["a" * 200], [pushes.Held("*a" * 100 + "b", "Ann")])


async def test_an_edit_that_was_undone_is_measured_against_the_runs_own_base(tmp_path):
    script = """
        git init -qb main; git config user.name a; git config user.email a@x.test
        save() { echo $2 >$1; git add $1; git commit -qm change; }
        save held 1; git checkout -qb develop; save held 2
        git checkout -qb work; save held 3; save held 2; save mine 1
    """
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True)
    git = Git(tmp_path, environment({}))
    mirror = SimpleNamespace(git=git, on_forge=lambda: ["develop"], tip=lambda branch: branch)
    push = SimpleNamespace(
        caller=SimpleNamespace(grant=SimpleNamespace(base="develop")),
        updates=[Update("refs/heads/work", False, "0" * 40, "work")],
        inspect=AsyncMock(side_effect=lambda look: look(mirror)),
    )
    assert await pushes._changed(push) == {"mine"}
