"""Pushes a commit that the gateway itself has made, past the same checks as a run's push."""

from collections.abc import AsyncIterator
from contextlib import closing

from forgebot.errors import ForgeError, ForgeUnavailable, Refusal
from forgebot.forges.code import head_of
from forgebot.forges.model import Repo
from forgebot.gateway import Gateway
from forgebot.mirrors.commits import NewCommit
from forgebot.model.grant import Grant
from forgebot.model.wording import block, paragraphs
from forgebot.proxy import git, push, push_results, upstream
from forgebot.proxy.auth import Caller
from forgebot.proxy.incoming_push import IncomingPush
from forgebot.store.tables import SessionRow


async def send(
    gateway: Gateway, thread_id: str, name: str, grant: Grant, branch: str, old: str, new: NewCommit
) -> None:
    """Move a branch from `old` to a new commit, or raise `Refusal` with the reason.

    The forge refuses if the branch is no longer at `old`. The push goes to the grant's fork, if it
    has one, and `name` stands in for a run's id.
    """
    session = SessionRow(id=name, run_id=name, thread_id=thread_id, host="", slot=None)
    caller = Caller(gateway, session, grant)
    repo_name = grant.fork.repo_name if grant.fork else grant.repo_name
    target = await upstream.target(caller, repo_name, fresh=True)
    commands = push.commands(f"refs/heads/{branch}", old, new.id)
    if (asked := push.parse(commands)) is None:
        raise Refusal("The branch's name cannot be pushed to.")
    with closing(
        IncomingPush(caller, target.repo, asked, commands + new.pack, _none())
    ) as incoming:
        reasons = push.objections(
            asked, target.may_push, target.repo.default_branch, target.branches
        )
        if not (reason := next(iter(reasons.values()), None) or await git.objection(incoming)):
            answer = await _post(caller, target.repo, commands + new.pack)
            await incoming.answered(reasons := push_results.refusals(asked, answer))
            reason = next(iter(reasons.values()), None)
    if reason:
        raise Refusal(paragraphs("The push was refused:", block(reason)))


async def _post(caller: Caller, repo: Repo, body: bytes) -> bytes:
    access = await caller.forge.git_access(repo)
    kind = f"application/x-{git.PUSH}-request"
    headers = {"authorization": access.authorization, "content-type": kind}
    try:
        response = await upstream.send(caller, "POST", f"{access.url}/{git.PUSH}", headers, body)
    except ForgeError as error:
        if error.status in (429, 502, 503, 504):
            raise ForgeUnavailable(str(error), status=error.status) from None
        raise
    return await head_of(caller.forge.client.chunks(response), git.LARGEST_PUSH_ANSWER)


async def _none() -> AsyncIterator[bytes]:
    yield b""
