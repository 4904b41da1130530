"""Commit statuses, and the logs of those that the forge's own Actions set."""

import re
from datetime import datetime
from functools import partial
from typing import Literal
from urllib.parse import quote

import httpx
from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges.gitea.api import NOT_THERE, PAGE_SIZE, RepoApi, pages
from forgebot.forges.linked import tail_of
from forgebot.forges.model import Check
from forgebot.forges.shapes import Row, from_answer

_JOB_PAGE = re.compile(r"(/actions/runs/\d+)/jobs/(\d{1,18})$")
_ATTEMPT = re.compile(r"/attempt/\d{1,9}$")
_STATES: dict[str, Literal["success", "failure"]] = {
    "success": "success",
    "warning": "success",
    "skipped": "success",
    "failure": "failure",
    "error": "failure",
}


class _Status(Row, kw_only=True):
    """A commit status."""

    context: str
    status: str
    description: str = ""
    target_url: str = ""
    created_at: datetime | None = None


class _Linked(Row, kw_only=True):
    """A run or a job of Actions, with the link to its page."""

    html_url: str = ""


class _Runs(Struct):
    """A page of Actions runs."""

    workflow_runs: list[_Linked] | None = None


class _Jobs(Struct):
    """A page of the jobs of one Actions run."""

    jobs: list[_Linked] | None = None


async def checks(api: RepoApi, commit: str) -> list[Check]:
    path = f"/commits/{quote(commit, safe='')}/statuses"
    statuses = await pages(api.get, path, _Status, {"sort": "leastindex"})
    latest = {status.context: status for status in sorted(statuses, key=lambda row: row.id)}
    return [_check(status, commit, api.repo.url) for status in latest.values()]


def _check(status: _Status, commit: str, repo_url: str) -> Check:
    # Actions give a link without a host. Other systems' logs are not on the forge.
    is_own = status.target_url.startswith(("/", f"{repo_url}/"))
    job = _JOB_PAGE.search(status.target_url) if is_own else None
    return Check(
        name=status.context,
        state=_STATES.get(status.status, "pending"),
        summary=status.description,
        url=repo_url + job[0] if job else status.target_url,
        log_id=commit + job[0] if job else "",
        at=status.created_at.timestamp() if status.created_at else 0,
    )


async def log(api: RepoApi, site: str, check: Check) -> str:
    """Read the end of an Actions job's log, or say where people can read it."""
    if not (page := _JOB_PAGE.search(check.log_id)):
        return ""
    job = None
    with skip_on_status(403, 404):
        job = await _job(api, check.log_id[: page.start()], page)
    if job:
        path = api.path(f"/actions/jobs/{job.id}/logs")
        response = await api.client.send("GET", path, stream=True)
    else:
        # Gitea 1.25 lists runs only to owners, and older releases not at all. This is the link
        # that anyone may follow in a public repository.
        response = await _public_log(api, site, f"/{api.repo.name}{page[0]}")
    if response.status_code in NOT_THERE:
        await response.aclose()
        return f"The forge does not give this log to the bot. People can read it at {check.url}"
    return await tail_of(api.client.chunks(response))


async def _public_log(api: RepoApi, site: str, page: str) -> httpx.Response:
    """Ask for the log below a job's page, as a visitor who is not signed in."""
    visit = partial(api.client.send, "GET", root=site, credential={}, stream=True)
    response = await visit(f"{page}/logs")
    if response.status_code != 404:
        return response
    await response.aclose()
    # Later Forgejo releases keep a log for each attempt, and the page leads to the latest.
    redirect = await visit(page)
    await redirect.aclose()
    attempt = _ATTEMPT.search(redirect.headers.get("location", ""))
    return await visit(f"{page}{attempt[0]}/logs") if attempt else response


async def _job(api: RepoApi, commit: str, page: re.Match[str]) -> _Linked | None:
    """Find the Actions job that a status links to.

    A job's page counts runs within the repository and jobs within the run. The API uses ids.
    """
    query = {"head_sha": commit, "limit": PAGE_SIZE}
    runs = from_answer(await api.get("/actions/runs", params=query), _Runs).workflow_runs or []
    if (run := next((run for run in runs if run.html_url.endswith(page[1])), None)) is None:
        return None
    # Gitea wraps the list and links each job to its page. Forgejo does neither.
    answer = await api.get(f"/actions/runs/{run.id}/jobs")
    listed: _Jobs | list[_Linked] = from_answer(answer, _Jobs | list[_Linked])  # type: ignore[arg-type]
    if isinstance(listed, _Jobs):
        return next((job for job in listed.jobs or () if job.html_url.endswith(page[0])), None)
    return dict(enumerate(sorted(listed, key=lambda job: job.id))).get(int(page[2]))
