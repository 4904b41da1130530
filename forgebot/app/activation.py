"""Speaks systemd's protocols for inherited listening sockets and for readiness."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import structlog

from forgebot.config.values import Address
from forgebot.errors import ForgebotError

log = structlog.get_logger()

FIRST_DESCRIPTOR = 3


@contextmanager
def listeners(addresses: Sequence[Address]) -> Iterator[list[socket.socket]]:
    """Yield a listening socket for each address: systemd's where it holds one, else a new one."""
    with ExitStack() as stack:
        held = {_address_of(each): stack.enter_context(each) for each in _inherited()}
        wanted = [numeric(address) if held else address for address in addresses]
        # Nobody would ever answer on a stray one.
        if stray := held.keys() - set(wanted):
            raise ForgebotError(
                f"systemd listens on {', '.join(sorted(map(str, stray)))}, which the config does "
                "not name. Run `sudo forgebot init` to bring forgebot.socket into line."
            )
        yield [held.get(address) or stack.enter_context(bind(address)) for address in wanted]


def numeric(address: Address) -> Address:
    """Resolve an address to the numeric form in which the kernel and systemd give it."""
    try:
        found = socket.getaddrinfo(*address, _family(address), socket.SOCK_STREAM)
    except OSError as error:
        raise ForgebotError(f"cannot listen on {address}: {error.strerror}") from None
    return Address(str(found[0][4][0]), address.port)


def notify(state: str) -> None:
    """Send a state such as `READY=1` to systemd, if that started the gateway."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        try:
            link.sendto(state.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
        except OSError as error:
            log.warning("cannot notify systemd", error=str(error))


def _inherited() -> list[socket.socket]:
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    count = int(os.environ.get("LISTEN_FDS", 0))
    return [socket.socket(fileno=FIRST_DESCRIPTOR + number) for number in range(count)]


def _address_of(listener: socket.socket) -> Address:
    name = listener.getsockname()
    return Address(*name[:2]) if isinstance(name, tuple) else Address(str(name), 0)


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address.host else socket.AF_INET


def bind(address: Address) -> socket.socket:
    try:
        return socket.create_server(address, family=_family(address), backlog=2048)
    except OSError as error:
        # Python adds the address to `strerror`, in its own notation.
        reason = (error.strerror or "").partition(" (while")[0]
        raise ForgebotError(f"cannot listen on {address}: {reason}") from None
