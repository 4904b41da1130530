"""Queues a notification, in the transaction that causes it."""

import time
from collections.abc import Sequence

from sqlmodel import select

from forgebot.gateway import Gateway
from forgebot.services.notify.tables import NotificationRow
from forgebot.store.database import Transaction

LONGEST_TITLE, LONGEST_TEXT = 400, 20_000


def send(
    gateway: Gateway,
    tx: Transaction,
    key: str,
    title: str,
    text: str,
    channels: Sequence[str] | None = None,
    *,
    question_id: str | None = None,
) -> list[str]:
    """Queue a plain-text notification, and return the channels that will get it.

    A key is sent only once. `channels=None` means every channel.
    """
    names = [name for name in gateway.settings.channels if channels is None or name in channels]
    if gateway.dry_run or not names:
        return []
    if tx.exec(select(NotificationRow.id).where(NotificationRow.key == key)).first():
        return []
    title = _cut(" ".join(gateway.mask(title).split()), LONGEST_TITLE)
    text, now = _cut(gateway.mask(text).strip(), LONGEST_TEXT), time.time()
    for name in names:
        row = NotificationRow(
            key=key, channel=name, title=title, text=text, question_id=question_id, at=now, due_at=0
        )
        tx.add(row)
        tx.wake(f"channel:{name}")
    return names


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
