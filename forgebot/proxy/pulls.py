"""`forgebot-agent pr`. A pull request that a run opens joins the run's thread."""

import asyncio
import dataclasses
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from aaau.client import BridgeError
from forgebot.errors import GONE, ForgeError, Refusal, skip_on_status
from forgebot.forges.model import Place
from forgebot.forges.pulls import Description
from forgebot.http.bodies import MIB, read_json
from forgebot.model import record_section
from forgebot.model.grant import Grant
from forgebot.model.inputs import PullFound
from forgebot.model.ties import Ties
from forgebot.proxy import finished_work
from forgebot.proxy.auth import Caller, calling_agent
from forgebot.runs import deleted, inbox, review_requests
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

LONGEST_TITLE = 255
DRAFT_PREFIX_ROOM = len("Draft: ")
TIES_ROOM = 500
PULLS_SEARCHED = 20
_LEFT_AS_IT_WAS = (
    "this branch already has an open pull request, which was left as it was. "
    "To change its title or text, add --update."
)

CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{0,64}\Z")]


class Proposal(Struct):
    """The pull request that an agent asks to open, or its changes to the open one."""

    head: str
    title: str | None = None
    text: str = ""
    update: bool = False
    """Whether to change the open one. What is empty or None then stays as it is."""
    draft: bool | None = None
    partial: bool | None = None
    """Whether the issue is to stay open after the merge."""
    base: str | None = None
    first_commit: CommitId = ""
    """The oldest commit that only the bot's branches have."""
    earlier_forms: Annotated[list[CommitId], Meta(max_length=5)] = []
    """What that commit was before it was amended or rebased."""


async def open_pull(request: Request) -> Response:
    """Open or change a pull request, and answer with its URL."""
    caller = await calling_agent(request)
    proposal = await read_json(request, Proposal, 4 * MIB)
    require_own_head(caller.grant, proposal.head)
    mask = caller.gateway.for_forge
    title = mask(" ".join((proposal.title or "").split()))
    if not (proposal.update and proposal.title is None):
        _require_title(title, is_draft=bool(proposal.draft))
    proposal = replace(proposal, title=title, text=mask(proposal.text))
    await caller.count_write()
    return await (_update if proposal.update else _open)(caller, proposal)


async def _open(caller: Caller, proposal: Proposal) -> Response:
    grant, head, partial = caller.grant, proposal.head, bool(proposal.partial)
    if await deleted.stop_if_deleted(caller.gateway, caller.session.thread_id):
        raise Refusal("The thread that asked for this work was deleted, so the run is stopped.")
    ties, title = await _ties(caller), proposal.title or ""
    text = await _tied(caller, ties, proposal.text, partial=partial)
    base = proposal.base or grant.base
    await finished_work.require_new_work(
        caller, head, base, proposal.first_commit, proposal.earlier_forms
    )
    title = ties.without_closing(title) if partial else title
    pull, is_new = await caller.forge.pulls.open(
        grant.repo_id, head, base, title, text, draft=bool(proposal.draft)
    )
    await adopt(caller, pull.subject.place.number, pull.subject.url)
    if is_new:
        await _request_review(caller, pull)
    notice = {} if is_new else {"Forgebot-Notice": _LEFT_AS_IT_WAS}
    return PlainTextResponse(f"{pull.subject.url}\n", headers=notice)


async def _update(caller: Caller, proposal: Proposal) -> Response:
    has_text = bool(proposal.text.strip())
    if not (proposal.title or has_text) and proposal.draft is None and proposal.partial is None:
        raise Refusal("There is nothing to change. Give a --title, or a text on standard input.")
    pull, ties = await _own_open_pull(caller, proposal), await _ties(caller)
    title, text, partial = proposal.title or None, None, proposal.partial
    if partial is None:
        partial = not await asyncio.to_thread(ties.is_closed_by, pull.text)
    if has_text or proposal.partial is not None:
        ties = dataclasses.replace(ties, requester=ties.requester_in(pull.text) or ties.requester)
        text = record_section.carried_over(pull.text, proposal.text) if has_text else pull.text
        text = await _tied(caller, ties, text, partial=partial)
    if partial and (title or proposal.partial):
        title = ties.without_closing(title or pull.subject.title)
    if proposal.title:
        _require_title(proposal.title, is_draft=pull.is_draft and proposal.draft is None)
    await caller.forge.pulls.edit(pull, title=title, text=text, draft=proposal.draft)
    await adopt(caller, pull.subject.place.number, pull.subject.url)
    if pull.is_draft and proposal.draft is False:
        await _request_review(caller, pull)
    return PlainTextResponse(f"{pull.subject.url}\n")


