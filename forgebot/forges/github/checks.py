"""Check runs and commit statuses, which are two separate systems."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.github.client import GitHubClient, is_fine_grained, repo_path
from forgebot.forges.linked import LOG_BYTES, end_of_log, escaped, every, one
from forgebot.forges.model import Check
from forgebot.forges.shapes import Row

REFUSAL_TRUSTED_SECONDS = 3600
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


class _WorkflowRun(Struct):
    """One run of a workflow, which has a check suite of its own."""

    id: int
    workflow_id: int
    event: str
    check_suite_id: int = 0


class _Run(Struct):
    """A check run, or a job of Actions, which has the same id as its check run."""

    id: int
    name: str
    conclusion: str | None = None
    html_url: str | None = None
    output: _Output = _Output()
    app: _App | None = None
    completed_at: datetime | None = None
    check_suite: Row | None = None

    @property
    def suite(self) -> int:
        return self.check_suite.id if self.check_suite else 0

    @property
    def source(self) -> str:
        return self.app.slug if self.app else _ACTIONS

    @property
    def is_job(self) -> bool:
        return self.source == _ACTIONS

    def as_check(self) -> Check:
        has_report = bool(self.output.summary or self.output.text)
        kind = "job" if self.is_job else "report" if has_report else None
        return Check(
            name=self.name,
            state=_STATES.get(self.conclusion, "failure"),
            summary=self.output.title or "",
            url=self.html_url or "",
            log_id=f"{kind}:{self.id}" if kind else "",
            at=self.completed_at.timestamp() if self.completed_at else 0,
        )


async def checks(client: GitHubClient, repo_id: str, commit: str) -> list[Check]:
    runs = _current(*await _runs(client, repo_path(repo_id), commit))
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
    return [*(run.as_check() for run in runs), *statuses]


def _current(runs: list[_Run], workflows: list[_WorkflowRun]) -> list[_Run]:
    """Drop the runs that a later run of the same workflow, for the same event, has superseded.

    Two workflows may each have a job of one name. If a job's workflow is unknown, it stays.
    """
    by_suite = {each.check_suite_id: (each.workflow_id, each.event) for each in workflows}

    def job(run: _Run) -> Hashable:
        return run.name, by_suite.get(run.suite, run.suite) if run.is_job else run.source

    runs = sorted(runs, key=lambda run: run.id)
    latest = {job(run): run for run in runs}
    return [run for run in runs if run is latest[job(run)]]


async def _runs(
    client: GitHubClient, root: str, commit: str
) -> tuple[list[_Run], list[_WorkflowRun]]:
    """Read a commit's check runs, and its workflows where those are needed to tell jobs apart."""
    path, query = f"{root}/actions/runs", {"head_sha": commit}
    runs, workflows = await _check_runs(client, root, commit), list[_WorkflowRun]()
    if runs is None:
        # A fine-grained token may not read checks, but it may read Actions.
        runs = []
        workflows = await every(client, path, _WorkflowRun, query, under="workflow_runs")
        for each in workflows:
            for run in await every(client, f"{path}/{each.id}/jobs", _Run, under="jobs"):
                runs.append(replace(run, check_suite=Row(id=each.check_suite_id)))
    elif len(names := [run.name for run in runs if run.is_job]) > len(set(names)):
        with _skip_if_forbidden():
            workflows = await every(client, path, _WorkflowRun, query, under="workflow_runs")
    return runs, workflows


async def _check_runs(client: GitHubClient, root: str, commit: str) -> list[_Run] | None:
    """Read check runs, or return None if they are refused. Each refusal costs a request."""
    refused_at = client.checks_refused_at.get(root)
    if refused_at is None or time.monotonic() - refused_at > REFUSAL_TRUSTED_SECONDS:
        with _skip_if_forbidden():
            path = f"{root}/commits/{escaped(commit)}/check-runs"
            return await every(client, path, _Run, under="check_runs")
        if is_fine_grained(await client.token()):
            client.checks_refused_at[root] = time.monotonic()
    return None


@contextmanager
def _skip_if_forbidden() -> Iterator[None]:
    """Skip the rest of the block if a right is missing. A rate limit has the same status."""
    try:
        yield
    except ForgeError as error:
        if error.status != 403 or isinstance(error, ForgeUnavailable):
            raise


async def log(client: GitHubClient, repo_id: str, log_id: str) -> str:
    kind, _, number = log_id.partition(":")
    if kind == "job":
        return await end_of_log(client, f"{repo_path(repo_id)}/actions/jobs/{int(number)}/logs")
    output = (await one(client, f"{repo_path(repo_id)}/check-runs/{int(number)}", _Run)).output
    return "\n\n".join(filter(None, [output.summary, output.text]))[-LOG_BYTES:]
