"""Checks that a forge's webhooks really arrive."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlsplit

from forgebot.errors import ForgebotError, ForgeError, ForgeUnavailable
from forgebot.forges import checkup
from forgebot.forges.base import Forge
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.store.database import Database
from forgebot.store.tables import ForgeRow

LOOK_SECONDS = 0.2
_HOOK_ADVICE = (
    "`forgebot hook add OWNER/REPO` makes one, and `forgebot doctor --hook OWNER/REPO` has the "
    "forge send a test."
)
_APP_ADVICE = (
    "The App's settings hold its webhook's address, secret and events, and under Advanced, what "
    "became of each that was sent."
)


@dataclass(frozen=True)
class WebhookTest:
    """A request to have the forge send a test webhook, with a token that may manage hooks."""

    forge: str
    target: str
    admin_token: str = field(repr=False)
    seconds: float


async def check_record(forge: Forge, db: Database | None) -> Finding:
    """Report when the last webhook arrived, without having the forge send one."""
    check, settings = Check("webhook", forge.name), forge.settings
    polling = f"polling every {settings.poll_seconds:g} s"
    if not settings.webhook_secret:
        return check.ok(f"none is configured; mentions are found by {polling}")
    own = None
    with suppress(ForgebotError):  # The check of the token has told of it.
        own = await checkup.of(forge).own_hook()
    if own and _is_ours(own, forge) and own.missing_events:
        return check.broken(f"the App's leaves out {', '.join(own.missing_events)}", _APP_ADVICE)
    if db and (at := await _delivered_at(db, forge.name)):
        return check.ok(_arrival(at))
    meanwhile = f"mentions are found by {polling}" if settings.poll_seconds else "polling is off"
    return check.warning(
        f"none has arrived yet; {meanwhile}",
        _APP_ADVICE if settings.app_id else _HOOK_ADVICE,
    )


async def check_test_webhook(forge: Forge, db: Database | None, trial: WebhookTest) -> Finding:
    """Have the forge send a test webhook, and wait for the gateway to store it."""
    check, asking = Check("webhook", forge.name), checkup.of(forge)
    repair = f"Run `forgebot hook add {forge.name}:{trial.target}`."
    if not forge.settings.webhook_secret:
        return check.broken("with no webhook_secret, all are refused", f"Set one. {repair}")
    if db is None:
        return check.broken("no gateway has a database here to store one", "Start the gateway.")
    began, route = time.time(), f"/webhooks/{forge.name}"
    try:
        holder, hook = await _find_hook(forge, trial)
        if hook is None:
            return check.broken(f"{holder} has no active webhook to {route}", repair)
        if hook.missing_events:
            mend = repair if hook.path else _APP_ADVICE
            return check.broken(f"it leaves out {', '.join(hook.missing_events)}", mend)

        def works(text: str) -> Finding:
            if not hook.unheard:
                return check.ok(text)
            fate = "only polling finds" if forge.settings.poll_seconds else "the bot misses"
            return check.warning(
                f"{text}, but the hook leaves out events, so {fate} {', '.join(hook.unheard)}",
                "Tick those events on the hook's page, or run "
                f"`forgebot hook add {forge.name}:{holder}`.",
            )

        if not await asking.send_test(hook, trial.admin_token):
            text = f"{holder} has the webhook, but the forge's API cannot send a test from it"
            if at := await _delivered_at(db, forge.name):
                return works(f"{text}; {_arrival(at)}")
            mend = "Write any comment in one of its repositories, and run `forgebot doctor`."
            return check.warning(text, mend)
    except ForgebotError as error:
        return check.broken(
            str(error),
            f"Give a token that may manage the webhooks of {trial.target}. If it may: "
            f"{asking.private_address_advice}",
        )
    # Without any user and password in it.
    address = urlsplit(hook.url)._replace(netloc=urlsplit(hook.url).netloc.rpartition("@")[2])
    with suppress(TimeoutError):
        async with asyncio.timeout(trial.seconds):
            while await _delivered_at(db, forge.name) < began:  # noqa: ASYNC110
                await asyncio.sleep(LOOK_SECONDS)
            return works(f"a test from {holder} arrived by {address.geturl()}")
    return check.broken(
        f"a test sent to {address.geturl()} did not arrive within {trial.seconds:g} s",
        f"The hook's page on the forge shows its fate. {asking.private_address_advice} "
        f"If it got a 401, the secrets differ. {repair}",
    )


async def _find_hook(forge: Forge, trial: WebhookTest) -> tuple[str, checkup.Hook | None]:
    """Find the most complete webhook that covers the target, and say whose it is.

    It may be the App's, the target's own, or that of an organisation or group above it.
    """
    asking, unseen = checkup.of(forge), ""
    found = [("the App", own)] if (own := await asking.own_hook()) and _is_ours(own, forge) else []
    holder = trial.target
    while holder and all(hook.missing_events for _, hook in found):
        try:
            listed = await asking.hooks(holder, trial.admin_token)
            found += [(holder, h) for h in reversed(listed) if h.is_active and _is_ours(h, forge)]
        except ForgeError as error:
            if isinstance(error, ForgeUnavailable) or (holder == trial.target and not found):
                raise
            unseen = " (the token is shown no webhooks of its owner)"
        holder = holder.rpartition("/")[0]
    if not found:
        return trial.target + unseen, None
    return min(found, key=lambda pair: (len(pair[1].missing_events), len(pair[1].unheard)))


def _is_ours(hook: checkup.Hook, forge: Forge) -> bool:
    return urlsplit(hook.url).path.rstrip("/").lower().endswith(f"/webhooks/{forge.name}")


def _arrival(at: float) -> str:
    return f"the last one arrived {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


async def _delivered_at(db: Database, forge: str) -> float:
    row = await db.read(lambda session: session.get(ForgeRow, forge))
    return (row and row.delivered_at) or 0
