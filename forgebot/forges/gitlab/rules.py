"""What an agent may ask of GitLab's API."""

from forgebot.forges.api_rules import ApiRule, ApiRules

_READS = """
    labels milestones milestones/{id} releases releases/{name} languages
    merge_requests/{id}/diffs merge_requests/{id}/raw_diffs merge_requests/{id}/changes
    merge_requests/{id}/commits merge_requests/{id}/versions merge_requests/{id}/versions/{id}
    merge_requests/{id}/approvals merge_requests/{id}/reviewers merge_requests/{id}/pipelines
    repository/tree repository/compare repository/tags repository/tags/{name}
    repository/branches repository/branches/{name} repository/blobs/{name}
    repository/files/{name} repository/files/{name}/raw repository/files/{name}/blame
    repository/commits repository/commits/{name} repository/commits/{name}/diff
    repository/commits/{name}/statuses repository/commits/{name}/merge_requests
    pipelines pipelines/{id} pipelines/{id}/jobs pipelines/{id}/test_report
    jobs jobs/{id} jobs/{id}/trace
"""
_THREAD_READS = ("", "/{id}", "/{id}/notes", "/{id}/notes/{id}", "/{id}/discussions")
_QUERY_KEYS = """
    all assignee_username author_username created_after created_before from iids[] labels
    milestone name order_by page path per_page recursive ref ref_name scope scope[] search sha
    since sort source_branch stage state status straight target_branch to unidiff until
    updated_after updated_before
"""


def _thread_rules(threads: str) -> list[ApiRule]:
    thread = f"{threads}/{{id}}"
    return [
        *(ApiRule("GET", threads + tail) for tail in (*_THREAD_READS, "/{id}/discussions/{name}")),
        ApiRule(
            "PUT",
            thread,
            ("title", "description", "state_event", "add_labels", "remove_labels"),
            own_text=True,
        ),
        ApiRule("POST", thread + "/notes", ("body",)),
        ApiRule("PUT", thread + "/notes/{id}", ("body",), own_text=True),
        ApiRule("POST", thread + "/discussions", ("body", "position")),
        ApiRule("POST", thread + "/discussions/{name}/notes", ("body",)),
    ]


RULES = ApiRules(
    rules=[
        *(ApiRule("GET", path) for path in ("", *_READS.split())),
        *_thread_rules("issues"),
        *_thread_rules("merge_requests"),
        ApiRule("POST", "issues", ("title", "description", "labels")),
        ApiRule(
            "POST",
            "merge_requests",
            ("title", "description", "source_branch", "target_branch", "labels"),
            head_field="source_branch",
        ),
    ],
    query_keys=frozenset(_QUERY_KEYS.split()),
    prefixes=("api/v4/projects/{id}", "api/v4/projects/{name}", "projects/{id}", "projects/{name}"),
    hidden_keys=frozenset({"runners_token", "import_url", "service_desk_address"}),
)
