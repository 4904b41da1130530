"""Passes an agent's model requests on to its provider, with the real key for the placeholder."""

import asyncio
import os
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

import h11

from forgebot_agents import connections, environment
from forgebot_agents.masking import MaskedStream
from forgebot_agents.network import destinations, messages, pump, routes
from forgebot_agents.network.answers import KeyMasks
from forgebot_agents.network.dialling import CONNECT_SECONDS, HostProxy
from forgebot_agents.network.exits import Exit, Exits
from forgebot_agents.network.messages import Peer, Rejection
from forgebot_agents.network.plan import KeyedProvider

_NOT_PASSED = (
    b"accept-encoding",  # An answer must be readable, to be searched for the key.
    b"expect",
    # These would turn a model's route into another.
    b"x-http-method-override",
    b"x-http-method",
    b"x-method-override",
    b"x-original-url",
    b"x-rewrite-url",
)


class Relay:
    """Serves one provider's port on the run's loopback. `env` may name more certificates."""

    def __init__(self, exits: Exits, keyed: KeyedProvider, env: Mapping[str, str]) -> None:
        self._exits, self._keyed, self._env = exits, keyed, env
        self._url = urlsplit(keyed.provider.url)
        self._target = destinations.of_url(keyed.provider.url)
        self._masks = KeyMasks(keyed.keys.values())

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = connections.tls_context()
        for path in {self._env[name] for name in environment.CERTIFICATES if self._env.get(name)}:
            with suppress(OSError):
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        return context

    async def serve(self, inner: socket.socket) -> None:
        """Relay one connection's requests, over one connection to the provider while that lasts."""
        client, upstream = Peer.on(inner, h11.SERVER), None
        try:
            with self._exits.to(self._target) as way:
                while isinstance(request := await client.next(), h11.Request):
                    self._check(request)
                    if not (upstream and upstream.is_reusable()):
                        if upstream:
                            upstream.close()
                        upstream = await self._connect(way)
                    await self._exchange(way, request, client, inner, upstream)
                    if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        return
                    client.http.start_next_cycle()
        except Rejection as rejection:
            await messages.reject(inner, rejection)
        finally:
            if upstream:
                upstream.close()

    def _check(self, request: h11.Request) -> None:
        if any(
            value.lower() == b"websocket" for name, value in request.headers if name == b"upgrade"
        ):
            raise Rejection(426, "A sealed run calls its model over HTTP, not WebSockets.")
        method, target = request.method.decode(), request.target.decode()
        if not routes.is_model_route(self._keyed.provider, method, target):
            raise Rejection(403, f"The key is for model requests only, not {method} {target[:200]}")

    async def _connect(self, way: Exit) -> "_Upstream":
        if self._url.scheme == "http":
            outer, proxy = await way.for_plain_http()
            return _Upstream(*await asyncio.open_connection(sock=outer), proxy)
        outer, _ = await way.stream()
        try:
            streams = await asyncio.open_connection(
                sock=outer,
                ssl=self._tls,
                server_hostname=self._target.host,
                ssl_handshake_timeout=CONNECT_SECONDS,
            )
        except OSError as error:
            outer.close()
            raise Rejection(502, f"{self._target} cannot be reached securely: {error}") from None
        return _Upstream(*streams, None)

    def _keyed_request(self, request: h11.Request, proxy: HostProxy | None) -> h11.Request:
        site = self._url.netloc.rpartition("@")[2].encode()
        given = messages.passed_on(request, _NOT_PASSED)
        headers = [(b"Host", site), (b"Accept-Encoding", b"identity")]
        headers += routes.with_keys(given, self._keyed.provider, self._keyed.keys)
        # pi takes one base URL for all of OpenRouter's models, and adds `/v1` for some of them.
        target = request.target.replace(b"/v1/v1/", b"/v1/", 1)
        if proxy:
            target, headers = b"http://" + site + target, headers + proxy.credentials
        try:
            return h11.Request(method=request.method, target=target, headers=headers)
        except h11.LocalProtocolError:  # Its text would quote the key.
            raise Rejection(401, "The configured API key is not one line of text.") from None

    async def _exchange(
        self,
        way: Exit,
        request: h11.Request,
        client: Peer,
        inner: socket.socket,
        upstream: "_Upstream",
    ) -> None:
        server, count = upstream.peer, way.count

        def sent(size: int) -> None:
            count.sent += size

        async def upload() -> None:
            try:
                await client.pass_body(server, sent)
            except OSError:  # The provider may have answered before it read everything.
                await asyncio.Future()
            # Hanging up must reach the provider, which otherwise goes on writing and charging.
            await pump.until_hung_up(inner)

        async def download() -> None:
            try:
                while isinstance(answer := await server.next(), h11.InformationalResponse):
                    pass
            except (OSError, h11.RemoteProtocolError):
                answer = None
            if not isinstance(answer, h11.Response):
                raise Rejection(502, f"{self._target} closed the connection without an answer.")
            await self._pass_answer(answer, server, client, way)

        keyed = self._keyed_request(request, upstream.proxy)
        if client.http.they_are_waiting_for_100_continue:
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        sent(await server.send(keyed))
        await pump.together(upload(), download(), until=asyncio.FIRST_COMPLETED)

    async def _pass_answer(
        self, answer: h11.Response, server: Peer, client: Peer, way: Exit
    ) -> None:
        """Stream an answer to the agent. It may quote the key, so that is masked."""
        status, given = answer.status_code, dict(answer.headers)
        is_compressed = given.get(b"content-encoding", b"identity").lower() != b"identity"
        if is_compressed and status >= 300:
            raise Rejection(status, f"{self._target} answered {status}, with a compressed text.")
        masked = None
        if not is_compressed:
            masked = self._masks.for_body(status, given.get(b"content-type", b""))
        headers = [
            (name, MaskedStream(self._masks.anywhere).feed(value, final=True))
            for name, value in messages.passed_on(answer, [b"content-length"] if masked else [])
        ]
        await client.send(h11.Response(status_code=status, headers=headers))
        while isinstance(piece := await server.next(), h11.Data):
            way.count.received += len(piece.data)
            if data := masked.feed(bytes(piece.data)) if masked else piece.data:
                await client.send(h11.Data(data=data))
        if rest := masked and masked.feed(b"", final=True):
            await client.send(h11.Data(data=rest))
        await client.send(h11.EndOfMessage())


class _Upstream:
    """A connection to the provider, or to the host's proxy if `proxy` is set."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, proxy: HostProxy | None
    ) -> None:
        self._reader, self._writer, self.proxy = reader, writer, proxy
        self.peer = Peer(h11.CLIENT, reader.read, self._write)

    async def _write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    def is_reusable(self) -> bool:
        """Tell whether another request can follow, and if so get ready for it."""
        is_done = self.peer.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}
        if not is_done or self._reader.at_eof() or self._writer.is_closing():
            return False
        self.peer.http.start_next_cycle()
        return True

    def close(self) -> None:
        self._writer.transport.abort()
