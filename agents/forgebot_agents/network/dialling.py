"""Connects to a host on the host's own network, directly or through the host's own proxy."""

import asyncio
import base64
import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import h11

from forgebot_agents.errors import SandboxError
from forgebot_agents.network import destinations
from forgebot_agents.network.destinations import Address, Destination
from forgebot_agents.network.messages import Headers, Peer, Rejection
from forgebot_agents.processes import in_thread

CONNECT_SECONDS, NEXT_ADDRESS_SECONDS, BEHIND_PROXY_SECONDS = 30, 3, 3


class PrivateAddress(Exception):
    """A host has only private addresses, and the operator has not listed it."""


class HostProxy(NamedTuple):
    """The proxy through which the host itself reaches the internet."""

    at: Destination
    credentials: Headers


class Dialler:
    """Opens connections as a program with this environment would."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._proxies = {scheme: _host_proxy(env, scheme) for scheme in ("http", "https")}
        self._exempt = env.get("no_proxy") or env.get("NO_PROXY", "")

    def proxy_for(self, target: Destination, scheme: str) -> HostProxy | None:
        if target.is_loopback or not (proxy := self._proxies[scheme]):
            return None
        for entry in self._exempt.lower().replace(",", " ").split():
            domain = entry.lstrip("*.")
            names = (target.host, str(target))
            if entry == "*" or any(f".{name}".endswith(f".{domain}") for name in names):
                return None
        return proxy

    async def dial(
        self, target: Destination, by_operator: Sequence[Destination], proxy: HostProxy | None
    ) -> socket.socket:
        """Connect to a listed host, or to the proxy that leads to it. Raises PrivateAddress.

        The name is resolved once, and only the addresses that were checked are dialled.
        """
        try:
            async with asyncio.timeout(BEHIND_PROXY_SECONDS if proxy else CONNECT_SECONDS):
                resolved = await resolve(target)
        except OSError:
            if not proxy:
                raise
            resolved = []  # Behind a proxy, a host often cannot resolve the internet's names.
        own = set() if target.is_loopback else own_addresses()
        if not proxy:
            if not (usable := destinations.usable_addresses(target, resolved, by_operator, own)):
                raise PrivateAddress
            return await connect(usable, target)
        if not destinations.may_hand_to_proxy(target, resolved, by_operator, own):
            raise PrivateAddress
        return await connect(await resolve(proxy.at), proxy.at)

    async def tunnel(
        self, target: Destination, by_operator: Sequence[Destination], scheme: str = "https"
    ) -> tuple[socket.socket, bytes]:
        """Open a stream to a listed host, and return it with what the host has said so far."""
        proxy = self.proxy_for(target, scheme)
        connection = await self.dial(target, by_operator, proxy)
        if not proxy:
            return connection, b""
        try:
            peer, name = Peer.on(connection, h11.CLIENT), str(target).encode()
            headers = [(b"Host", name), *proxy.credentials]
            await peer.send(h11.Request(method="CONNECT", target=name, headers=headers))
            async with asyncio.timeout(CONNECT_SECONDS):
                answer = await peer.next()
            status = answer.status_code if isinstance(answer, h11.Response) else 0
            if not 200 <= status < 300:
                raise Rejection(502, f"The host's own proxy answered {status} for {target}.")
        except BaseException:
            connection.close()
            raise
        return connection, peer.http.trailing_data[0]


def own_addresses(tables: Path = Path("/proc/self/net")) -> set[Address]:
    """Return the addresses of the host's interfaces, from the kernel's tables."""
    found: set[Address] = set()
    with suppress(FileNotFoundError):
        routes = (tables / "fib_trie").read_text()
        local = re.findall(r"([\d.]+)\n(?: +/.*\n)*? +/32 host LOCAL", routes)
        found.update(map(ip_address, local))
    with suppress(FileNotFoundError):  # IPv6 may be turned off.
        lines = (tables / "if_inet6").read_bytes().splitlines()
        found.update(ip_address(bytes.fromhex(line[:32].decode())) for line in lines)
    return found


async def resolve(target: Destination) -> list[str]:
    """Return a host's addresses."""
    if target.address:
        return [target.host]
    name = target.host.encode()
    found = await in_thread(lambda: socket.getaddrinfo(name, None, type=socket.SOCK_STREAM))
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def connect(addresses: Sequence[str], target: Destination) -> socket.socket:
    """Connect to the target's port at the first of these addresses that answers."""
    *others, last = addresses
    for address in others:
        try:
            return await _connect(address, target, NEXT_ADDRESS_SECONDS)
        except OSError:
            continue
    return await _connect(last, target, CONNECT_SECONDS)


async def _connect(address: str, target: Destination, seconds: float) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        async with asyncio.timeout(seconds):
            await asyncio.get_running_loop().sock_connect(connection, (address, target.port))
    except BaseException:
        connection.close()
        raise
    return connection


def _host_proxy(env: Mapping[str, str], scheme: str) -> HostProxy | None:
    names = (case(f"{kind}_proxy") for kind in (scheme, "all") for case in (str.lower, str.upper))
    if not (name := next(filter(env.get, names), None)):
        return None
    url = env[name].strip() if "://" in env[name] else f"http://{env[name].strip()}"
    try:
        at, parts = destinations.of_url(url), urlsplit(url)
    except ValueError:
        parts = None
    if not parts or parts.scheme != "http":
        raise SandboxError(f"A sealed run can use `{name}` only if it is an http:// URL.")
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
    header = (b"Proxy-Authorization", b"Basic " + base64.b64encode(login))
    return HostProxy(at, [header] if parts.username else [])
