"""Checks each notification channel's record of failures, without sending anything."""

from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from forgebot.config.settings import Settings
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.services.notify import channel_health
from forgebot.services.questions import links
from forgebot.store.database import Database


async def check_channels(settings: Settings, db: Database | None) -> AsyncIterator[Finding]:
    if not settings.channels:
        return
    from forgebot.channels.client import ChannelClient

    found = []
    if db:
        found = await db.read(lambda s: list(channel_health.failing_channels(s, settings.channels)))
    failing_channels = {failing.channel: failing for failing in found}
    for name, table in settings.channels.items():
        check, trial = Check("channel", name), f"`forgebot tell --channel {name} Hello`"
        if failing := failing_channels.get(name):
            text = f"{failing.error} Notifications that wait: {failing.owed}"
            yield check.broken(text, f"Check channels.{name}.url, then try {trial}.")
        else:
            service = ChannelClient(table.url.value).service_name
            yield check.ok(f"{service}, with no failure on record; {trial} tries it")
    base = links.base_url(settings.server)
    is_local = urlsplit(base).hostname in ("127.0.0.1", "::1", "localhost")
    if is_local and any(table.links for table in settings.channels.values()):
        yield Check("links").warning(
            f"links to questions lead to {base}, which opens only on this machine",
            "Set server.public_url, or links = false in each channel.",
        )
