"""Reads the names of hosts, and decides which of them a sealed run may reach. No I/O.

The gateway checks `network` and `/allow` with the same functions that the runner's proxy uses.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

EXPECTED = 'a host such as "docs.example.org", "*.example.net" or "127.0.0.1:5432"'
MAX_NAME = 253
_ENTRY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::([0-9]{1,5}))?")
_NAME = re.compile(r"(\*\.)?([a-z0-9_][a-z0-9_-]*\.)*[a-z0-9_][a-z0-9_-]*")
# A resolver reads "127.1" and "0x7f000001" as addresses, and no real name ends in a number.
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".localdomain")
_NAT64 = ip_network("64:ff9b::/96")
# Azure's host agent and Oracle's metadata have addresses that Python may take for public ones.
_NOT_PUBLIC = (ip_network("168.63.129.16"), ip_network("192.0.0.0/24"))


class Destination(NamedTuple):
    """A host's name or address, and a port. In a list, the name may begin with `*`."""

    host: str
    port: int | None = None
    """None stands for any port."""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def label(self) -> str:
        """The name that people are shown, which leaves out the web's usual ports."""
        return str(Destination(self.host) if self.port in (80, 443) else self)

    @property
    def address(self) -> Address | None:
        try:
            return ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return address.is_loopback if (address := self.address) else self.host == "localhost"

    @property
    def looks_private(self) -> bool:
        """Whether the host is private on its face. Any other name may still resolve to one."""
        if self.address:
            return not is_public(self.host)
        return "." not in self.host or self.host.endswith(_LOCAL_ENDINGS)

    def covers(self, target: "Destination") -> bool:
        """Tell whether this entry of a list includes `target`."""
        if self.port not in (None, target.port):
            return False
        if self.host.startswith("*"):
            return target.host.endswith(self.host[1:])
        return self.host == target.host


def parse(text: str) -> Destination:
    """Read `HOST` or `HOST:PORT` into its one spelling. Raises ValueError."""
    found = _ENTRY.fullmatch(text.strip().lower()) if len(text) < 2 * MAX_NAME else None
    if not found or (found[3] and not 0 < int(found[3]) < 65536):
        raise ValueError(f"expected {EXPECTED}")
    entry = Destination((found[1] or found[2]).removesuffix("."), int(found[3] or 0) or None)
    if entry.address or entry.host == "*":
        return entry._replace(host=str(entry.address or "*"))
    try:
        name = entry.host if entry.host.isascii() else entry.host.encode("idna").decode()
    except UnicodeError:
        name = ""
    if len(name) > MAX_NAME or not _NAME.fullmatch(name) or _ENDS_IN_NUMBER.search(name):
        raise ValueError(f"expected {EXPECTED}")
    return entry._replace(host=name)


def of_url(url: str) -> Destination:
    """Return the host and port that an HTTP or HTTPS URL leads to. Raises ValueError."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or "*" in (parts.hostname or "*"):
        raise ValueError("expected a URL that starts with http:// or https://")
    host, port = parse(parts.netloc.rpartition("@")[2])
    return Destination(host, port or (443 if parts.scheme == "https" else 80))


def is_public(text: str, own: Collection[Address] = ()) -> bool:
    """Tell whether an address is on the internet, and not private, loopback or link-local.

    Nor may it be one of the host's `own`, since those are reached from behind its firewall.
    """
    address = ip_address(text)
    if address in own or any(address in network for network in _NOT_PUBLIC):
        return False
    if isinstance(address, IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            inner = IPv4Address(address.packed[-4:])
        if inner:
            return is_public(str(inner), own)
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


def is_listed(target: Destination, entries: Iterable[Destination]) -> bool:
    """Tell whether a list includes a host, going by its name alone."""
    return any(entry.covers(target) for entry in entries)


def usable_addresses(
    target: Destination,
    resolved: Sequence[str],
    by_operator: Iterable[Destination],
    own: Collection[Address] = (),
) -> list[str]:
    """Pick those of a listed host's addresses that may be dialled.

    A private one needs the operator to have listed that very name or address. A wildcard does not
    do, since anybody may be able to point a name under it anywhere.
    """
    exact = [entry for entry in by_operator if not entry.host.startswith("*")]
    if is_listed(target, exact):
        return list(resolved)
    return [
        a for a in resolved if is_public(a, own) or is_listed(Destination(a, target.port), exact)
    ]


def may_hand_to_proxy(
    target: Destination,
    resolved: Sequence[str],
    by_operator: Sequence[Destination],
    own: Collection[Address] = (),
) -> bool:
    """Tell whether the host's own proxy may be asked for a listed host.

    That proxy picks the address itself, so every one that we know of must be usable.
    """
    if resolved:
        return usable_addresses(target, resolved, by_operator, own) == list(resolved)
    exact = [entry for entry in by_operator if not entry.host.startswith("*")]
    return not target.looks_private or is_listed(target, exact)
