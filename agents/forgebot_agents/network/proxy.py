"""Serves a sealed run's connections to its HTTP proxy and to its forwarded ports."""

import asyncio
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from forgebot_agents.network import destinations, messages, pump
from forgebot_agents.network.destinations import Destination
from forgebot_agents.network.exits import Exit, Exits
from forgebot_agents.network.messages import Peer, Rejection

REQUEST_SECONDS = 60


async def serve(exits: Exits, inner: socket.socket) -> None:
    """Carry out one request: a CONNECT, or plain HTTP with a whole URL."""
    client = Peer.on(inner, h11.SERVER)
    try:
        request, target = await _read_request(client)
        with exits.to(target) as way:
            if request.method == b"CONNECT":
                await _tunnel(way, client, inner)
            else:
                await _pass_on(way, request, client, inner)
    except Rejection as rejection:
        await messages.reject(inner, rejection)


async def forward(exits: Exits, target: Destination, inner: socket.socket) -> None:
    """Join a connection to the same port on the host's loopback."""
    with suppress(Rejection), exits.to(target) as way:
        outer, _ = await way.stream()
        with outer:
            await pump.both_ways(inner, outer, way.count)


async def _read_request(client: Peer) -> tuple[h11.Request, Destination]:
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            request = await client.next()
        if not isinstance(request, h11.Request):
            raise ConnectionResetError
        text = request.target.decode()
        target = destinations.of_url(f"https://{text}" if request.method == b"CONNECT" else text)
        if request.method != b"CONNECT" and urlsplit(text).scheme != "http":
            raise ValueError("expected CONNECT for an https:// URL")
        if request.method.upper() == b"TRACE":  # The host's proxy would echo its own password.
            raise ValueError("TRACE is not passed on")
    except (ValueError, h11.RemoteProtocolError) as error:
        raise Rejection(400, f"This is an HTTP proxy: {str(error)[:200]}") from None
    return request, target


async def _tunnel(way: Exit, client: Peer, inner: socket.socket) -> None:
    outer, greeting = await way.stream()
    with outer:
        await client.write(messages.head(200, b"Connection established", ()) + greeting)
        early = client.http.trailing_data[0]
        await asyncio.get_running_loop().sock_sendall(outer, early)
        way.count.sent += len(early)
        way.count.received += len(greeting)
        await pump.both_ways(inner, outer, way.count)


async def _pass_on(way: Exit, request: h11.Request, client: Peer, inner: socket.socket) -> None:
    """Relay one request and close, since the client's next one may be for another host."""
    url = urlsplit(request.target.decode())
    site = url.netloc.rpartition("@")[2]
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    outer, proxy = await way.for_plain_http()
    server, count = Peer.on(outer, h11.CLIENT), way.count
    headers = [(b"Host", site.encode()), *messages.passed_on(request), (b"Connection", b"close")]
    if proxy:
        path, headers = f"http://{site}{path}", headers + proxy.credentials

    def sent(size: int) -> None:
        count.sent += size

    def received(size: int) -> None:
        count.received += size

    async def upload() -> None:
        with suppress(OSError):  # A server may answer and close before it has read everything.
            await client.pass_body(server, sent)
        await pump.discard(inner)

    async def download() -> None:
        try:
            while isinstance(answer := await server.next(), h11.InformationalResponse):
                await client.write(messages.head(answer.status_code, answer.reason, ()))
        except (OSError, h11.RemoteProtocolError):
            answer = None
        if not isinstance(answer, h11.Response):
            raise Rejection(502, f"{site} gave no HTTP answer.")
        closing = [*messages.passed_on(answer), (b"Connection", b"close")]
        start = messages.head(answer.status_code, answer.reason, closing)
        await client.write(start := start + server.http.trailing_data[0])
        received(len(start))
        await pump.one_way(outer, inner, received)

    with outer:
        sent(await server.send(h11.Request(method=request.method, target=path, headers=headers)))
        await pump.together(upload(), download(), until=asyncio.FIRST_COMPLETED)
