"""`forgebot-agent pr`. A pull request that a run opens joins the run's thread."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from aaau.client import BridgeError
from forgebot.errors import ForgeError, Refusal
from forgebot.forges.model import Place
from forgebot.http.bodies import MIB, read_json
from forgebot.model.grant import Grant
from forgebot.model.inputs import PullFound
from forgebot.proxy import finished_work
from forgebot.proxy.auth import Caller, calling_agent
from forgebot.runs import inbox
from forgebot.store.database import Transaction

LONGEST_TITLE = 255


class Proposal(Struct):
    """The pull request that an agent asks to open."""

    title: str
    text: str
    head: str
    base: str | None = None
    first_commit: Annotated[str, Meta(pattern=r"^[0-9a-f]{0,64}\Z")] = ""
    """The oldest commit that only the bot's branches have."""


async def open_pull(request: Request) -> Response:
    caller = await calling_agent(request)
    grant, forge, mask = caller.grant, caller.forge, caller.gateway.for_forge
    proposal = await read_json(request, Proposal, 4 * MIB)
    require_own_head(grant, proposal.head)
    title = mask(" ".join(proposal.title.split()))
    if not 0 < len(title) <= LONGEST_TITLE:
        raise Refusal(f"A title takes 1 to {LONGEST_TITLE} characters.")
    if len(proposal.text) > forge.max_comment_characters:
        raise Refusal(f"The text takes at most {forge.max_comment_characters:,} characters.")
    await caller.count_write()
    base = proposal.base or grant.base
    await finished_work.require_new_work(caller, proposal.head, base, proposal.first_commit)
    pull = await forge.open_pull(grant.repo_id, proposal.head, base, title, mask(proposal.text))
    await adopt(caller, pull.place.number, pull.url)
    return PlainTextResponse(f"{pull.url}\n")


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
