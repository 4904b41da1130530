"""Files, trees, statuses and merges."""

import base64
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from itertools import count
from typing import get_args
from urllib.parse import quote

from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges import code
from forgebot.forges.code import ChangedFile, Changes, PullState, TreeEntry, escape_path
from forgebot.forges.gitea.api import PAGE_SIZE, Gone, RepoApi, pages
from forgebot.forges.gitea.payloads import Pull
from forgebot.forges.model import Check, Place, Repo
from forgebot.forges.shapes import from_answer, seconds


class _Pull(Pull, kw_only=True):
    """A pull request with the state of its merge."""

    merged: bool = False
    merged_at: datetime | None = None
    closed_at: datetime | None = None
    merge_commit_sha: str | None = None


class _Object(Struct):
    """A git commit, tree or blob."""

    sha: str
    path: str = ""
    mode: str = ""


class _Ref(Struct):
    """A git ref and the object that it points at."""

    ref: str
    object: _Object


class _Tree(Struct):
    """The entries of a git tree."""

    tree: list[_Object] | None = None
    total_count: int = 0


class _Content(Struct):
    """A file with its content in base64."""

    type: str
    sha: str
    size: int
    content: str | None = None


class _File(Struct):
    """One changed file of a pull request."""

    filename: str
    previous_filename: str = ""


class _Comparison(Struct):
    """How one commit stands to another."""

    total_commits: int


class _Settings(Struct):
    """A repository's settings for merging."""

    default_merge_style: str = ""
    allow_merge_commits: bool = False
    allow_squash_merge: bool = False
    allow_rebase: bool = False
    allow_rebase_explicit: bool = False
    allow_fast_forward_only_merge: bool = False
    default_delete_branch_after_merge: bool = False

    @property
    def styles(self) -> list[str]:
        """The allowed styles, in the order in which the forge's page falls back to them."""
        switches = {
            "merge": self.allow_merge_commits,
            "rebase": self.allow_rebase,
            "rebase-merge": self.allow_rebase_explicit,
            "squash": self.allow_squash_merge,
            "fast-forward-only": self.allow_fast_forward_only_merge,
        }
        return [style for style, is_allowed in switches.items() if is_allowed]


class _Protection(Struct):
    """The part of a branch's protection that every reader is shown."""

    enable_status_check: bool = False
    status_check_contexts: list[str] | None = None


