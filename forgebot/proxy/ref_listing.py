"""Reads the forge's list of branches out of an answer that is being relayed to git."""

import re
import zlib
from collections.abc import AsyncIterator

import httpx

from forgebot.context.plugin import Context
from forgebot.forges.model import Repo
from forgebot.proxy import upstream
from forgebot.proxy.auth import Caller
from forgebot.proxy.incoming_push import PushChecker

_LENGTH = re.compile(rb"[0-9a-fA-F]{4}")
_REF = re.compile(rb"([0-9a-f]{40}|[0-9a-f]{64}) ([^\x00 \n]+)")
_OTHER_ROWS = (b"unborn ", b"shallow ", b"version 1")


def relay(caller: Caller, repo: Repo, answer: httpx.Response) -> upstream.Relay:
    """Relay an answer to a fetch. If it lists refs, plugins learn of them before git does."""

    async def chunks() -> AsyncIterator[bytes]:
        listing, is_zipped = RefListing(), answer.headers.get("content-encoding") == "gzip"
        unzip = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress if is_zipped else bytes
        async for chunk in answer.aiter_raw():
            if not listing.is_over and (tips := listing.feed(unzip(chunk))) is not None:
                for context in caller.gateway.plugins_of(Context):
                    context.branches_listed(caller.session.id, repo, tips)
                for plugin in caller.gateway.plugins_of(PushChecker):
                    await plugin.branches_listed(caller, repo, tips)
            yield chunk

    relayed = upstream.Relay(answer)
    relayed.body_iterator = chunks()
    return relayed


class RefListing:
    """Collects branches from version 2's `ls-refs`, or from an older advertisement."""

    def __init__(self) -> None:
        self._branches: dict[str, str] = {}
        self._unread = b""
        self.is_over = self._is_in_preamble = False

    def feed(self, chunk: bytes) -> dict[str, str] | None:
        """Read on, and return each branch's commit by its ref if this chunk ends the list.

        An answer that is something else, such as a pack, never returns one.
        """
        data, position = self._unread + chunk, 0
        while not self.is_over and len(header := data[position : position + 4]) == 4:
            if not _LENGTH.fullmatch(header):
                self.is_over = True
                break
            end = position + max(int(header, 16), 4)
            if end > len(data):
                break
            if header == b"0000" and not self._is_in_preamble:
                self.is_over = True
                return self._branches
            self._read(data[position + 4 : end])
            position = end
        self._unread = data[position:]
        return None

    def _read(self, row: bytes) -> None:
        self._is_in_preamble = row.startswith(b"# service=")
        if found := _REF.match(row):
            if found[2].startswith(b"refs/heads/"):
                self._branches[found[2].decode(errors="surrogateescape")] = found[1].decode()
        elif row and not self._is_in_preamble and not row.startswith(_OTHER_ROWS):
            self.is_over = True
