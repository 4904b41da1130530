"""The signed token with which a GitHub App proves who it is."""

import base64
import json

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from forgebot.errors import ConfigError


def load_key(pem: str) -> RSAPrivateKey:
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ConfigError(
            "app_key is not an RSA private key in PEM form. Give it the whole .pem file from "
            'GitHub, with its line breaks, as { file = "PATH" }'
        )
    return key


def sign(key: RSAPrivateKey, app_id: int, now: float) -> str:
    # GitHub allows ten minutes. A minute on each side is for clocks that disagree.
    claims = {"iat": int(now) - 60, "exp": int(now) + 540, "iss": str(app_id)}
    parts = ({"alg": "RS256", "typ": "JWT"}, claims)
    signed = b".".join(_encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + _encode(key.sign(signed, PKCS1v15(), SHA256()))).decode()


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
