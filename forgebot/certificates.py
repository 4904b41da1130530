"""Which servers' certificates the gateway and the commands accept."""

import ssl
from functools import cache

import httpx


# Reading the certificates is slow, and a GitHub App has a client for each installation.
@cache
def tls() -> ssl.SSLContext:
    """Return the TLS settings for a client. `SSL_CERT_FILE` replaces the usual authorities."""
    context = httpx.create_ssl_context()
    # From Python 3.13 this refuses the authority that a plain `openssl req -x509` makes, which
    # curl and git accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
