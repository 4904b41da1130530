"""Nested groups, pipelines and limits."""

import subprocess

import pytest

from forgebot.errors import ForgeUnavailable
from forgebot.forges.model import Check
from tests.forges.scene import FILE
from tests.support.fake_forge.git import ENV


async def test_a_project_deep_in_nested_groups(site, scene, tmp_path):
    top = site.create_org(scene.alice)
    group = site.create_org(scene.alice, f"{top.login}/platform/tools")
    scene.project = project = site.create_repo(group)
    forge = scene.connect(allowed_repos=[f"{top.login}/*"])
    repo = await forge.find_repo(project.name)
    assert repo in await forge.repos()
    for outcome in ("created", "repaired"):
        assert await forge.ensure_hook(group.login, scene.inbox, group.token) == outcome

    pull = scene.pull("@bot deep")
    assert (await scene.hear("@bot deep")).repo == repo
    access, head = await forge.git_access(repo), (await forge.subject(pull.place)).head
    header = f"http.extraHeader=Authorization: {access.authorization}"
    command = ["git", "-c", header, "ls-remote", access.url, head.ref]
    listed = subprocess.check_output(command, cwd=tmp_path, env=ENV, text=True)
    assert listed.split() == [scene.commit, "refs/merge-requests/1/head"]

    target = f"projects/{project.name.replace('/', '%2F')}/repository/files/{FILE}/raw?ref=topic"
    call = forge.api_rules.vet("GET", target, None, repo_name=repo.name, repo_id=repo.id)
    assert await (await forge.call(repo.id, call)).aread() == b"1\n2\n3\n4\n5\n"


async def test_jobs_and_their_logs(site, scene):
    site.set_check(scene.project, "abc", "tests", "failure", log="noise\n" * 50_000 + "it broke")
    site.set_check(scene.project, "abc", "style", "failure", log="", optional=True)
    site.set_check(scene.project, "abc", "outside", "pending")
    checks = await scene.forge.checks(scene.repo.id, "abc")
    assert [check.state for check in checks] == ["failure", "success", "pending"]
    failed, *others = [await scene.forge.check_log(scene.repo.id, check) for check in checks]
    assert (len(failed), failed[-8:], others) == (65_536, "it broke", ["", ""])


async def test_a_pipeline_on_the_merged_result_counts_for_the_head(site, scene):
    site.pipelines[site.thread_of(scene.pull())] = {
        "project_id": int(scene.repo.id),
        "sha": "merged",
    }
    site.set_check(scene.project, "merged", "tests", "failure", log="it broke")
    (check,) = await scene.forge.checks(scene.repo.id, scene.commit)
    assert await scene.forge.check_log(scene.repo.id, check) == "it broke"


async def test_a_rate_limit_is_waited_out(site, scene):
    site.fail(429, "Retry later", headers={"Retry-After": "600"})
    site.requests.clear()
    for _ in range(2):
        with pytest.raises(ForgeUnavailable) as failure:
            await scene.poll()
        assert 500 < failure.value.retry_after <= 600
    assert len(site.requests) == 1


async def test_the_bots_status_does_not_displace_a_red_pipeline(site, scene):
    thread = site.thread_of(scene.pull())
    # As the result of merging does, this commit has the head as a parent.
    merged = site.commit(scene.project, "more", "x", branch="topic", new_branch="merged")
    site.pipelines[thread] = red = {"id": 5, "project_id": int(scene.repo.id), "sha": merged}
    site.set_check(scene.project, merged, "tests", "failure", log="it broke")
    verified = Check(name="forgebot/verify", state="success")
    await scene.forge.code.publish(scene.repo.id, scene.commit, verified)
    assert site.pipelines[thread] == red
    found = await scene.forge.checks(scene.repo.id, scene.commit)
    assert {c.name: c.state for c in found} == {"tests": "failure", "forgebot/verify": "success"}

    pushed = site.commit(scene.project, "fix", "x", branch="topic")
    await scene.forge.code.publish(scene.repo.id, pushed, verified)
    assert site.repo_of(scene.project).checks[-1].commit == pushed, "not the old head's pipeline"


async def test_a_diff_is_read_in_pages_that_every_release_serves(site, scene):
    place, code = scene.pull().place, scene.forge.code
    for number in range(30):
        head = site.repo_of(scene.project).git.commit("topic", f"{number}", "x", parent="topic")
    site.follow_branches(site.repo_of(scene.project), site.user_of(scene.bob))
    assert len((await code.changes(place, head)).paths) == 31
    assert len(await code.changed_files(place, 100)) == 31
