"""A repository's settings and protection, as they bear on a merge."""

from functools import partial

import pytest

from forgebot.errors import ForgeError
from forgebot.forges.code import MergeRules
from tests.forges.suite.test_code import patiently


def squash_delete_and_require_a_check(site, project):
    if site.kind == "gitlab":
        site.repo_of(project).settings = {
            "squash_option": "always",
            "remove_source_branch_after_merge": True,
            "only_allow_merge_if_pipeline_succeeds": True,
        }
    elif site.kind == "github":
        repo = site.repo_of(project)
        repo.settings = {"delete_branch_on_merge": True}
        pull_rule = {"allowed_merge_methods": ["merge", "squash"]}
        repo.rules["main"] = [
            {"type": "required_linear_history"},
            {"type": "pull_request", "parameters": pull_rule},
            {
                "type": "required_status_checks",
                "parameters": {"required_status_checks": [{"context": "ci"}]},
            },
        ]
        repo.protections["main"] = {"enforcement_level": "everyone", "contexts": ["ci", "lint"]}
    else:
        api, root = partial(site.gitea.api, user=project.owner), f"/repos/{project.name}"
        off = ("merge_commits", "rebase", "rebase_explicit", "fast_forward_only_merge")
        settings = {"has_pull_requests": True, "default_delete_branch_after_merge": True}
        # The default style stays `merge`, which is no longer allowed.
        api("PATCH", root, settings | {f"allow_{style}": False for style in off})
        rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["c*"]}
        api("POST", f"{root}/branch_protections", rule)


async def test_the_rules_are_read_and_a_merge_follows_them(site, scene):
    place, code, repo = scene.pull().place, scene.forge.code, scene.repo.id
    plain = await code.merge_rules(repo, "main")
    assert {"merge", "squash"} <= set(plain.allowed)
    assert (plain.required_checks, plain.deletes_branch) == ((), False)
    assert await code.merge_rules(repo, "missing") == plain

    squash_delete_and_require_a_check(site, scene.project)
    required = {"github": ("ci", "lint"), "gitlab": ("*",)}.get(site.kind, ("c*",))
    assert await code.merge_rules(repo, "main") == MergeRules(
        allowed=("squash",), usual="squash", required_checks=required, deletes_branch=True
    )
    site.set_check(scene.project, scene.commit, "ci", "success")
    await patiently(partial(code.merge, place, scene.commit, "squash", delete_branch=True))
    merged_as = (await code.pull(place)).merged_as
    assert merged_as == await code.tip(repo, "main")
    assert not await code.contains(repo, merged_as, scene.commit)
    assert await code.tip(repo, "topic") is None
    with pytest.raises(ForgeError) as refusal:
        await code.merge(place, scene.commit, "squash")
    assert refusal.value.status == 405
    assert site.kind != "gitlab" or str(refusal.value).endswith("status as: not open")


async def test_a_branch_that_another_pull_request_needs_is_recognised(site, scene):
    place, code, repo = scene.pull().place, scene.forge.code, scene.repo.id
    assert not await code.is_built_on(place, "topic")
    await code.write(repo, "stacked", "more", "More\n", "More", start="topic")
    stacked = await scene.forge.open_pull(repo, "stacked", "topic", "On top", "")
    assert await code.is_built_on(place, "topic")
    assert await code.is_built_on(stacked.place, "topic")
    assert not await code.is_built_on(stacked.place, "stacked")
