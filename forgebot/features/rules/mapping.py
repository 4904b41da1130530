"""Makes an event of another tool's JSON, by a source's `map`. No I/O."""

import hashlib
from typing import Any

import jmespath
import msgspec

from forgebot.config.rules import EventMap
from forgebot.features.rules import events
from forgebot.features.rules.events import BadEvent, Event
from forgebot.model.wording import clipped

LARGEST_BODY = 1024 * 1024
LONGEST_REASON = 300


def mapped(body: bytes | str, source: str, expressions: EventMap | None) -> Event:
    """Build the event for a body, or raise `BadEvent` with the expression that failed.

    With no map, the body must be an event already.
    """
    given = events.parse(body)
    if expressions:
        given = {key: _value(key, path, given) for key, path in expressions if path}
    if len(msgspec.json.encode(given)) > events.LARGEST_EVENT:
        advice = "Pick less with map.data"
        raise BadEvent(f"the event is over {events.LARGEST_EVENT >> 10} KiB. {advice}")
    return events.from_json(given, source)


def _value(key: str, expression: str, body: Any) -> Any:
    failed = f'map.{key} = "{expression}"'
    try:
        value = jmespath.search(expression, body)
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise BadEvent(f"{failed} failed: {clipped(str(error), LONGEST_REASON)}") from None
    if key == "data":
        return value
    if isinstance(value, bool | list | dict):
        raise BadEvent(f"{failed} gives {_KINDS[type(value)]}; expected text or a number")
    text = " ".join(events.CONTROL.sub(" ", "" if value is None else str(value)).split())
    if not text and key != "subject":
        hint = f". For a fixed text, write \"'{expression}'\"" if key == "type" else ""
        raise BadEvent(f"{failed} finds nothing in this body{hint}")
    # An alert is not lost for being wordy. The digest keeps different ones apart.
    if len(text) > (longest := events.LONGEST[key]):
        return f"{text[: longest - 17]}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return text


_KINDS = {bool: "true or false", list: "a list", dict: "an object"}
