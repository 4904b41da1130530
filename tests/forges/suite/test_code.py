"""What only the gateway may do with a repository's code."""

import subprocess
from functools import partial

import pytest
import tenacity

from forgebot.errors import ForgeError
from forgebot.forges.model import Check
from tests.forges.scene import FILE
from tests.support.fake_forge.git import ENV
from tests.support.waiting import PATIENCE


async def patiently(attempt):
    """Gitea works on a pull request in the background."""
    stop, wait = tenacity.stop_after_delay(PATIENCE), tenacity.wait_fixed(0.1)
    return await tenacity.AsyncRetrying(stop=stop, wait=wait, reraise=True)(attempt)


async def test_files_are_read_written_and_listed(scene):
    forge, code, repo = scene.forge, scene.forge.code, scene.repo.id
    scene.fill()
    assert await forge.file(repo, "README.md", "main") == b"# Widgets\n"
    assert await forge.file(repo, "missing.md", "main") is None
    assert await forge.file(repo, "README.md", "no-such-branch") is None
    assert await code.tip(repo, "mai") is None
    with pytest.raises(ForgeError):
        await forge.file(repo, "../../../user", "main")

    path, tips = "delivery/7/plan é #1.md", []
    for text in ("First ✓\n", "First ✓\n", "Second\n"):
        await code.write(repo, "forgebot/7", path, text, "Plan", start="main")
        tips.append(await code.tip(repo, "forgebot/7"))
        assert await forge.file(repo, path, "forgebot/7") == text.encode()
    assert tips[0] == tips[1] != tips[2]
    assert await forge.file(repo, path, tips[0]) == "First ✓\n".encode()
    assert await forge.file(repo, path, "main") is None
    assert await forge.file(repo, "delivery", tips[0]) is None

    top = {entry.name: entry for entry in await code.entries(repo, tips[2])}
    assert {name: e.is_folder for name, e in top.items()} == {"README.md": False, "delivery": True}
    [inner] = await code.entries(repo, tips[2], "delivery", top["delivery"].id)
    assert (inner.name, inner.is_folder) == ("7", True)


async def test_changes_have_every_page_and_both_names_of_a_renamed_file(site, scene, tmp_path):
    scene.fill()
    script = """
        git clone -q "$0" . && git switch -qc wide && git mv README.md moved.md &&
        for n in $(seq 120); do echo "line $n" > "file-$n"; done && git add . &&
        git -c user.name=B -c user.email=b@example.test commit -qm Wide &&
        git push -q origin wide && git rev-parse HEAD"""
    command = ["sh", "-c", script, site.clone_url(scene.project, scene.bob)]
    commit = subprocess.check_output(command, cwd=tmp_path, env=ENV, text=True).strip()
    place = site.open_pull(scene.bob, scene.project, "wide").place
    changes = await scene.forge.code.changes(place, commit)
    assert set(changes.paths) == {"README.md", "moved.md", *(f"file-{n + 1}" for n in range(120))}
    assert await scene.forge.code.changes(place, "1" * 40) is None


async def test_a_pull_request_is_vouched_for_and_merged_only_at_the_expected_head(site, scene):
    place, forge, code, repo = scene.pull().place, scene.forge, scene.forge.code, scene.repo.id
    first = scene.commit
    for state in ("pending", "pending", "failure"):
        await code.publish(
            repo, first, Check(name="forgebot/verify", state=state, summary="x" * 300)
        )
    [check] = await forge.checks(repo, first)
    assert (check.name, check.state, check.summary) == ("forgebot/verify", "failure", "x" * 140)

    second = site.commit(scene.project, "more.py", "6\n", branch="topic")

    usual = (await code.merge_rules(repo, "main")).usual

    async def changed():
        return (await code.changes(place, second)).paths

    async def refused():
        with pytest.raises(ForgeError) as refusal:
            await code.merge(place, first, usual)
        assert refusal.value.status == 409

    assert set(await patiently(changed)) == {FILE, "more.py"}
    await patiently(refused)
    assert (await code.pull(place)).merged_as is None
    assert await code.pulls_from(scene.repo, "topic", "main") == [place]
    assert await code.pulls_from(scene.repo, "top", "main") == []
    await patiently(partial(code.merge, place, second, usual))
    pull = await code.pull(place)
    assert (pull.merged_as, pull.subject.is_open) == (await code.tip(repo, "main"), False)

    later = site.commit(scene.project, "later.py", "7\n")
    versions = [later, later[:9], pull.merged_as, first, "1234567", "1" * 40]
    found = [await code.contains(repo, version, pull.merged_as) for version in versions]
    assert found == [True, True, True, False, False, False]

    site.delete_branch(scene.project, "topic")
    assert await code.pulls_from(scene.repo, "topic", "main") == [place]
    pull = await code.pull(place)
    assert (pull.subject.head.branch or pull.deleted_branch) == "topic"