class GiteaCode(code.Code):
    """The `Code` interface on Forgejo and Gitea."""

    def __init__(self, open: Callable[[str], Awaitable[RepoApi]]) -> None:
        self._open = open

    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        found = await _content(await self._open(repo_id), path, ref)
        code.require_small(path, found.size if found else 0)
        return base64.b64decode(found.content or "") if found else None

    async def tip(self, repo_id: str, branch: str) -> str | None:
        return await commit_of(await self._open(repo_id), f"refs/heads/{branch}")

    async def entries(
        self, repo_id: str, commit: str, path: str = "", id: str = ""
    ) -> list[TreeEntry]:
        api, found = await self._open(repo_id), list[TreeEntry]()
        for page in count(1):
            answer = await api.get(f"/git/trees/{escape_path(id or commit)}", params={"page": page})
            listed = from_answer(answer, _Tree)
            found += [
                TreeEntry(each.path, each.mode, each.sha) for each in listed.tree or () if each.path
            ]
            if not listed.tree or len(found) >= listed.total_count:
                break
        return found

    async def contains(self, repo_id: str, commit: str, ancestor: str) -> bool:
        api = await self._open(repo_id)
        with suppress(Gone):
            brief = {"files": "false", "verification": "false"}
            # Forgejo answers 500 to a comparison with a commit that it does not have.
            path = f"/compare/{await _whole_id(api, commit)}...{await _whole_id(api, ancestor)}"
            return not from_answer(await api.get(path, params=brief), _Comparison).total_commits
        return False

    async def pull(self, place: Place) -> PullState:
        pull = await (await self._open(place.repo_id)).one(f"/pulls/{place.number}", _Pull)
        return PullState(
            subject=pull.subject(place.repo_id),
            labels=tuple(label.name for label in pull.labels or ()),
            merged_as=(pull.merge_commit_sha or pull.head.sha) if pull.merged else None,
            deleted_branch=pull.head.label,
            opened_at=pull.created,
            closed_at=seconds(pull.merged_at or pull.closed_at),
        )

    async def pulls_from(self, repo: Repo, branch: str, base: str) -> list[Place]:
        api = await self._open(repo.id)
        try:
            pull = await api.one(f"/pulls/{quote(base, safe='')}/{escape_path(branch)}", Pull)
        except Gone:
            return []
        found = [pull.subject(repo.id).place]
        if pull.state != "open":  # That route gives any one, and the listing has no filter.
            listed = await pages(api.get, "/pulls", Pull, {"state": "open"})
            found += code.latest_from([each.subject(repo.id) for each in listed], branch)
        return found

    async def changes(self, place: Place, commit: str) -> Changes | None:
        # A pull request names its branch's tip at once, but its diff is of this ref, which lags.
        api, ref = await self._open(place.repo_id), f"refs/pull/{place.number}/head"
        if await commit_of(api, ref) != commit:
            return None
        files, total = await _files(api, place.number)
        if len(files) < total:
            raise ForgeError(f"the forge lists only {len(files)} of the {total} changed files")
        paths = (path for each in files for path in (each.previous_filename, each.filename))
        return code.changes_to(paths) if await commit_of(api, ref) == commit else None

    async def changed_files(self, place: Place, limit: int) -> list[ChangedFile]:
        files, _ = await _files(await self._open(place.repo_id), place.number, limit)
        return [ChangedFile(each.filename) for each in files[:limit]]

    async def merge_rules(self, repo_id: str, base: str) -> code.MergeRules:
        api, protection = await self._open(repo_id), _Protection()
        settings = await api.one("", _Settings)
        with suppress(Gone):
            protection = await api.one(f"/branches/{escape_path(base)}", _Protection)
        required = protection.status_check_contexts if protection.enable_status_check else None
        styles, default = settings.styles, settings.default_merge_style
        return code.MergeRules(
            allowed=tuple(each for each in get_args(code.MergeMethod) if each in styles),
            usual=default if default in styles else next(iter(styles), "merge"),
            required_checks=tuple(required or ()),
            deletes_branch=settings.default_delete_branch_after_merge,
        )

    async def is_built_on(self, place: Place, branch: str) -> bool:
        api = await self._open(place.repo_id)
        pulls = await pages(api.get, "/pulls", Pull, {"state": "open"})
        return any(code.builds_on(pull.subject(place.repo_id), place, branch) for pull in pulls)

    async def write(
        self, repo_id: str, branch: str, path: str, text: str, message: str, *, start: str
    ) -> None:
        api = await self._open(repo_id)
        if not await commit_of(api, f"refs/heads/{branch}"):
            cut = {"new_branch_name": branch, "old_branch_name": start}
            await api.request("POST", "/branches", json=cut)
        old, content = await _content(api, path, branch), base64.b64encode(text.encode()).decode()
        if not (old and old.content == content):
            body = {"branch": branch, "content": content, "message": message}
            body |= {"sha": old.sha} if old else {}
            await api.request("PUT" if old else "POST", f"/contents/{escape_path(path)}", json=body)

    async def publish(self, repo_id: str, commit: str, check: Check) -> None:
        body = {"context": check.name, "state": check.state, "target_url": check.url}
        body["description"] = check.summary[: code.LONGEST_SUMMARY]
        await (await self._open(repo_id)).request(
            "POST", f"/statuses/{escape_path(commit)}", json=body
        )

    async def merge(
        self, place: Place, commit: str, method: str, *, delete_branch: bool | None = None
    ) -> None:
        api = await self._open(place.repo_id)
        # GitHub's name for the guard, `sha`, would be ignored here.
        body = {"Do": method, "head_commit_id": commit, "delete_branch_after_merge": delete_branch}
        await api.request("POST", f"/pulls/{place.number}/merge", json=body)


async def _content(api: RepoApi, path: str, ref: str) -> _Content | None:
    with suppress(Gone):
        answer = await api.get(f"/contents/{escape_path(path)}", params={"ref": ref})
        found: object = from_answer(answer, _Content | list[object])  # type: ignore[arg-type]
        return found if isinstance(found, _Content) and found.type == "file" else None
    return None


async def _whole_id(api: RepoApi, commit: str) -> str:
    """Return a commit's full id, or raise `Gone` if the repository does not have it."""
    brief = dict.fromkeys(("files", "verification", "stat"), "false")
    answer = await api.get(f"/git/commits/{escape_path(commit)}", params=brief)
    return from_answer(answer, _Object).sha


async def commit_of(api: RepoApi, name: str) -> str | None:
    """Return the commit of exactly this ref. The API lists every ref that begins with the name."""
    with suppress(Gone):
        found: _Ref | list[_Ref] = await api.one(f"/git/{escape_path(name)}", _Ref | list[_Ref])  # type: ignore[arg-type]
        refs = found if isinstance(found, list) else [found]
        return next((each.object.sha for each in refs if each.ref == name), None)
    return None


async def _files(api: RepoApi, number: int, enough: float = math.inf) -> tuple[list[_File], int]:
    """Read a pull request's changed files until there are enough, and return their total too."""
    files: list[_File] = []
    for page in count(1):
        answer = await api.get(f"/pulls/{number}/files", params={"page": page, "limit": PAGE_SIZE})
        more: list[_File] = from_answer(answer, list[_File] | None) or []  # type: ignore[arg-type]
        files += more
        total = int(answer.headers.get("x-total-count", 0))
        if not more or 0 < total <= len(files) or len(files) >= enough:
            break
    return files, total
