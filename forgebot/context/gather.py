"""Reads a thread and a repository's instructions from the forge, within a time limit.

Nothing here raises when the forge fails or hangs. The result says what is missing instead.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from forgebot.access.gate import Gate
from forgebot.config import repo_file
from forgebot.context.snapshot import FILES_LISTED, Snapshot
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.base import Forge
from forgebot.forges.model import Place, Topic

PATIENCE_SECONDS = 15
"""With the 25 s of a runner's long poll, this stays under the 45 s after which it gives up."""


@dataclass
class Instructions:
    """What a repository wants every agent to be told."""

    path: str = ""
    text: str = ""
    mistakes: list[str] = field(default_factory=list)
    """What the repository's people should mend."""
    unread: dict[str, str] = field(default_factory=dict)
    decisions: str = ""


def deadline() -> float:
    """Return the time on the event loop's clock at which reads that begin now are given up."""
    return asyncio.get_running_loop().time() + PATIENCE_SECONDS


@asynccontextmanager
async def _reading(part: str, unread: dict[str, str], until: float) -> AsyncIterator[None]:
    """Leave the block if the forge fails or time is up, and note the reason under `part`."""
    try:
        async with asyncio.timeout_at(until):
            yield
    except TimeoutError:
        unread[part] = "the forge did not answer in time"
    except ForgeError as error:
        # Its message could quote the forge, whose words need not be fit for a prompt.
        unread[part] = f"the forge answered {error.status}" if error.status else "the forge failed"


async def snapshot(
    forge: Forge,
    gate: Gate,
    place: Place,
    topic: Topic | None,
    requests: Collection[str],
    until: float,
) -> Snapshot:
    """Read an issue or pull request. `topic` is what the caller has just read of it, if anything.

    `requests` are the URLs of the comments that the prompt quotes anyway.
    """
    found = Snapshot(place, time.time(), topic)
    if topic is None:
        async with _reading("its title, text and comments", found.unread, until):
            found.topic = topic = await forge.topic(place)
    if topic is None:
        return found
    subject, count = topic.subject, topic.comment_count

    async def comments() -> None:
        quoted = sum(url.startswith(f"{subject.url}#") for url in requests)
        if count is not None and count <= quoted:
            found.comments = []
        else:
            async with _reading("its comments", found.unread, until):
                found.comments = await forge.comments(subject)
        await check_authors(found, gate, until)

    async def files() -> None:
        async with _reading("its changed files", found.unread, until):
            found.files = await forge.code.changed_files(place, FILES_LISTED + 1)

    async def checks(commit: str) -> None:
        async with _reading("its checks", found.unread, until):
            found.checks = await forge.checks(place.repo_id, commit)

    extras = [files(), checks(subject.head.commit)] if subject.head else []
    await asyncio.gather(comments(), *extras)
    return found


async def check_authors(found: Snapshot, gate: Gate, until: float) -> None:
    """Find out which authors are allowed users: the body's first, and then the latest comments'."""
    remarks = found.remarks
    async with _reading("which of its authors are allowed users", found.unread, until):
        for author in (each.author for each in [*remarks[:1], *reversed(remarks)]):
            if author.id not in found.trusted:
                found.trusted[author.id] = await gate.trusts(author)


async def instructions(forge: Forge, repo_id: str, until: float, commit: str = "") -> Instructions:
    """Read the team's decisions and the file that `.forgebot.toml` names, from the default branch.

    The checkout may be a fork's. `commit` is that branch's tip, if the caller knows it.
    """
    found = Instructions()

    async def read(path: str) -> bytes | None:
        try:
            return await forge.file(repo.id, path, commit or repo.default_branch)
        except ForgeError as error:
            if error.status or isinstance(error, ForgeUnavailable):
                raise
            raise repo_file.BadRepoFile(str(error)) from None  # It is too large.

    lead = ""
    async with _reading("the repository's instructions", found.unread, until):
        repo = await forge.repo(repo_id)
        try:
            found.decisions = repo_file.decode(await read(repo_file.DECISIONS) or b"")
        except repo_file.BadRepoFile as error:
            found.mistakes.append(f"{repo_file.DECISIONS}: {error}")
        try:
            if (content := await read(repo_file.FILE)) is None:
                return found
            document, mistakes = repo_file.parse(content)
            found.mistakes += mistakes
            if path := repo_file.instructions_path(document):
                lead = f"instructions: {path}: "
                if (content := await read(path)) is None:
                    raise repo_file.BadRepoFile(f"There is no such file on {repo.default_branch}.")
                found.path, found.text = path, repo_file.decode(content)
        except repo_file.BadRepoFile as error:
            found.mistakes.append(f"{lead}{error}")
    return found
