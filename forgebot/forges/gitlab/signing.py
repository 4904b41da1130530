"""Checks a GitLab webhook, which holds the secret itself, or a signature if that is a signing
token.
"""

import base64
import binascii
import hmac
from collections.abc import Mapping
from contextlib import suppress

from forgebot.config.values import Secret
from forgebot.errors import BadSignature
from forgebot.forges.signatures import require_equal, secret_bytes

MOST_SIGNATURES = 8


def signing_key(secret: bytes) -> bytes | None:
    """Extract the key from a secret of the form `whsec_` and then 32 bytes in base64."""
    with suppress(binascii.Error):
        key = base64.b64decode(secret[len(b"whsec_") :], validate=True)
        return key if secret.startswith(b"whsec_") and len(key) == 32 else None
    return None


def require_proof(secret: Secret | None, headers: Mapping[str, str], body: bytes) -> None:
    """Raise `BadSignature` unless the webhook has the secret or a signature made with it.

    The signed time is not checked: a replayed webhook gives events with the same keys.
    """
    known = secret_bytes(secret)
    key, signatures = signing_key(known), headers.get("webhook-signature", "").split()
    if not (key and signatures):
        return require_equal(headers.get("x-gitlab-token"), known)
    lead = f"{headers.get('webhook-id', '')}.{headers.get('webhook-timestamp', '')}."
    digest = hmac.digest(key, lead.encode(errors="replace") + body, "sha256")
    expected = b"v1," + base64.b64encode(digest)
    # There are several while a key is being replaced.
    for signature in signatures[1:MOST_SIGNATURES]:
        with suppress(BadSignature):
            return require_equal(signature, expected)
    return require_equal(signatures[0], expected)
