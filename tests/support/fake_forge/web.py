"""A small HTTP server on loopback, its routing, and the sender of webhooks."""

import json
import queue
import re
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit


@dataclass
class Request:
    method: str
    path: str
    """Still escaped."""
    raw_query: str
    headers: dict
    body: bytes
    status: int | None = None
    user: object = None

    @property
    def query(self):
        return dict(parse_qsl(self.raw_query, keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body) if self.body else {}


@dataclass
class Reply(Exception):
    """Returned or raised. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def error(status, message, **headers):
    return Reply(status, {"message": message}, headers)


def first(items, message="Not Found"):
    for item in items:
        return item
    raise error(404, message)


def page_of(request, items, url, default_size):
    """One page of at most 100, and its `Link` header."""
    size = min(int(request.query.get("per_page", default_size)), 100)
    page = int(request.query.get("page", 1))
    link = f'<{url}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
    headers = {"Link": link} if page * size < len(items) else {}
    return items[(page - 1) * size : page * size], headers


def pattern_of(template):
    """`{name}` stands for one part of a path, and `{name+}` for several."""
    pattern = re.sub(r"\{(\w+)\+\}", r"(?P<\1>.+)", template)
    return re.compile(re.sub(r"\{([\w-]+)\}", r"(?P<\1>[^/]+)", pattern))


class Routes:
    def __init__(self):
        self._table = []

    def __call__(self, method, *templates):
        def add(handler):
            self._table += [(method, pattern_of(template), handler) for template in templates]
            return handler

        return add

    def find(self, method, path):
        for wanted, pattern, handler in self._table:
            if method == wanted and (found := pattern.fullmatch(path)):
                return handler, {key: unquote(value) for key, value in found.groupdict().items()}
        raise error(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def _read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, path, query, headers, self._read_body())
        reply = self.server.answer(request)
        is_json = not isinstance(reply.body, bytes)
        body = json.dumps(reply.body).encode() if is_json else reply.body
        self.send_response_only(reply.status)
        stock = {"Date": formatdate(self.server.now(), usegmt=True), "Content-Length": len(body)}
        stock |= {"Content-Type": "application/json"} if is_json else {}
        for name, value in (stock | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer  # noqa: N815


class Server(ThreadingHTTPServer):
    """Keeps every request in `requests`, and what went wrong in a handler in `problems`."""

    request_queue_size = 128

    def __init__(self, handler, now, problems):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.handler, self.now, self.problems = handler, now, problems
        self.requests = []
        self.connections = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, request):
        try:
            reply = self.handler(request)
        except Reply as raised:
            reply = raised
        except Exception:
            self.problems.append(f"{request.method} {request.path}\n{traceback.format_exc()}")
            reply = error(500, self.problems[-1][-300:])
        request.status = reply.status
        self.requests.append(request)
        return reply

    def close(self):
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class Courier:
    """Sends webhooks in order, once each, whatever the answer."""

    def __init__(self):
        self._queue = queue.Queue()
        threading.Thread(target=self._send_all, daemon=True).start()

    def send(self, url, headers, body):
        self._queue.put((urlsplit(url), headers, body))

    def _send_all(self):
        while item := self._queue.get():
            url, headers, body = item
            connection = HTTPConnection(url.netloc, timeout=10)
            with suppress(OSError):
                connection.request("POST", url.path or "/", body, headers)
                connection.getresponse().read()
            connection.close()
            self._queue.task_done()

    def drain(self):
        self._queue.join()

    def close(self):
        self._queue.put(None)
