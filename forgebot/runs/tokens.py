"""Issues and checks a session's tokens. They are derived from a key, and never stored."""

import hashlib
import hmac
from typing import Literal

Holder = Literal["runner", "agent", "build"]


def issue(key: bytes, holder: Holder, session: str) -> str:
    claim = f"forgebot_{holder}_{session}"
    return f"{claim}_{hmac.new(key, claim.encode(), hashlib.sha256).hexdigest()}"


def session_of(key: bytes, holder: Holder, token: str) -> str | None:
    """Return the session of a genuine token. Whether it is still valid is in the session's row."""
    session = token.removeprefix(f"forgebot_{holder}_").rpartition("_")[0]
    genuine = token.isascii() and hmac.compare_digest(token, issue(key, holder, session))
    return session if genuine else None
