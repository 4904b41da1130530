"""Carries the forge's webhooks to the gateway, and on request loses, doubles or holds them."""

import http.client
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

from tests.support.serving import Serving


class Relay(Serving, ThreadingHTTPServer):
    def __init__(self, *gateway_urls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mode = "pass"
        self.held = []
        self.aim_at(*gateway_urls)

    def aim_at(self, *gateway_urls):
        """Send webhooks to these gateways, in turn."""
        self._gateways = cycle([url.removeprefix("http://") for url in gateway_urls])

    def deliver(self, path, body, headers):
        """Send a webhook once, with no retry, as a forge does."""
        link = http.client.HTTPConnection(next(self._gateways), timeout=5)
        with suppress(OSError, http.client.HTTPException), closing(link):
            link.request("POST", path, body, headers)
            link.getresponse().read()

    def resume(self):
        """Pass webhooks on again, and send those that were held, newest first."""
        self.mode = "pass"
        while self.held:
            self.deliver(*self.held.pop())


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        delivery = self.path, self.rfile.read(int(self.headers["content-length"])), {**self.headers}
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()
        relay, mode = self.server, self.server.mode
        if mode in ("pass", "double"):
            relay.deliver(*delivery)
        if mode in ("reorder", "double"):
            relay.held.append(delivery)
