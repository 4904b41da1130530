"""Checks that the gateway reaches a host's bridge, and that runners reach the gateway."""

from aaau.client import BridgeError
from forgebot.app.upkeep import chores
from forgebot.config.hosts import HostSettings
from forgebot.host import bridge_to
from forgebot.ops.doctor.findings import Check, Finding

_MEND_LOCAL = (
    "Run `sudo systemctl start aaau`, and see that the gateway's account is in the "
    "bridge's group. `journalctl -u aaau` says more."
)
_MEND_REMOTE = (
    "See that its bridge runs with `listen` and lists the gateway's key as an operator. "
    "`journalctl -u aaau` there says more, and shows its host key's fingerprint."
)


async def check_bridge(name: str, host: HostSettings) -> Finding:
    check = Check("bridge", name)
    try:
        async with bridge_to(host) as bridge:
            running = sum(info.running for info in await bridge.sessions())
    except BridgeError as error:
        return check.broken(str(error), _MEND_REMOTE if host.url else _MEND_LOCAL)
    return check.ok(f"it admits the gateway at {bridge.socket}. Sessions running: {running}")


async def check_way_back(name: str, host: HostSettings) -> Finding:
    """Check that a host's runners reach the gateway, by its tunnel or `gateway_url`."""
    if host.is_tunnelled:
        check = Check("tunnel", name)
        try:
            async with bridge_to(host) as bridge:
                return check.ok(f"its runners get port {await bridge.tunnel_port()}")
        except BridgeError as error:
            return check.broken(str(error), "Restart its bridge after that, or set gateway_url.")
    check = Check("gateway_url", name)
    try:
        trouble = await chores.run(host, "reach", str, url=host.gateway_url)
    except chores.ChoreFailed as error:
        trouble = str(error)
    if trouble:
        return check.broken(
            f"from there, {host.gateway_url} leads to no gateway: {trouble}",
            "Have a proxy pass it on to a running gateway's internal_listen, with a certificate "
            "that the host trusts.",
        )
    return check.ok(f"from there, {host.gateway_url} leads to a gateway")
