"""GitHub Apps: their keys, installations and one-hour tokens."""

import base64
import json
from dataclasses import field
from functools import cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.fake_forge.records import User, record
from tests.support.fake_forge.web import error


@cache
def _private_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@record
class App:
    id: int
    slug: str
    bot: User
    permissions: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    hook: dict = field(default_factory=dict)

    @property
    def key(self):
        """In the form in which GitHub hands it out."""
        return _private_key().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode()  # fmt: skip


@record
class Installation:
    """It covers all of an account's repositories, and is who acts when its token is shown."""

    id: int
    app: App
    account: User
    unaccepted: tuple = ()
    """Permissions that the App has gained since, and that the account has yet to accept."""

    @property
    def permissions(self):
        return {k: v for k, v in self.app.permissions.items() if k not in self.unaccepted}


def issuer(jwt, now):
    """The id of the App that signed this token."""

    def decode(part):
        return base64.urlsafe_b64decode(part + "==")

    try:
        header, claims, signature = jwt.split(".")
        signed = f"{header}.{claims}".encode()
        public = _private_key().public_key()
        public.verify(decode(signature), signed, padding.PKCS1v15(), hashes.SHA256())
    except (ValueError, InvalidSignature):
        raise error(401, "A JSON web token could not be decoded") from None
    header, claims = json.loads(decode(header)), json.loads(decode(claims))
    assert header["alg"] == "RS256"
    if not all(isinstance(claims[name], int) for name in ("iat", "exp")):
        raise error(401, "The claims 'iat' and 'exp' must be integers")
    if not claims["iat"] <= now < claims["exp"] <= now + 600:
        raise error(401, "The claim 'iat' or 'exp' is too far from the present")
    return int(claims["iss"])
