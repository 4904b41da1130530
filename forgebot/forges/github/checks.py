"""Check runs and commit statuses, which are two separate systems."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.linked import LOG_BYTES, end_of_log, escaped, every, one
from forgebot.forges.model import Check
from forgebot.forges.shapes import Row

_ACTIONS = "github-actions"
_STATES: dict[str | None, Literal["pending", "success", "failure"]] = {
    None: "pending",
    "pending": "pending",
    # It waits for a person, and no change to the code would help.
    "action_required": "pending",
    "success": "success",
    "neutral": "success",
    "skipped": "success",
}


class _Status(Struct):
    """A commit status."""

    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
    updated_at: datetime | None = None


class _App(Struct):
    """A GitHub App, of which only the short name is needed."""

    slug: str = ""


class _Output(Struct, frozen=True):
    """The report that a check run gives."""

    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _Run(Struct):
    """A check run, or a job of Actions, which has the same id as its check run."""

    id: int
    name: str
    conclusion: str | None = None
    html_url: str | None = None
    output: _Output = _Output()
    app: _App | None = None
    completed_at: datetime | None = None

    @property
    def source(self) -> str:
        return self.app.slug if self.app else _ACTIONS

    def as_check(self) -> Check:
        has_report = bool(self.output.summary or self.output.text)
        kind = "job" if self.source == _ACTIONS else "report" if has_report else None
        return Check(
            name=self.name,
            state=_STATES.get(self.conclusion, "failure"),
            summary=self.output.title or "",
            url=self.html_url or "",
            log_id=f"{kind}:{self.id}" if kind else "",
            at=self.completed_at.timestamp() if self.completed_at else 0,
        )


async def checks(client: GitHubClient, repo_id: str, commit: str) -> list[Check]:
    runs = sorted(await _runs(client, repo_path(repo_id), commit), key=lambda run: run.id)
    path = f"{repo_path(repo_id)}/commits/{escaped(commit)}/status"
    statuses = [
        Check(
            name=each.context,
            state=_STATES.get(each.state, "failure"),
            summary=each.description or "",
            url=each.target_url or "",
            at=each.updated_at.timestamp() if each.updated_at else 0,
        )
        for each in await every(client, path, _Status, under="statuses")
    ]
    return [*{(run.source, run.name): run.as_check() for run in runs}.values(), *statuses]


async def _runs(client: GitHubClient, root: str, commit: str) -> list[_Run]:
    path = f"{root}/commits/{escaped(commit)}/check-runs"
    try:
        return await every(client, path, _Run, under="check_runs")
    except ForgeError as error:
        if error.status != 403 or isinstance(error, ForgeUnavailable):
            raise
    # A fine-grained token may not read checks, but it may read Actions.
    path, jobs = f"{root}/actions/runs", []
    for run in await every(client, path, Row, {"head_sha": commit}, under="workflow_runs"):
        jobs += await every(client, f"{path}/{run.id}/jobs", _Run, under="jobs")
    return jobs


async def log(client: GitHubClient, repo_id: str, log_id: str) -> str:
    kind, _, number = log_id.partition(":")
    if kind == "job":
        return await end_of_log(client, f"{repo_path(repo_id)}/actions/jobs/{int(number)}/logs")
    output = (await one(client, f"{repo_path(repo_id)}/check-runs/{int(number)}", _Run)).output
    return "\n\n".join(filter(None, [output.summary, output.text]))[-LOG_BYTES:]
