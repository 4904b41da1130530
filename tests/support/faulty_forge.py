"""Stands between the gateway and a real forge, and fails on request."""

import http.client
import math
import re
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.serving import Serving


@dataclass
class Fault:
    method: str
    path: str
    status: int | None
    """None passes the forge's own answer on, and 0 hangs up."""
    times: float = math.inf
    after_acting: bool = False
    retry_after: int | None = None
    delay: float = 0


class FaultyForge(Serving, ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._faults = []
        self._lock = threading.Lock()

    def handle_error(self, request, address):
        """A gateway that is killed hangs up in the middle of a request."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def fail(self, method, path, status, **options):
        """`method` and `path` are regular expressions."""
        self._faults.append(fault := Fault(method, path, status, **options))
        return fault

    def heal(self):
        self._faults = []

    @property
    def spent(self):
        return not any(fault.times for fault in self._faults)

    def fault_for(self, method, path):
        with self._lock:
            self.requests.append((method, path))
            for fault in self._faults:
                if fault.times and re.match(fault.method, method) and re.search(fault.path, path):
                    fault.times -= 1
                    return fault
        return None


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        fault = self.server.fault_for(self.command, self.path.partition("?")[0])
        time.sleep(fault.delay if fault else 0)
        if fault and fault.status is None:
            fault = None
        if not fault or fault.after_acting:
            with closing(http.client.HTTPConnection(self.server.upstream)) as link:
                link.request(self.command, self.path, body, dict(self.headers))
                answer = link.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
        if fault and not fault.status:
            return
        if fault:
            status, content = fault.status, b""
            headers = [("Retry-After", fault.retry_after)] if fault.retry_after else []
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "content-length", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = relay  # noqa: N815
