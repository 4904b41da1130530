"""Servers on loopback for a sealed run to reach: a site, a model's API and a host's own proxy."""

import gzip
import json
import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.serving import Serving
from tests.support.waiting import PATIENCE


class Site(Serving, ThreadingHTTPServer):
    """Serves `files`, and records requests. As a proxy, it takes every name for `behind`."""

    def __init__(self, certificate=None, behind=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.behind = self.server_port, behind
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.files, self.requests = {"/": b"hello"}, []
        self.hung_up = threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self, status, body, kind="text/html", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        body = self.server.files.get(urlsplit(self.path).path)
        self.answer(404 if body is None else 200, body or b"")

    def do_POST(self):
        self.server.requests.append((self.command, self.path, self.headers))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key = self.headers["x-api-key"]
        quoting = json.dumps({"wrong key": key}).encode()
        if body == b"refuse":
            self.answer(401, quoting)
        elif body == b"refuse-with-200":
            self.answer(200, quoting, "application/json", X_Key=key)
        elif body == b"refuse-compressed":
            self.answer(401, gzip.compress(quoting), Content_Encoding="gzip")
        elif body == b"redirect":
            self.answer(307, b"", Location=f"/files?key={key}")
        elif body == b"stream":
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"6\r\nfirst\n\r\n")
            if not self.connection.recv(1):
                self.server.hung_up.set()
        else:
            self.answer(200, b"got %d" % len(body))

    def do_CONNECT(self):
        self.server.requests.append((self.command, self.path, self.headers))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.behind.port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while ready := select.select(list(other), [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)


def certificate_for(folder, *names):
    """Return a file with a key and its self-signed certificate."""
    path, names = folder / "site.pem", ",".join(f"DNS:{name}" for name in names)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"]
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName={names}"]
    made = subprocess.run(["openssl", "req", "-x509", *key, *subject], capture_output=True)
    assert made.returncode == 0, made.stderr
    path.write_bytes(made.stdout)
    return path
