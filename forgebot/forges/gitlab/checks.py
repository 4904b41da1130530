"""A commit's statuses: the jobs of its pipelines, and what other systems report."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from forgebot.forges.gitlab.shapes import Issuable, Pipeline, path_of
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import end_of_log, escaped, every, one, skip_if_missing
from forgebot.forges.model import Check, Repo

_STATES: dict[str, Literal["pending", "success", "failure"]] = {
    "success": "success",
    "skipped": "success",
    "failed": "failure",
    "canceled": "failure",
}


class _Status(Struct):
    """A commit status."""

    id: int
    name: str
    status: str
    description: str | None = None
    target_url: str | None = None
    """The link of an outside system's status. GitLab's own jobs have none."""
    allow_failure: bool = False
    finished_at: datetime | None = None

    def as_check(self, project_id: int, repo: Repo) -> Check:
        state, summary = _STATES.get(self.status, "pending"), self.description or ""
        if self.allow_failure and self.status in ("failed", "canceled", "manual"):
            state, summary = "success", f"{self.status}, which is allowed. {summary}".strip()
        own_page = f"{repo.url}/-/jobs/{self.id}" if str(project_id) == repo.id else ""
        return Check(
            name=self.name,
            state=state,
            summary=summary,
            url=self.target_url or own_page,
            log_id="" if self.target_url else f"{project_id}/{self.id}",
            at=self.finished_at.timestamp() if self.finished_at else 0,
        )


async def checks(client: ForgeClient, repo: Repo, commit: str) -> list[Check]:
    found = await _statuses(client, Pipeline(int(repo.id), commit))
    for pipeline in await head_pipelines(client, repo.id, commit):
        if (str(pipeline.project_id), pipeline.sha) != (repo.id, commit):
            with skip_if_missing():
                found += await _statuses(client, pipeline)
    found.sort(key=lambda pair: pair[0].id)
    return list({each.name: each.as_check(project, repo) for each, project in found}.values())


async def _statuses(client: ForgeClient, of: Pipeline) -> list[tuple[_Status, int]]:
    path = f"/projects/{of.project_id}/repository/commits/{escaped(of.sha)}/statuses"
    return [(status, of.project_id) for status in await every(client, path, _Status)]


async def head_pipelines(client: ForgeClient, repo_id: str, commit: str) -> list[Pipeline]:
    """Find the pipelines of the merge requests whose head is this commit.

    One may have run in a fork, or on the result of merging.
    """
    path, found = f"/projects/{repo_id}/repository/commits/{escaped(commit)}/merge_requests", []
    for listed in await every(client, path, Issuable):
        if listed.sha == commit:
            found.append((await one(client, path_of(listed.place), Issuable)).head_pipeline)
    return [pipeline for pipeline in found if pipeline]


async def log(client: ForgeClient, log_id: str) -> str:
    project, job = map(int, log_id.split("/"))
    return await end_of_log(client, f"/projects/{project}/jobs/{job}/trace")
