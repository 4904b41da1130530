"""What an agent may ask of GitHub's API."""

from forgebot.forges.api_rules import ApiRule, ApiRules

_READS = """
    issues issues/{id} issues/{id}/comments issues/{id}/labels issues/{id}/events
    issues/{id}/reactions issues/comments issues/comments/{id} issues/comments/{id}/reactions
    pulls pulls/{id} pulls/{id}/files pulls/{id}/commits pulls/{id}/requested_reviewers
    pulls/{id}/comments pulls/comments pulls/comments/{id}
    pulls/{id}/reviews pulls/{id}/reviews/{id} pulls/{id}/reviews/{id}/comments
    labels labels/{name} milestones milestones/{id} releases releases/latest releases/{id}
    readme languages contents contents/{path} branches branches/{name} tags
    commits commits/{ref} compare/{ref}
    git/ref/{path} git/commits/{name} git/trees/{name} git/blobs/{name}
    check-runs/{id} check-runs/{id}/annotations check-suites/{id} check-suites/{id}/check-runs
    actions/runs actions/runs/{id} actions/runs/{id}/jobs actions/jobs/{id} actions/jobs/{id}/logs
"""
_QUERY_KEYS = """
    assignee author base branch check_name creator direction event filter head head_sha labels
    mentioned milestone page path per_page recursive ref sha since sort state status until
"""
_POSITION = ("commit_id", "path", "line", "side", "start_line", "start_side", "subject_type")

RULES = ApiRules(
    rules=[
        *(ApiRule("GET", path) for path in ("", *_READS.split())),
        ApiRule("POST", "issues", ("title", "body", "labels")),
        ApiRule("PATCH", "issues/{id}", ("title", "body", "state", "state_reason"), own_text=True),
        ApiRule("POST", "issues/{id}/comments", ("body",)),
        ApiRule("PATCH", "issues/comments/{id}", ("body",), own_text=True),
        ApiRule("POST", "issues/{id}/labels", ("labels",)),
        ApiRule("DELETE", "issues/{id}/labels/{name}"),
        ApiRule("POST", "pulls", ("title", "body", "head", "base", "draft"), head_field="head"),
        ApiRule("PATCH", "pulls/{id}", ("title", "body", "state"), own_text=True),
        ApiRule(
            "POST",
            "pulls/{id}/reviews",
            ("event", "body", "commit_id", "comments"),
            choices={"event": ("COMMENT", "REQUEST_CHANGES")},
        ),
        ApiRule("POST", "pulls/{id}/comments", ("body", *_POSITION)),
        ApiRule("POST", "pulls/{id}/comments/{id}/replies", ("body",)),
        ApiRule("PATCH", "pulls/comments/{id}", ("body",), own_text=True),
    ],
    query_keys=frozenset(_QUERY_KEYS.split()),
    prefixes=("api/v3/repos/{name}", "repos/{name}", "repositories/{id}"),
    # In a private repository, a download's address ends in a token.
    hidden_keys=frozenset({"temp_clone_token", "download_url"}),
)
