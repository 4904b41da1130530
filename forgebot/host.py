"""One gateway's connection to a host, the machine and account on which agents run."""

from aaau.client import Bridge, BridgeRefused, BridgeUnreachable, Remote
from forgebot.config.hosts import HostSettings
from forgebot.config.values import Address

LONGEST_KEEPALIVE_SECONDS = 5


def bridge_to(host: HostSettings) -> Bridge:
    """Create the client for a host's bridge, over a Unix socket or the network."""
    if not (host.url and host.key and host.host_key):
        return Bridge(host.socket)
    keepalive = min(max(host.lost_after_minutes * 60 / 8, 1), LONGEST_KEEPALIVE_SECONDS)
    return Bridge(Remote(*host.url, host.key.value, host.host_key, keepalive))


class Host:
    """A host's bridge client, and what this gateway has last seen of its health."""

    def __init__(self, settings: HostSettings, internal: Address) -> None:
        self.settings, self._internal = settings, internal
        self.bridge = bridge_to(settings)
        self.is_linked = False
        self.trouble: str | None = None
        """Why the bridge cannot be reached, once that has been tried."""
        self.shortage: str | None = None
        """What the host lacks for a new run, such as disk space."""

    async def way_back(self) -> str:
        """Return the URL at which the host's runners reach a gateway, opening any tunnel."""
        if not self.settings.is_tunnelled:
            return self.settings.gateway_url or self._internal.local_url
        try:
            return Address("127.0.0.1", await self.bridge.tunnel(*self._internal.local)).local_url
        except BridgeRefused as error:
            # The operator can mend it, so requests wait and do not fail.
            raise BridgeUnreachable(str(error)) from None
