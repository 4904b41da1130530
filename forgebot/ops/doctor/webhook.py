"""Checks that a forge's webhooks really arrive."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlsplit

from forgebot.errors import ForgebotError
from forgebot.forges import checkup
from forgebot.forges.base import Forge
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.store.database import Database
from forgebot.store.tables import ForgeRow

LOOK_SECONDS = 0.2


@dataclass(frozen=True)
class WebhookTest:
    """A request to have the forge send a test webhook, with a token that may manage hooks."""

    forge: str
    target: str
    admin_token: str = field(repr=False)
    seconds: float


async def check_record(forge: Forge, db: Database | None) -> Finding:
    """Report when the last webhook arrived, without asking the forge for one."""
    check, settings = Check("webhook", forge.name), forge.settings
    polling = f"polling every {settings.poll_seconds:g} s"
    if not settings.webhook_secret:
        return check.ok(f"none is configured; mentions are found by {polling}")
    if db and (at := await _delivered_at(db, forge.name)):
        moment = datetime.fromtimestamp(at, UTC)
        return check.ok(f"the last one arrived {moment:%Y-%m-%d %H:%M} UTC")
    meanwhile = f"mentions are found by {polling}" if settings.poll_seconds else "polling is off"
    return check.warning(
        f"none has arrived yet; {meanwhile}",
        "`forgebot hook add OWNER/REPO` makes one, and `forgebot doctor --hook OWNER/REPO` has "
        "the forge send a test.",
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
        listed = await asking.hooks(trial.target, trial.admin_token)
        ours = [h for h in listed if urlsplit(h.url).path.rstrip("/").lower().endswith(route)]
        if not (active := [hook for hook in ours if hook.is_active]):
            return check.broken(f"{trial.target} has no active webhook to {route}", repair)
        hook = min(reversed(active), key=lambda hook: len(hook.missing_events))
        if hook.missing_events:
            return check.broken(f"it leaves out {', '.join(hook.missing_events)}", repair)
        if not await asking.send_test(hook, trial.admin_token):
            return check.warning(
                f"{trial.target} has the webhook, but the forge's API cannot send a test from it",
                "Write any comment in one of its repositories, and run `forgebot doctor`.",
            )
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
            return check.ok(f"a test from {trial.target} arrived by {address.geturl()}")
    return check.broken(
        f"a test sent to {address.geturl()} did not arrive within {trial.seconds:g} s",
        f"The hook's page on the forge shows its fate. {asking.private_address_advice} "
        f"If it got a 401, the secrets differ. {repair}",
    )


async def _delivered_at(db: Database, forge: str) -> float:
    row = await db.read(lambda session: session.get(ForgeRow, forge))
    return (row and row.delivered_at) or 0
