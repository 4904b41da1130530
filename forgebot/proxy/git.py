"""Git's smart HTTP, streamed to the forge, with the bot's credential where the run may use it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext

import httpx
import structlog
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from forgebot.errors import ForgebotError, ForgeError, Refusal
from forgebot.forges.http import read_whole
from forgebot.proxy import push, push_results, ref_listing, upstream
from forgebot.proxy.auth import Caller, calling_agent
from forgebot.proxy.capabilities import capabilities_of
from forgebot.proxy.incoming_push import IncomingPush, PushChecker

log = structlog.get_logger()

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
LONGEST_REASON = 2000
LARGEST_PUSH_ANSWER = 8 * 1024 * 1024
_FORWARDED = ("accept", "accept-encoding", "content-type", "git-protocol", "user-agent")


async def advertise(request: Request) -> Response:
    """Relay the list of refs with which a fetch or a push begins."""
    caller, service = await calling_agent(request), request.query_params.get("service")
    if service not in (FETCH, PUSH):
        raise Refusal("Only git's smart HTTP protocol is served.")
    capabilities = capabilities_of(request)
    if service == FETCH and (remembered := capabilities.recall(caller, request)):
        return remembered

    async def ask(*, fresh: bool) -> Response:
        target = await upstream.target(caller, request.path_params["name"], fresh=fresh)
        if service == PUSH:
            caller.require_not_stopped()
            target.require_writable()
        if target.is_anonymous:
            return await _advertise_public(caller, request, target)
        answer = await _forward(caller, request, target, f"info/refs?service={service}")
        if service == PUSH:
            return upstream.Relay(answer)
        relay = ref_listing.relay(caller, target.repo, answer)
        return capabilities.learn(caller, request, target.repo, relay)

    async with _recording_refusal(caller) if service == PUSH else nullcontext():
        try:
            return await ask(fresh=service == PUSH)
        except ForgeError as error:
            if error.status not in (301, 302, 404):
                raise
        return await ask(fresh=True)  # It may just have been renamed.


async def _advertise_public(caller: Caller, request: Request, target: upstream.Target) -> Response:
    """Relay a public repository's refs. If it was renamed, send git to the new name's route."""
    listing = f"info/refs?service={FETCH}"
    try:
        return upstream.Relay(await _forward(caller, request, target, listing))
    except upstream.Moved as moved:
        name = str(moved.location).removeprefix(f"{caller.forge.settings.url}/")
        name = name.partition("?")[0].removesuffix("/info/refs").removesuffix(".git")
        is_repo = upstream.is_repo_name(name, may_nest=caller.forge.owners_nest)
        if not (is_repo and moved.location.path.endswith("/info/refs")):
            raise upstream.not_readable(target.repo.name) from None  # As to a sign-in page.
    # Relative, since only the runner knows by which address it reaches the gateway.
    to_root = "../" * (request.path_params["name"].count("/") + 2)
    return RedirectResponse(f"{to_root}{name}.git/{listing}")


async def fetch(request: Request) -> Response:
    """Relay a request for refs or for a pack."""
    caller, more = await calling_agent(request), ("content-encoding", "content-length")
    try:
        target = await upstream.target(caller, request.path_params["name"])
        answer = await _forward(caller, request, target, FETCH, request.stream(), more)
    except ForgeError:
        capabilities_of(request).forget(caller)
        raise
    if target.is_anonymous:
        return upstream.Relay(answer)
    return ref_listing.relay(caller, target.repo, answer)


async def receive(request: Request) -> Response:
    """Check a push against the run's rights and the plugins, and relay it if it is allowed."""
    caller = await calling_agent(request)
    async with _recording_refusal(caller):
        return await _receive(caller, request)


@asynccontextmanager
async def _recording_refusal(caller: Caller) -> AsyncIterator[None]:
    """Tell the thread of an error that turns a whole push away."""
    try:
        yield
    except (Refusal, ForgeError) as error:
        await push_results.record(caller, None, {"": str(error)})
        raise


async def _receive(caller: Caller, request: Request) -> Response:
    target = await upstream.target(caller, request.path_params["name"])
    target.require_writable()
    if "content-encoding" in request.headers:
        raise Refusal("A compressed push cannot be checked.")
    rest, start, asked = request.stream(), b"", None
    while asked is None:
        if not (chunk := await anext(rest, b"")):
            raise Refusal("The push ended before its commands did.")
        start += chunk
        asked = push.parse(start)
    reasons = push.objections(asked, target.may_push, target.repo.default_branch, target.branches)
    with closing(IncomingPush(caller, target.repo, asked, start, rest)) as incoming:
        if asked.updates and not reasons and (reason := await objection(incoming)):
            reasons = {update.ref: reason for update in asked.updates}
        if reasons or not asked.updates:
            async for _ in rest:  # Git reads no answer until it has sent its pack.
                pass
            if reasons:
                shown = {caller.gateway.mask(ref): why for ref, why in reasons.items()}
                log.warning("push refused", run=caller.session.run_id, reasons=shown)
                await push_results.record(caller, asked, reasons)
            # With no commands, it is the probe that precedes a large push.
            answer = push.report(asked, reasons) if reasons else b""
            return Response(answer, media_type=f"application/x-{PUSH}-result")
        log.info("push", run=caller.session.run_id, refs=[update.ref for update in asked.updates])
        body, more = _while_admitted(request, incoming.whole()), ("content-length",)
        response = await _forward(caller, request, target, PUSH, body, more)
        too_large = ForgeError(f"its answer is over {LARGEST_PUSH_ANSWER >> 20} MiB")
        answer = await read_whole(response, LARGEST_PUSH_ANSWER, too_large)
        await incoming.answered(refused := push_results.refusals(asked, answer))
    # Before git hears of it, so that the thread knows by the time that the agent's turn ends.
    await push_results.record(caller, asked, refused)
    return Response(answer, media_type=f"application/x-{PUSH}-result")


async def _while_admitted(request: Request, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Relay a push's body, holding its end back until the run's token is checked again.

    A push from a host that was cut off may end long after its run has been replaced.
    """
    last = await anext(body)
    async for chunk in body:
        if chunk:
            yield last
            last = chunk
    (await calling_agent(request)).require_not_stopped()
    yield last


async def objection(incoming: IncomingPush) -> str | None:
    """Return the first plugin's reason to refuse a push, if any has one."""
    gateway = incoming.caller.gateway
    for plugin in gateway.plugins_of(PushChecker):
        try:
            reason = await plugin.check_push(incoming)
        except Refusal as error:
            reason = str(error)
        except ForgebotError as error:
            reason = f"the push could not be checked, so try it again: {error}"
        if reason:
            return " ".join(gateway.mask(reason).split())[:LONGEST_REASON]
    return None


async def _forward(
    caller: Caller,
    request: Request,
    target: upstream.Target,
    path: str,
    content: AsyncIterator[bytes] | None = None,
    more_headers: tuple[str, ...] = (),
) -> httpx.Response:
    access = await target.access(caller)
    headers = upstream.picked(request, *_FORWARDED, *more_headers)
    headers["authorization"] = access.authorization
    method = "GET" if content is None else "POST"
    with target.explaining_refusal():
        return await upstream.send(caller, method, f"{access.url}/{path}", headers, content)
