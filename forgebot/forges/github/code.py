"""Files, trees, statuses and merges."""

import base64
from datetime import datetime

from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges import code
from forgebot.forges.code import ChangedFile, Changes, PullState, TreeEntry, escape_path
from forgebot.forges.github import merge_rules
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.shapes import Issue
from forgebot.forges.github.threads import pull_path
from forgebot.forges.linked import every, first_rows, one, skip_if_missing
from forgebot.forges.model import Check, Place, Repo
from forgebot.forges.shapes import Named, from_answer, seconds


class _Object(Struct):
    """A git commit, tree or blob."""

    sha: str
    path: str = ""
    mode: str = ""


class _Pull(Struct):
    """A pull request's labels and the state of its merge."""

    head: _Object
    labels: list[Named] = []
    merged: bool = False
    created_at: datetime | None = None
    merged_at: datetime | None = None
    closed_at: datetime | None = None
    merge_commit_sha: str | None = None
    """The merge's commit. Before the merge, it is that of a trial merge."""
    changed_files: int = 0


class _Ref(Struct):
    """A git ref and the object that it points at."""

    object: _Object


class _Tree(Struct):
    """The entries of a git tree."""

    tree: list[_Object]


class _Content(Struct):
    """A file with its content in base64."""

    type: str
    sha: str
    size: int
    content: str = ""


class _File(Struct):
    """One changed file of a pull request."""

    filename: str
    previous_filename: str = ""
    patch: str | None = None


class _Comparison(Struct):
    """How one commit stands to another."""

    status: str


class GitHubCode(code.Code):
    """The `Code` interface on GitHub."""

    def __init__(self, client: GitHubClient) -> None:
        self._client = client

    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        found = await self._content(repo_id, path, ref)
        code.require_small(path, found.size if found else 0)
        return base64.b64decode(found.content) if found else None

    async def _content(self, repo_id: str, path: str, ref: str) -> _Content | None:
        url = f"{repo_path(repo_id)}/contents/{escape_path(path)}"
        with skip_if_missing():
            answer = await self._client.request("GET", url, params={"ref": ref})
            found: object = from_answer(answer, _Content | list[object])  # type: ignore[arg-type]
            return found if isinstance(found, _Content) and found.type == "file" else None
        return None

    async def tip(self, repo_id: str, branch: str) -> str | None:
        with skip_if_missing():
            path = f"{repo_path(repo_id)}/git/ref/heads/{escape_path(branch)}"
            answer = await self._client.send("GET", path)
            if answer.status_code != 409:  # The repository is empty.
                return from_answer(self._client.checked(answer), _Ref).object.sha
        return None

    async def entries(
        self, repo_id: str, commit: str, path: str = "", id: str = ""
    ) -> list[TreeEntry]:
        url = f"{repo_path(repo_id)}/git/trees/{escape_path(id or commit)}"
        return [
            TreeEntry(e.path, e.mode, e.sha) for e in (await one(self._client, url, _Tree)).tree
        ]

    async def contains(self, repo_id: str, commit: str, ancestor: str) -> bool:
        path = f"{repo_path(repo_id)}/compare/{escape_path(ancestor)}...{escape_path(commit)}"
        with skip_if_missing():
            found = await one(self._client, path, _Comparison, params={"per_page": 1})
            return found.status in ("ahead", "identical")
        return False

    async def pull(self, place: Place) -> PullState:
        answer = await self._client.request("GET", pull_path(place))
        pull = from_answer(answer, _Pull)
        return PullState(
            subject=from_answer(answer, Issue).as_subject(place.repo_id),
            labels=tuple(label.name for label in pull.labels),
            merged_as=(pull.merge_commit_sha or pull.head.sha) if pull.merged else None,
            opened_at=seconds(pull.created_at),
            closed_at=seconds(pull.merged_at or pull.closed_at),
        )

    async def pulls_from(self, repo: Repo, branch: str, base: str) -> list[Place]:
        query = {"head": f"{repo.name.partition('/')[0]}:{branch}", "state": "all"}
        listed = await every(self._client, f"{repo_path(repo.id)}/pulls", Issue, query)
        return code.latest_from([pull.as_subject(repo.id) for pull in listed], branch)

    async def changes(self, place: Place, commit: str) -> Changes | None:
        if (await one(self._client, pull_path(place), _Pull)).head.sha != commit:
            return None
        files = await every(self._client, f"{pull_path(place)}/files", _File)
        if (pull := await one(self._client, pull_path(place), _Pull)).head.sha != commit:
            return None
        if len(files) < pull.changed_files:
            raise ForgeError(
                f"GitHub lists only {len(files)} of {pull.changed_files} changed files"
            )
        return code.changes_to(p for each in files for p in (each.previous_filename, each.filename))

    async def changed_files(self, place: Place, limit: int) -> list[ChangedFile]:
        files = await first_rows(self._client, f"{pull_path(place)}/files", _File, limit)
        return [ChangedFile(each.filename) for each in files]

    async def merge_rules(self, repo_id: str, base: str) -> code.MergeRules:
        return await merge_rules.read(self._client, repo_id, base)

    async def is_built_on(self, place: Place, branch: str) -> bool:
        path = f"{repo_path(place.repo_id)}/pulls"
        pulls = await every(self._client, path, Issue, {"state": "open"})
        return any(code.builds_on(pull.as_subject(place.repo_id), place, branch) for pull in pulls)

    async def write(
        self, repo_id: str, branch: str, path: str, text: str, message: str, *, start: str
    ) -> None:
        root = repo_path(repo_id)
        if not await self.tip(repo_id, branch):
            cut = {"ref": f"refs/heads/{branch}", "sha": await self.tip(repo_id, start)}
            await self._client.request("POST", f"{root}/git/refs", json=cut)
        old = await self._content(repo_id, path, branch)
        if not (old and base64.b64decode(old.content) == text.encode()):
            body = {"branch": branch, "message": message} | ({"sha": old.sha} if old else {})
            body["content"] = base64.b64encode(text.encode()).decode()
            await self._client.request("PUT", f"{root}/contents/{escape_path(path)}", json=body)

    async def publish(self, repo_id: str, commit: str, check: Check) -> None:
        # GitHub refuses a description with a character of four bytes.
        summary = "".join(each for each in check.summary if each <= "\uffff")
        body = {"context": check.name, "state": check.state, "target_url": check.url or None}
        body["description"] = summary[: code.LONGEST_SUMMARY]
        path = f"{repo_path(repo_id)}/statuses/{escape_path(commit)}"
        await self._client.request("POST", path, json=body)

    async def merge(
        self, place: Place, commit: str, method: str, *, delete_branch: bool | None = None
    ) -> None:
        # GitHub applies its setting to delete the branch by itself, and has no say for the caller.
        body = {"sha": commit, "merge_method": method}
        await self._client.request("PUT", f"{pull_path(place)}/merge", json=body)
