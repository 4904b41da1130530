"""A proxy before gateways' internal listeners: it ends TLS, and takes one that answers."""

import asyncio
import ipaddress
import ssl
import threading
from collections import deque
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Balancer:
    def __init__(self, folder, host, *gateways):
        self.aim_at(*gateways)
        certificate, context = folder / "balancer.crt", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        _certify(host, certificate, key := folder / "balancer.key")
        context.load_cert_chain(certificate, key)
        self.trust = dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO"), certificate)
        """The environment of a host that trusts it."""
        self._ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(host, context)])
        self._thread.start()
        self._ready.wait()

    def aim_at(self, *gateways):
        listeners = (gateway.config["server"]["internal_listen"] for gateway in gateways)
        self._targets = deque(listener.split(":") for listener in listeners)

    def close(self):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self, host, context):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        with closing(await asyncio.start_server(self._carry, host, 0, ssl=context)) as server:
            self.url = f"https://{host}:{server.sockets[0].getsockname()[1]}"
            self._ready.set()
            await self._closing.wait()

    async def _carry(self, reader, writer):
        self._targets.rotate()
        with suppress(asyncio.CancelledError):  # asyncio would log it.
            for target in list(self._targets):
                with suppress(OSError):
                    far_reader, far_writer = await asyncio.open_connection(*target)
                    await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
                    return
            writer.close()


async def _pump(reader, writer):
    with suppress(OSError), closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


def _certify(host, certificate, key_file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=balancer")
    valid = now - timedelta(days=1), now + timedelta(days=1)
    built = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))])
    signed = built.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    certificate.write_bytes(signed.public_bytes(pem))
    plain = serialization.NoEncryption()
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
