"""Asks the allow-lists and the forge how things stand now, for work that has waited."""

from collections.abc import Collection

from forgebot.access.basis import SINCE, Basis, Present
from forgebot.access.gate import Gate
from forgebot.errors import GONE, ForgeError, ForgeUnavailable, Refusal
from forgebot.forges.base import Forge
from forgebot.forges.model import Place, Remark, Repo, Topic

MOVED = 301
"""GitHub's answer about an issue that was transferred to another repository."""


async def allowed_repo(forge: Forge, gate: Gate, repo_id: str) -> Repo:
    """Read a repository afresh, or raise `Refusal` if it is no longer allowed.

    One that the bot cannot see raises `ForgeUnavailable`, since its access may come back.
    """
    try:
        repo = await forge.repo(repo_id, fresh=True)
    except ForgeError as error:
        if error.status in GONE:
            raise ForgeUnavailable(f"the bot cannot see the repository: {error}") from error
        raise
    if refusal := await gate.repo_refusal(repo):
        raise Refusal(f"{SINCE}{refusal}.")
    return repo


async def look(forge: Forge, gate: Gate, repo: Repo, bases: Collection[Basis]) -> Present:
    """Read each user, issue and thread of comments that these bases name, once.

    Whatever cannot be read raises `ForgeUnavailable`, so that doubt never drops any work.
    """
    accounts = {basis.account for basis in bases if basis.account}
    commented = {b.place for b in bases if any(part.kind != "body" for part in b.passages)}
    reader = forge.for_a_moment(repo)
    topics: dict[Place, Topic | None] = {}
    comments: dict[Place, list[Remark]] = {}
    try:
        refusals = {each.id: await gate.user_refusal(each, fresh=True) for each in accounts}
        for place in {basis.place for basis in bases if basis.place}:
            topic = topics[place] = await topic_if_any(reader, place)
            if topic is None:
                # A repository that has just been hidden gives the same answer.
                await forge.repo(repo.id, fresh=True)
            elif place in commented:
                comments[place] = await reader.comments(topic.subject)
    except ForgeUnavailable:
        raise
    except ForgeError as error:
        raise ForgeUnavailable(str(error)) from error
    return Present(refusals, topics, comments)


async def topic_if_any(forge: Forge, place: Place) -> Topic | None:
    """Read an issue or pull request, or return None if it was deleted or moved away."""
    try:
        return await forge.topic(place)
    except ForgeError as error:
        if error.status in (*GONE, MOVED):
            return None
        raise
