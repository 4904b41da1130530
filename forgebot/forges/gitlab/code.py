"""Files, trees, statuses and merges."""

from datetime import datetime

import httpx
from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges import code
from forgebot.forges.code import ChangedFile, Changes, PullState, TreeEntry
from forgebot.forges.gitlab import checks
from forgebot.forges.gitlab.shapes import Commit, Issuable, Pipeline, path_of
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import escaped, every, first_rows, one, skip_if_missing
from forgebot.forges.model import Check, Place, Repo
from forgebot.forges.shapes import from_answer, seconds

# Some releases answer 500 to a page of 30 or more.
_DIFF_PAGE = {"per_page": 25}


class _DiffRefs(Struct):
    """The commit that a merge request's diff was made from."""

    head_sha: str | None = None


class _Request(Struct):
    """A merge request's labels, diff and merge."""

    state: str
    sha: str | None = None
    labels: list[str] = []
    created_at: datetime | None = None
    merged_at: datetime | None = None
    closed_at: datetime | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    diff_refs: _DiffRefs | None = None
    detailed_merge_status: str = "unknown"
    changes_count: str | None = None
    """Like `1000+` where GitLab has kept only a part of the diff."""

    def shows(self, commit: str) -> bool:
        return self.diff_refs is not None and self.diff_refs.head_sha == commit


class _Branch(Struct):
    """A branch and the commit at its head."""

    commit: Commit


class _Diff(Struct):
    """One changed file of a merge request, with its hunks."""

    old_path: str
    new_path: str
    diff: str = ""


class _Settings(Struct):
    """A project's settings for merging."""

    merge_method: str = "merge"
    squash_option: str = "default_off"
    remove_source_branch_after_merge: bool | None = None
    only_allow_merge_if_pipeline_succeeds: bool | None = None


