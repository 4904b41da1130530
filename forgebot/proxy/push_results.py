"""Reads the forge's answer to a push, and tells the run's thread what was taken or refused."""

import asyncio
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from forgebot.errors import ForgeError
from forgebot.model import wording
from forgebot.model.inputs import PullFound, Pushed
from forgebot.model.work import RefusedPush
from forgebot.proxy import pulls
from forgebot.proxy.auth import Caller
from forgebot.proxy.push import Push
from forgebot.runs import inbox
from forgebot_agents import wire

LONGEST_REASON = 500
PULLS_ASKED = 3
PULL_SECONDS = 5


def refusals(push: Push, answer: bytes) -> dict[str, str]:
    """Return the forge's reason for each ref that its answer does not confirm."""
    status, said = answer, b""
    if push.capabilities & {"side-band", "side-band-64k"}:
        bands = list(_packets(answer))
        status = b"".join(band[1:] for band in bands if band[:1] == b"\x01")
        said = b"".join(band[1:] for band in bands if band[:1] in (b"\x02", b"\x03"))
    reasons = {update.ref: "the forge did not confirm it" for update in push.updates}
    for packet in _packets(status):
        verdict, _, rest = packet.decode(errors="surrogateescape").rstrip("\n").partition(" ")
        ref, _, reason = rest.partition(" ")
        if verdict == "ok":
            reasons.pop(ref, None)
        elif verdict == "ng" and ref in reasons:
            reasons[ref] = reason
    # Git's own reason is often only "pre-receive hook declined". The hook's words say why.
    words = " ".join(said.decode(errors="replace").split())
    return {ref: f"{reason}: {words}" if words else reason for ref, reason in reasons.items()}


def _packets(data: bytes) -> Iterator[bytes]:
    position = 0
    while re.fullmatch(rb"[0-9a-fA-F]{4}", header := data[position : position + 4]):
        length = max(int(header, 16), 4)
        yield data[position + 4 : position + length]
        position += length


async def record(caller: Caller, push: Push | None, reasons: Mapping[str, str]) -> None:
    """Tell the thread that a push's refs were accepted, apart from those with a reason."""

    def shown(text: str) -> str:
        whole = text.encode(errors="replace").decode()  # A ref's name need not be UTF-8.
        return wording.clipped(caller.gateway.for_forge(whole), LONGEST_REASON)

    accepted = tuple(
        wire.Push(shown(u.ref.removeprefix("refs/heads/")), _commit(u.old), _commit(u.new))
        for u in (push.updates if push else ())
        if u.ref not in reasons
    )
    refused = tuple(RefusedPush(shown(ref), shown(reason)) for ref, reason in reasons.items())
    await _tell(caller, Pushed(session=caller.session.id, accepted=accepted, refused=refused))
    if branches := {each.branch for each in accepted if each.new}:
        # The push stands, so trouble here costs only a link in the status comment.
        with suppress(ForgeError, TimeoutError):
            async with asyncio.timeout(PULL_SECONDS):
                await _find_pulls(caller, branches)


def _commit(object_id: str) -> str:
    return object_id if object_id.strip("0") else ""


async def _find_pulls(caller: Caller, branches: Collection[str]) -> None:
    """Tell the thread which of its open pull requests come from these branches."""
    for place in await pulls.newest_of_thread(caller, PULLS_ASKED):
        pull = await caller.forge.subject(place)
        if pull.is_open and pull.head and pull.head.branch in branches:
            news = PullFound(session=caller.session.id, number=place.number, url=pull.url)
            await _tell(caller, news)


async def _tell(caller: Caller, news: Pushed | PullFound) -> None:
    await caller.gateway.db.write(lambda tx: inbox.append(tx, caller.session.thread_id, news))
