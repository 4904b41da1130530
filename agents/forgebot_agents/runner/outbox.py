"""Reports that the gateway has not stored yet: masked, bounded, numbered and in order."""

from collections import deque
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from forgebot_agents.masking import Secrets
from forgebot_agents.runner.text import shorten
from forgebot_agents.wire import (
    MAX_ANSWER_CHARACTERS,
    MAX_REPORT_BYTES,
    MAX_REPORTS,
    Event,
    Report,
    Spent,
    Usage,
)

Amount = TypeVar("Amount", int, float)

# JSON spends at most six bytes on a character, so any one report fits into a request.
TEXT_LIMITS = {
    "answer": MAX_ANSWER_CHARACTERS,
    "text": MAX_ANSWER_CHARACTERS,
    "account": 12_000,
    "detail": 8_000,
    "remark": 8_000,
}


def _add(first: Amount | None, second: Amount | None) -> Amount | None:
    return first if second is None else second + (first or 0)


def total(first: Usage, second: Usage) -> Usage:
    return Usage(
        input_tokens=_add(first.input_tokens, second.input_tokens),
        output_tokens=_add(first.output_tokens, second.output_tokens),
        cost_usd=_add(first.cost_usd, second.cost_usd),
    )


class Outbox:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._waiting: deque[Event] = deque()
        self._numbered = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, event: Event) -> None:
        last = self._waiting[-1] if self._waiting else None
        if isinstance(event, Spent) and isinstance(last, Spent) and event.attempt == last.attempt:
            self._waiting[-1] = replace(last, usage=total(last.usage, event.usage))
            return
        texts = {
            field: shorten(self._secrets.mask(getattr(event, field)), limit)
            for field, limit in TEXT_LIMITS.items()
            if hasattr(event, field)
        }
        self._waiting.append(replace(event, **texts))

    def take(self) -> bytes:
        """The next request's body, to be sent until it is stored."""
        batch: list[bytes] = []
        size = len(b"[")
        while self._waiting and len(batch) < MAX_REPORTS:
            report = msgspec.json.encode(Report(self._numbered + 1, self._waiting[0]))
            size += len(report) + len(b",")
            if batch and size > MAX_REPORT_BYTES:
                break
            batch.append(report)
            self._waiting.popleft()
            self._numbered += 1
        return b"[" + b",".join(batch) + b"]"
