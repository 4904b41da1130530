"""What holds for every adapter's list of API calls, whatever it names them."""

import json
import re

import pytest

from forgebot.errors import Refusal
from tests.forges.scene import adapter

FORBIDDEN = re.compile(
    r"hooks|keys|secrets|variables|token|runners|collaborators|members|transfer|protect|mirror"
    r"|dispatch|approve|/merge$"
)


@pytest.fixture
async def rules(site, people):
    forge = adapter(site.config(people.bot))
    yield forge.api_rules
    await forge.close()


def test_no_rule_reaches_settings_credentials_or_merging(rules):
    assert [rule.path for rule in rules.rules if FORBIDDEN.search(rule.path)] == []


def test_no_write_reaches_code_or_checks(rules):
    roots = {rule.path.partition("/")[0] for rule in rules.rules if rule.method != "GET"}
    assert roots <= {"issues", "pulls", "merge_requests"}


def test_text_is_changed_only_if_it_is_the_bots_own(rules):
    changes = [rule for rule in rules.rules if rule.method in ("PATCH", "PUT", "DELETE")]
    assert changes
    assert all(rule.own_text for rule in changes if {"body", "description"} & set(rule.fields))


def test_a_pull_request_is_opened_only_from_a_vetted_head(rules):
    openers = [
        r for r in rules.rules if r.method == "POST" and r.path in ("pulls", "merge_requests")
    ]
    assert openers
    assert all(rule.head_field in rule.fields for rule in openers)


@pytest.mark.parametrize(
    "target",
    ["hooks", "issues?sudo=admin", "issues/../hooks", "../../user", "repos/b/other/issues"],
)
def test_refusals(rules, target):
    with pytest.raises(Refusal):
        rules.vet("GET", target, None, repo_name="a/widgets", repo_id="1")


async def test_a_call_passes_on_any_answer(scene):
    issue, forge = scene.issue(), scene.forge

    async def get(target):
        call = forge.api_rules.vet("GET", target, None, repo_name="a/b", repo_id=scene.repo.id)
        response = await forge.call(scene.repo.id, call)
        return response.status_code, json.loads(await response.aread())

    status, item = await get(f"issues/{issue.number}")
    assert (status, forge.author_id(item)) == (200, scene.alice.id)
    assert forge.pull_number(item) == issue.number
    assert await get("issues?state=closed") == (200, [])
    assert (await get("issues/999"))[0] == 404
