"""Each API's way of refusing a request."""

import time

from tests.support.scripted_model.reading import Json

# kind: HTTP status, Anthropic type, OpenAI code, Google status, message
LIMITS = {
    "usage": (
        429,
        "rate_limit_error",
        "usage_limit_reached",
        "RESOURCE_EXHAUSTED",
        "Usage limit reached.",
    ),
    "rate": (
        429,
        "rate_limit_error",
        "rate_limit_exceeded",
        "RESOURCE_EXHAUSTED",
        "Rate limit reached.",
    ),
    "quota": (429, "billing_error", "insufficient_quota", "RESOURCE_EXHAUSTED", "Quota exceeded."),
    "overload": (503, "overloaded_error", "server_is_overloaded", "UNAVAILABLE", "Overloaded."),
    "auth": (401, "authentication_error", "invalid_api_key", "UNAUTHENTICATED", "Invalid API key."),
    "invalid": (400, "invalid_request_error", "invalid_value", "INVALID_ARGUMENT", "Bad teapot."),
    "overflow": (400, "invalid_request_error", "context_length_exceeded", "INVALID_ARGUMENT", ""),
}
OVERFLOWS = {
    "anthropic": "prompt is too long: 1204716 tokens > 1000000 maximum",
    "responses": "Your input exceeds the context window of this model.",
    "chat": "This model's maximum context length is 128000 tokens. Please reduce the length.",
    "gemini": "The input token count (1204716) exceeds the maximum number of tokens allowed (1048576).",  # noqa: E501
}


def failure(api: str, limit: Json) -> tuple[int, Json, Json]:
    """Return the status, body and headers of a limit reply in the style of the given API.

    A limit may have a "status" of its own, and more "headers".
    """
    kind, reset_in = limit.get("kind", "usage"), limit.get("reset_in", 3600)
    status, anthropic_type, openai_code, google_status, message = LIMITS[kind]
    status = limit.get("status", status)
    message = limit.get("message") or message or OVERFLOWS[api]
    reset_at = int(time.time() + reset_in)
    headers: Json = {"retry-after": limit["retry_after"]} if "retry_after" in limit else {}
    headers |= limit.get("headers", {})
    if api == "anthropic":
        if kind == "usage":
            unified = {"status": "rejected", "reset": reset_at, "representative-claim": "five_hour"}
            headers |= {
                f"anthropic-ratelimit-unified-{key}": value for key, value in unified.items()
            }
        elif kind == "quota":
            status, anthropic_type, message = (
                400,
                "invalid_request_error",
                "Your credit balance is too low.",
            )
        elif kind == "overload":
            status = 529
        return (
            status,
            {"type": "error", "error": {"type": anthropic_type, "message": message}},
            headers,
        )
    if api == "gemini":
        rpc = "type.googleapis.com/google.rpc"
        details: list[Json] = []
        if kind in ("usage", "quota"):
            details.append(
                {"@type": f"{rpc}.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}
            )
        if status == 429:
            delay = limit.get("retry_after", 1) if kind == "rate" else reset_in
            details.append({"@type": f"{rpc}.RetryInfo", "retryDelay": f"{delay}s"})
        error: Json = {
            "code": status,
            "status": google_status,
            "message": message,
            "details": details,
        }
        return status, {"error": error}, headers
    error = {"type": openai_code, "code": openai_code, "message": message}
    if kind == "usage":
        error |= {"plan_type": "plus", "resets_at": reset_at, "resets_in_seconds": reset_in}
        window = {"used-percent": 100, "window-minutes": 300, "reset-at": reset_at}
        headers |= {f"x-codex-primary-{key}": value for key, value in window.items()}
    return status, {"error": error}, headers
