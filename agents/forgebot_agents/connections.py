"""Makes HTTP connections to the gateway.

`http.client`, unlike httpx, imports quickly and knows nothing of proxy variables.
"""

import http.client
import ssl
from urllib.parse import SplitResult


def connection_to(url: SplitResult, timeout: float) -> http.client.HTTPConnection:
    """Return a connection to the URL's host, which opens with its first request."""
    if url.scheme != "https":
        return http.client.HTTPConnection(url.netloc, timeout=timeout)
    return http.client.HTTPSConnection(url.netloc, timeout=timeout, context=tls_context())


def tls_context() -> ssl.SSLContext:
    """Make the TLS settings for a client on a host."""
    context = ssl.create_default_context()
    # From Python 3.13 this refuses the authority that a plain `openssl req -x509` makes, which
    # curl and git accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