class GitLabCode(code.Code):
    """The `Code` interface on GitLab."""

    def __init__(self, client: ForgeClient) -> None:
        self._client = client

    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        url = f"{_repository(repo_id)}/files/{escaped(path)}/raw"
        with skip_if_missing():
            answer = await self._client.send("GET", url, params={"ref": ref}, stream=True)
            content = await code.head_of(self._client.chunks(answer), code.LARGEST_FILE)
            code.require_small(path, len(content))
            return content
        return None

    async def tip(self, repo_id: str, branch: str) -> str | None:
        with skip_if_missing():
            path = f"{_repository(repo_id)}/branches/{escaped(branch)}"
            return (await one(self._client, path, _Branch)).commit.id
        return None

    async def entries(
        self, repo_id: str, commit: str, path: str = "", id: str = ""
    ) -> list[TreeEntry]:
        query = {"ref": commit} | ({"path": path} if path else {})
        return await every(self._client, f"{_repository(repo_id)}/tree", TreeEntry, query)

    async def contains(self, repo_id: str, commit: str, ancestor: str) -> bool:
        path, refs = f"{_repository(repo_id)}/merge_base", {"refs[]": [commit, ancestor]}
        answer = await self._client.send("GET", path, params=refs)
        # An unknown commit gives 400, and unrelated ones 404.
        if answer.status_code in (400, 404):
            return False
        return from_answer(self._client.checked(answer), Commit).id == ancestor

    async def pull(self, place: Place) -> PullState:
        answer = await self._client.request("GET", path_of(place))
        found = from_answer(answer, _Request)
        # A fast-forward makes no commit of its own.
        landed = found.merge_commit_sha or found.squash_commit_sha or found.sha
        return PullState(
            subject=from_answer(answer, Issuable).as_subject(),
            labels=tuple(found.labels),
            merged_as=landed if found.state == "merged" else None,
            opened_at=seconds(found.created_at),
            closed_at=seconds(found.merged_at or found.closed_at),
        )

    async def pulls_from(self, repo: Repo, branch: str, base: str) -> list[Place]:
        path, query = f"/projects/{repo.id}/merge_requests", {"source_branch": branch}
        listed = await every(self._client, path, Issuable, query)
        return code.latest_from([each.as_subject() for each in listed], branch)

    async def changes(self, place: Place, commit: str) -> Changes | None:
        if not (await one(self._client, path_of(place), _Request)).shows(commit):
            return None
        files = await every(self._client, f"{path_of(place)}/diffs", _Diff, _DIFF_PAGE)
        if not (found := await one(self._client, path_of(place), _Request)).shows(commit):
            return None
        if (found.changes_count or "").endswith("+"):
            raise ForgeError(f"GitLab lists only some of the {found.changes_count} changed files")
        return code.changes_to(p for each in files for p in (each.old_path, each.new_path))

    async def changed_files(self, place: Place, limit: int) -> list[ChangedFile]:
        files = await first_rows(self._client, f"{path_of(place)}/diffs", _Diff, limit, _DIFF_PAGE)
        return [ChangedFile(each.new_path, each.diff) for each in files]

    async def merge_rules(self, repo_id: str, base: str) -> code.MergeRules:
        settings = await one(self._client, f"/projects/{int(repo_id)}", _Settings)
        # The project fixes how commits land, and a request chooses only whether to squash them.
        unsquashed: code.MergeMethod = "rebase" if settings.merge_method == "ff" else "merge"
        only: dict[str, tuple[code.MergeMethod, ...]] = {
            "never": (unsquashed,),
            "always": ("squash",),
        }
        return code.MergeRules(
            allowed=only.get(settings.squash_option, (unsquashed, "squash")),
            usual="squash" if settings.squash_option in ("always", "default_on") else "",
            required_checks=("*",) if settings.only_allow_merge_if_pipeline_succeeds else (),
            deletes_branch=bool(settings.remove_source_branch_after_merge),
        )

    async def is_built_on(self, place: Place, branch: str) -> bool:
        path = f"/projects/{int(place.repo_id)}/merge_requests"
        for end in ("target_branch", "source_branch"):
            others = await every(self._client, path, Issuable, {"state": "opened", end: branch})
            if any(code.builds_on(other.as_subject(), place, branch) for other in others):
                return True
        return False

    async def write(
        self, repo_id: str, branch: str, path: str, text: str, message: str, *, start: str
    ) -> None:
        if not await self.tip(repo_id, branch):
            cut = {"branch": branch, "ref": start}
            await self._client.request("POST", f"{_repository(repo_id)}/branches", json=cut)
        if (old := await self.file(repo_id, path, branch)) != text.encode():
            action = {"action": "create" if old is None else "update"}
            action |= {"file_path": path, "content": text}
            body = {"branch": branch, "commit_message": message, "actions": [action]}
            await self._client.request("POST", f"{_repository(repo_id)}/commits", json=body)

    async def publish(self, repo_id: str, commit: str, check: Check) -> None:
        body: dict[str, object] = {"name": check.name}
        body["state"] = check.state.replace("failure", "failed")
        body["description"] = check.summary[: code.LONGEST_SUMMARY]
        body |= {"target_url": check.url} if check.url else {}
        # A status that joins no pipeline makes a new one, which then stands for the merge request
        # in place of a red one.
        if pipeline := await self._pipeline_to_join(repo_id, commit):
            commit, body["pipeline_id"] = pipeline.sha, pipeline.id
        path = f"/projects/{int(repo_id)}/statuses/{escaped(commit)}"
        if not _is_unchanged(answer := await self._client.send("POST", path, json=body)):
            self._client.checked(answer)

    async def _pipeline_to_join(self, repo_id: str, commit: str) -> Pipeline | None:
        """Find the merge request's pipeline, if it ran here on this commit or on its merge."""
        for each in await checks.head_pipelines(self._client, repo_id, commit):
            is_here = str(each.project_id) == repo_id
            if is_here and (each.sha == commit or await self.contains(repo_id, each.sha, commit)):
                return each
        return None

    async def merge(
        self, place: Place, commit: str, method: str, *, delete_branch: bool | None = None
    ) -> None:
        # What is left out stays as the merge request's own boxes have it.
        body: dict[str, object] = {"sha": commit}
        if method:
            body["squash"] = method == "squash"
        if delete_branch is not None:
            body["should_remove_source_branch"] = delete_branch
        answer = await self._client.send("PUT", f"{path_of(place)}/merge", json=body)
        if answer.status_code in (405, 422):  # These answers give no reason.
            status = (await one(self._client, path_of(place), _Request)).detailed_merge_status
            reason = f"GitLab gives the merge request's status as: {status.replace('_', ' ')}"
            raise ForgeError(reason, status=answer.status_code)
        if answer.status_code == 401:
            raise ForgeError("the bot's role may not merge into this branch", status=403)
        self._client.checked(answer)


def _repository(repo_id: str) -> str:
    return f"/projects/{int(repo_id)}/repository"


def _is_unchanged(answer: httpx.Response) -> bool:
    """Detect GitLab's refusal to make a pending status pending."""
    return answer.status_code == 400 and "Cannot transition status" in answer.text
