"""A session's two tokens. They are derived, never stored, and count while its row says so."""

import hashlib
import hmac
from typing import Literal

Holder = Literal["runner", "agent"]


def issue(key: bytes, holder: Holder, session: str) -> str:
    claim = f"forgebot_{holder}_{session}"
    return f"{claim}_{hmac.new(key, claim.encode(), hashlib.sha256).hexdigest()}"


def session_of(key: bytes, holder: Holder, token: str) -> str | None:
    session = token.removeprefix(f"forgebot_{holder}_").rpartition("_")[0]
    genuine = token.isascii() and hmac.compare_digest(token, issue(key, holder, session))
    return session if genuine else None
