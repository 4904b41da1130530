"""Interprets the items, errors and limits that Codex reports."""

import re

from forgebot_agents.drivers.base import Activity
from forgebot_agents.drivers.fields import Fields, describe_call
from forgebot_agents.drivers.limits import Plan
from forgebot_agents.wire import Ending

ERRORS: dict[str, Ending] = {
    "usageLimitExceeded": "usage_limit",
    "apiKeySpendLimitExceeded": "quota",
    "projectSpendLimitExceeded": "quota",
    "organizationSpendLimitExceeded": "quota",
    "rateLimitExceeded": "rate_limit",
    "serverOverloaded": "overload",
    "internalServerError": "overload",
    "flexUnavailable": "overload",
    "policyCapacityUnavailable": "overload",
    "unauthorized": "login",
    "contextWindowExceeded": "overflow",
}
CONNECTION_ERRORS = (
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
)


def read_error(error: Fields) -> tuple[str, Ending | None, float | None]:
    """Return an error's text, its kind where Codex names one, and its HTTP status."""
    text = "\n".join(filter(None, (error["message"].text, error["additionalDetails"].text)))
    info = error["codexErrorInfo"]
    for name in CONNECTION_ERRORS:
        if info[name].raw is not None:
            status = info[name]["httpStatusCode"].number
            return text, None if status else "overload", status
    return text, ERRORS.get(info.text), None


def is_reconnecting(error: Fields) -> bool:
    """Return whether this is one of a fixed number of tries to get a connection.

    Codex must be left to finish those, since only then does it fall back from WebSockets to HTTPS.
    """
    _, known, status = read_error(error)
    is_connection = any(name in error["codexErrorInfo"] for name in CONNECTION_ERRORS)
    is_counted = re.search(r"\d+/\d+$", error["message"].text) is not None
    return is_connection and is_counted and (known == "overload" or status in (502, 504))


def read_plan(limits: Fields) -> Plan:
    """Return whether there are credits, and when the last of the windows that are used up ends."""
    full = [w for w in limits.values() if (w["usedPercent"].number or 0) >= 100]
    return Plan(
        resets_at=max((window["resetsAt"].number or 0 for window in full), default=None),
        has_overflow=bool(limits["credits"]["hasCredits"] or limits["credits"]["unlimited"]),
    )


def started(item: Fields) -> tuple[Activity, str]:
    """Describe for the transcript an item that Codex has started."""
    match item["type"].text:
        case "commandExecution":
            return "tool", f"shell: {item['command'].text}"
        case "fileChange":
            return "tool", "edit: " + ", ".join(change["path"].text for change in item["changes"])
        case "contextCompaction":
            return "notice", "Compacting the conversation."
    return "tool", describe_call(item["tool"].text, item["arguments"])


def completed(item: Fields) -> tuple[Activity, str]:
    """Describe for the transcript an item that Codex has completed."""
    match item["type"].text:
        case "agentMessage" | "plan":
            return "text", item["text"].text
        case "reasoning":
            return "thought", "\n".join(part.text for part in item["summary"])
        case "webSearch":
            return "tool", describe_call("search", item)
    output = item["aggregatedOutput"].text or item["result"]["content"].prose
    return "result", output or item["error"]["message"].text
