import re

import pytest

from forgebot.errors import Refusal
from forgebot.forges.gitea.rules import RULES


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("POST", "pulls/1/merge", {"Do": "merge"}),
        ("POST", "pulls/1/update", None),
        ("POST", "pulls/1/reviews", {"event": "APPROVED"}),
        ("POST", "pulls/1/reviews", {"event": "COMMENT", "Event": "APPROVED"}),
        ("POST", "pulls/1/reviews", {"body": "A draft, which the next answer would submit"}),
        ("POST", "pulls/1/reviews/2", {"event": "APPROVED"}),
        ("POST", "pulls/1/reviews/2/dismissals", {}),
        ("PATCH", "pulls/1", {"base": "release"}),
        ("POST", "issues/1/comments", {"body": "x", "updated_at": "2020-01-01T00:00:00Z"}),
        ("PATCH", "issues/1/comments/2", {"body": "the older route to anyone's comment"}),
        ("POST", "issues", {"title": "x", "assignees": ["bot"]}),
        ("POST", "statuses/abc", {"state": "success"}),
        ("PUT", "contents/README.md", {}),
        ("DELETE", "branches/main", None),
        ("PATCH", "", {"private": False}),
        ("GET", "actions/runners/registration-token", None),
        ("GET", "actions/secrets", None),
        ("GET", "actions/variables", None),
        ("GET", "collaborators", None),
        ("GET", "keys", None),
        ("GET", "compare/main...stranger:secret", None),
        ("GET", "issues?access_token=other", None),
    ],
)
def test_refused(method, target, body):
    with pytest.raises(Refusal):
        RULES.vet(method, target, body, repo_name="alice/widgets", repo_id="1")


def test_every_rule_is_a_route_that_gitea_describes(gitea):
    root = "/repos/{owner}/{repo}"
    routes = [
        (method.upper(), re.sub(r"\{\w+\}", "[^/]+", path.removeprefix(root).strip("/")))
        for path, methods in gitea.request("GET", "/swagger.v1.json").json()["paths"].items()
        for method in methods
        if path.startswith(root)
    ]
    missing = [
        rule.path
        for rule in RULES.rules
        if not any(m == rule.method and re.fullmatch(p, rule.path) for m, p in routes)
    ]
    after_forgejo_11 = [
        *("actions/jobs", "actions/jobs/{id}", "actions/jobs/{id}/logs"),
        *("actions/runs", "actions/runs/{id}", "actions/runs/{id}/jobs"),
    ]
    assert missing == {"gitea": [], "forgejo": after_forgejo_11}[gitea.kind]
