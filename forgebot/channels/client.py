"""Hands one message to one service, through Apprise."""

import asyncio
import logging
import re
import threading
from concurrent.futures import Future
from urllib.parse import unquote

import apprise

from forgebot.channels import message
from forgebot.errors import ConfigError, ForgebotError
from forgebot.masking import mask

PATIENCE_SECONDS = 60
SHORTEST_TOKEN = 8
# They take 20 messages a minute, and refuse the next with a 200 that Apprise takes for success.
_SECONDS_BETWEEN = {"NotifyDingTalk": 3.1, "NotifyWeComBot": 3.1}
# Past 8,000 bytes of JSON, whose escapes can triple a text, it would go as a file to download.
_ROOM = {"NotifyNtfy": 2500}
_BAD_CERTIFICATE = re.compile(r"Socket Exception: .*certificate verify failed: ([^(\n]+) \(")

# Their warnings can quote a URL. Those that matter come back masked, as the cause of a failure.
logging.getLogger("apprise").propagate = False
logging.getLogger("apprise").setLevel(logging.DEBUG)
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


class NotSent(ForgebotError):
    """The service did not take a message. The error's text has no secret in it."""


class ChannelClient:
    """Sends messages to the service behind one Apprise URL."""

    def __init__(self, url: str) -> None:
        # With no timeout of its own Apprise stays in our thread, and out of a pool that all
        # channels would share. With no images, no reader's client fetches one from a third party.
        # A redirect would turn the POST into an empty GET, whose 200 passes for success.
        asset = apprise.AppriseAsset(
            app_id="forgebot",
            app_desc="forgebot",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            async_mode=False,
            http_redirects=False,
            service_timeout=0,
        )
        # Apprise's reason would quote the token.
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise ConfigError(
                "expected an Apprise URL, such as slack://A/B/C or json://HOST/PATH. This one is "
                "incomplete, or of a service that is unknown or needs a library that is missing"
            )
        if seconds := _SECONDS_BETWEEN.get(type(service).__name__):
            service.request_rate_per_sec = seconds  # Despite its name.
        self.service_name = str(service.service_name)
        self._room: int = _ROOM.get(type(service).__name__, service.body_maxlen)
        self._apprise = apprise.Apprise(service, asset=asset)
        pieces = re.split(r"[/:@?&=]", url)
        tokens = [p for p in pieces if len(p) >= SHORTEST_TOKEN and not _is_host(p, service.host)]
        self._secrets = [url, service.password or "", *tokens, *map(unquote, tokens)]

    async def send(self, title: str, text: str, foot: str = "") -> None:
        """Send one message, shortened to fit the service, or raise `NotSent`.

        `foot` is our own text, such as an answer link, and is never cut.
        """
        title, body = message.compose(title, text, foot, self._room)
        outcome: Future[None] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                self._send(title, body)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(NotSent(mask(str(error), self._secrets)))

        # A thread of its own, so that a service that hangs holds up no pool and no shutdown.
        threading.Thread(target=work, name="notify", daemon=True).start()
        try:
            await asyncio.wait_for(asyncio.wrap_future(outcome), PATIENCE_SECONDS)
        except TimeoutError:
            raise NotSent(f"No answer within {PATIENCE_SECONDS} s.") from None

    def _send(self, title: str, body: str) -> None:
        # Without a declared format, Apprise passes markup on, and rebuilds Slack's mentions.
        result = self._apprise.notify(body, title, body_format="text", log_level=logging.DEBUG)
        with result:
            if not result:
                reasons = dict.fromkeys(filter(None, map(_reason, result.logs())))
                raise NotSent(" ".join(reasons) or f"{self.service_name} did not take it.")


def _reason(entry: apprise.NotifyLogEntry) -> str:
    """Return what a line of Apprise's log tells an operator about a failure, if anything."""
    if entry.level in ("WARNING", "ERROR", "CRITICAL"):
        return entry.message
    # Its warning says only that the connection failed.
    refused = _BAD_CERTIFICATE.match(entry.message)
    return f"Its certificate was refused: {refused[1]}." if refused else ""


def _is_host(piece: str, host: str | None) -> bool:
    """Tell a real host name from the token that many services' URLs have in its place."""
    return piece == host and ("." in piece or piece == "localhost")
