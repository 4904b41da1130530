"""Servers whose certificates come from an authority that a plain `openssl req -x509` made."""

import ssl
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from forgebot.certificates import tls
from forgebot.channels.client import ChannelClient, NotSent
from forgebot.errors import ForgebotError
from forgebot.forges import checkup
from forgebot_agents.connections import connection_to
from tests.forges.scene import adapter

NEW_KEY = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


@pytest.fixture
def url(tmp_path, monkeypatch, request):
    extension = getattr(request, "param", "")
    for command in (
        f"{NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.pem {extension}",
        f"{NEW_KEY} -subj /CN=forge -keyout forge.key -out forge.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "forge.pem", tmp_path / "forge.key")
    usual = ssl.create_default_context

    def as_from_python_3_13(*arguments, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    tls.cache_clear()
    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = serving.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()
    tls.cache_clear()


def status_from_a_host(url):
    with closing(connection_to(urlsplit(url), 60)) as connection:
        connection.request("GET", "/")
        with connection.getresponse() as response:
            return response.status


async def test_a_simple_private_authority_is_trusted_once_it_is_named(url):
    assert checkup.recognise(url) == "forgejo"
    forge = adapter({"kind": "forgejo", "url": url, "token": "secret"})
    try:
        assert await forge.clock() > 0
    finally:
        await forge.close()
    assert status_from_a_host(url) == 200


def test_an_authority_that_is_not_named_is_refused(url, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(ForgebotError, match="CERTIFICATE_VERIFY_FAILED"):
        checkup.recognise(url)
    with pytest.raises(ssl.SSLCertVerificationError):
        status_from_a_host(url)


@pytest.mark.parametrize("url", ["-addext keyUsage=critical,keyCertSign"], indirect=True)
async def test_a_channel_says_why_a_certificate_is_refused(url, tmp_path, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    channel = ChannelClient(f"{url.replace('https', 'jsons')}/secret-path")
    with pytest.raises(NotSent) as refused:
        await channel.send("Title", "Text")
    cause = "Its certificate was refused: unable to get local issuer certificate."
    assert str(refused.value).endswith(f"notification to 127.0.0.1. {cause}")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    await channel.send("Title", "Text")
