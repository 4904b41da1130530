"""Local stand-ins for the services that take notifications."""

import email
import email.policy
import json
import re
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.serving import Serving
from tests.support.waiting import until


class Receiver(Serving, ThreadingHTTPServer):
    """It answers with `status`, and not at all while `awake` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/hook"
        self.status, self.reply = 200, b"ok"
        self.tried, self.taken = [], []
        self.awake = threading.Event()
        self.awake.set()

    def __exit__(self, *error):
        self.awake.set()
        super().__exit__(*error)

    @property
    def texts(self):
        return [f"{each['title']}\n{each['message']}" for each in self.taken]

    def having(self, words):
        return [text for text in self.texts if words in text]

    def wait_for(self, words):
        return until(lambda: self.having(words), f"a notification with {words!r}")[0]


def link_in(text):
    return re.search(r"^Answer: (http\S+)$", text, re.M)[1]


class _Hook(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._answer(200 if self.path == "/moved" else self.server.status)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = self.server.status
        self.server.tried.append(body)
        self.server.awake.wait()
        if status == 200:
            self.server.taken.append(body)
        self._answer(status)

    def _answer(self, status):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.send_header("Content-Length", len(self.server.reply))
            self.end_headers()
            self.wfile.write(self.server.reply)


class MailServer(Serving, socketserver.ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.port, self.taken = self.server_address[1], []


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 here\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                mail = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.taken.append(email.message_from_bytes(mail, policy=email.policy.SMTP))
            self.wfile.write(b"250 ok\r\n")
