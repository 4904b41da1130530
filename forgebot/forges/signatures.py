"""Checks that a webhook came from whoever holds the secret."""

import binascii
import hmac
from collections.abc import Mapping

from forgebot.config.values import Secret
from forgebot.errors import BadSignature


def secret_bytes(secret: Secret | None) -> bytes:
    if secret is None:
        raise BadSignature("this forge has no webhook_secret, so it takes no webhooks")
    return secret.value.encode(errors="surrogateescape")


def require_equal(given: str | None, expected: bytes) -> None:
    if not given:
        raise BadSignature("the webhook is not signed; does the webhook have a secret?")
    # Bytes, because compare_digest raises on text that is not ASCII.
    if not hmac.compare_digest(given.encode(errors="replace"), expected):
        raise BadSignature("the signature is wrong; does the webhook have the same secret?")


def require_hmac(secret: Secret | None, signed: bytes, given: str | None, prefix: str = "") -> None:
    """Raise `BadSignature` unless `given` is `prefix` and then the SHA-256 HMAC in hex."""
    digest = hmac.digest(secret_bytes(secret), signed, "sha256")
    require_equal(given, (prefix + digest.hex()).encode())


def payload_of(headers: Mapping[str, str], body: bytes) -> bytes:
    """Extract a webhook's JSON, which a forge may be set to send as the form field `payload`."""
    is_form = headers.get("content-type", "").lower().startswith("application/x-www-form-url")
    if not (is_form and body.startswith(b"payload=")):
        return body
    # Quoted-printable is the same code with `=` for `%`. Its decoder is in C, whereas urllib's
    # would let a stranger hold the event loop for seconds.
    return binascii.a2b_qp(body[len(b"payload=") :].translate(bytes.maketrans(b"%+", b"= ")))
