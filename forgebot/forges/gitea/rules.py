"""The calls that an agent may make."""

from forgebot.forges.api_rules import ApiRule, ApiRules

_READS = (
    "",
    "labels",
    "labels/{id}",
    "milestones",
    "milestones/{id}",
    # Issues
    "issues",
    "issues/{id}",
    "issues/{id}/assets",
    "issues/{id}/assets/{id}",
    "issues/{id}/comments",
    "issues/{id}/labels",
    "issues/{id}/reactions",
    "issues/{id}/timeline",
    "issues/comments",
    "issues/comments/{id}",
    "issues/comments/{id}/assets",
    "issues/comments/{id}/assets/{id}",
    "issues/comments/{id}/reactions",
    # Pull requests
    "pulls",
    "pulls/{id}",
    "pulls/{id}.diff",
    "pulls/{id}.patch",
    "pulls/{id}/commits",
    "pulls/{id}/files",
    "pulls/{id}/reviews",
    "pulls/{id}/reviews/{id}",
    "pulls/{id}/reviews/{id}/comments",
    # Code
    "branches",
    "branches/{ref}",
    "commits",
    "commits/{name}/pull",
    "compare/{ref}",
    "contents",
    "contents/{path}",
    "git/blobs/{name}",
    "git/commits/{name}",
    "git/refs",
    "git/refs/{ref}",
    "git/trees/{name}",
    "media/{path}",
    "raw/{path}",
    "tags",
    "tags/{ref}",
    # Checks
    "actions/jobs",
    "actions/jobs/{id}",
    "actions/jobs/{id}/logs",
    "actions/runs",
    "actions/runs/{id}",
    "actions/runs/{id}/jobs",
    "actions/tasks",
    "commits/{name}/status",
    "commits/{name}/statuses",
    "statuses/{name}",
)

_WRITES = (
    ApiRule("POST", "issues", fields=("title", "body", "labels")),
    ApiRule("PATCH", "issues/{id}", fields=("title", "body", "state"), own_text=True),
    ApiRule("POST", "issues/{id}/comments", fields=("body",)),
    ApiRule("PATCH", "issues/comments/{id}", fields=("body",), own_text=True),
    ApiRule("POST", "issues/{id}/labels", fields=("labels",)),
    ApiRule("DELETE", "issues/{id}/labels/{id}"),
    ApiRule("POST", "pulls", fields=("title", "body", "head", "base", "labels"), head_field="head"),
    ApiRule("PATCH", "pulls/{id}", fields=("title", "body", "state"), own_text=True),
    ApiRule(
        "POST",
        "pulls/{id}/reviews",
        fields=("event", "body", "comments", "commit_id"),
        choices={"event": ("COMMENT", "REQUEST_CHANGES")},
    ),
)

_QUERY_KEYS = """
    actor assigned_by base_branch before binary branch created_by event files head_sha labels limit
    mentioned_by milestone milestones name not page path per_page poster q recursive ref sha since
    skip-to sort stat state status type until verification whitespace
"""

RULES = ApiRules(
    rules=(*(ApiRule("GET", path) for path in _READS), *_WRITES),
    query_keys=frozenset(_QUERY_KEYS.split()),
    prefixes=("api/v1/repos/{name}", "repos/{name}"),
    # A mirror's source may hold a password. The others quote issues of other repositories.
    hidden_keys=frozenset({"original_url", "ref_issue", "ref_comment", "dependent_issue"}),
)