def _require_title(title: str, *, is_draft: bool) -> None:
    longest = LONGEST_TITLE - DRAFT_PREFIX_ROOM * is_draft
    if not 0 < len(title) <= longest:
        raise Refusal(f"A title takes 1 to {longest} characters.")


async def _ties(caller: Caller) -> Ties:
    """Work out what the run's pull requests belong to."""
    grant, thread_id = caller.grant, caller.session.thread_id
    kind = await caller.gateway.db.read(lambda db: db.get_one(ThreadRow, thread_id).kind)
    return Ties(
        repo_name=grant.repo_name,
        issue=grant.number if kind == "issue" else 0,
        pull=f"{caller.forge.pulls.sign}{grant.number}" if kind == "pull" else "",
        requester=grant.requester.login if grant.requester else "",
    )


async def _tied(caller: Caller, ties: Ties, text: str, *, partial: bool) -> str:
    """Return a text with its ties, or refuse it if the forge could not take both."""
    longest = caller.forge.max_comment_characters - TIES_ROOM
    if len(text) > longest:
        raise Refusal(f"The text takes at most {longest:,} characters.")
    return await asyncio.to_thread(ties.tie, text, partial=partial)


async def newest_of_thread(caller: Caller, most: int) -> list[Place]:
    """List the latest pull requests of the caller's thread, open or not, newest first."""
    thread_id = caller.session.thread_id
    return await caller.gateway.db.read(lambda db: inbox.newest_pulls(db, thread_id, most))


async def _own_open_pull(caller: Caller, proposal: Proposal) -> Description:
    """Find the open pull request that the bot made from a branch, among those of the thread."""
    grant, gateway = caller.grant, caller.gateway
    for place in await newest_of_thread(caller, PULLS_SEARCHED):
        with skip_on_status(*GONE):
            pull = await caller.forge.pulls.read(place)
            head = pull.subject.head
            is_it = head and (head.repo_id, head.branch) == (grant.repo_id, proposal.head)
            if head and is_it and pull.subject.is_open:
                if proposal.base not in (None, head.base_branch):
                    continue
                if pull.subject.author.id != (await gateway.gates[grant.forge].bot()).account.id:
                    raise Refusal("A person opened this pull request, so it is theirs to change.")
                return pull
    into = f" into {proposal.base}" if proposal.base else ""
    raise Refusal(
        f"This thread has no open pull request from {proposal.head}{into}. "
        "To open one, leave out --update and --ready."
    )


async def _request_review(caller: Caller, pull: Description) -> None:
    """Queue a request for review. The job that sends it passes over a draft."""
    thread_id, requester, subject = caller.session.thread_id, caller.grant.requester, pull.subject
    number, head = subject.place.number, subject.head.commit if subject.head else ""
    await caller.gateway.db.write(
        lambda tx: review_requests.queue(tx, thread_id, number, requester, head=head)
    )


def require_own_head(grant: Grant, head: object) -> None:
    """Refuse a pull request from a branch that the run may not push to."""
    if grant.access != "edit":
        raise Refusal("This run is read-only, so it may not open a pull request.")
    # With a colon it would name a branch of another repository.
    if not isinstance(head, str) or ":" in head or not grant.may_push(head):
        raise Refusal(f"This run may open a pull request only from {', '.join(grant.branches)}.")


async def adopt(caller: Caller, number: int, url: str = "") -> None:
    """Make a pull request part of the run's thread, and a name of its terminal session."""
    grant, session = caller.grant, caller.session
    place = Place(repo_id=grant.repo_id, kind="pull", number=number)
    with suppress(ForgeError):  # The pull request stands, even if it gets no link.
        url = url or (await caller.forge.subject(place)).url

    def join(tx: Transaction) -> list[str]:
        inbox.join_thread(
            tx, session.thread_id, grant.forge, grant.repo_name, place, opened_by_bot=True
        )
        inbox.append(tx, session.thread_id, PullFound(session=session.id, number=number, url=url))
        return inbox.session_names(tx, session.thread_id)

    names = await caller.gateway.db.write(join)
    if host := caller.gateway.hosts.get(session.host):
        with suppress(BridgeError):
            await host.bridge.alias(session.id, names)
