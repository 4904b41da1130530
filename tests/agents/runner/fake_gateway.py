"""The gateway's side of the wire, with real git behind it, on loopback."""

import base64
import json
import re
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import msgspec

from forgebot_agents import wire

RUNNER_TOKEN = "runner-0123456789abcdef"
AGENT_TOKEN = "agent-fedcba9876543210"


class Mailbox:
    """One session's commands and events."""

    def __init__(self):
        self.changed = threading.Condition()
        self.orders, self.events, self.bodies = [], [], []
        self.refusal = None
        """A status with which every request is answered."""
        self.refused = 0
        self.lost_answers = 0
        """How many posts are stored, but answered with an error."""

    def send(self, *commands):
        with self.changed:
            for command in commands:
                self.orders.append({"number": len(self.orders) + 1, "command": command})
            self.changed.notify_all()

    def refuse(self, status):
        with self.changed:
            self.refusal = status
            self.changed.notify_all()

    def store(self, body):
        assert len(body) <= wire.MAX_REPORT_BYTES
        self.bodies.append(body)
        for report in msgspec.json.decode(body, type=list[wire.Report]):
            if report.number <= len(self.events):
                assert self.events[report.number - 1] == report.event
            else:
                assert report.number == len(self.events) + 1
                self.events.append(report.event)


class FakeGateway(ThreadingHTTPServer):
    def __init__(self, repositories):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = repositories
        self.mailboxes = {}
        self.large_files = {}
        self.git_failures = 0
        self.git_requests = 0
        self.git_is_open = threading.Event()
        self.git_is_open.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.git_is_open.set()
        for mailbox in self.mailboxes.values():
            mailbox.refuse(401)
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.startswith("/git/"):
            self.git(url, body)
        else:
            self.runner(url, body)

    do_POST = do_PUT = do_GET  # noqa: N815

    def runner(self, url, body):
        mailbox = self.server.mailboxes[self.headers["Authorization"].removeprefix("Bearer ")]
        with mailbox.changed:
            if url.path == "/runner/commands":
                after = int(parse_qs(url.query)["after"][0])
                mailbox.changed.wait_for(lambda: mailbox.refusal or mailbox.orders[after:], 25)
            if mailbox.refusal:
                mailbox.refused += 1
                return self.answer(mailbox.refusal)
            if url.path == "/runner/commands":
                return self.answer(200, msgspec.json.encode(mailbox.orders[after:]))
            mailbox.store(body)
            if mailbox.lost_answers:
                mailbox.lost_answers -= 1
                return self.answer(502)
            return self.answer(204)

    def git(self, url, body):
        server = self.server
        server.git_requests += 1
        server.git_is_open.wait()
        credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if credentials.decode().partition(":")[2] != AGENT_TOKEN:
            return self.answer(401, headers=[("WWW-Authenticate", "Basic")])
        if server.git_failures:
            server.git_failures -= 1
            return self.answer(503)
        if "/forbidden" in url.path:
            return self.answer(403, b"not in read_repos", [("Content-Type", "text/plain")])
        if "/info/lfs/" in url.path:
            return self.lfs(url.path, body)
        env = {
            "PATH": "/usr/bin:/bin",
            "GIT_PROJECT_ROOT": str(server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH_INFO": url.path.removeprefix("/git"),
            "QUERY_STRING": url.query,
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(re.findall(r"([\w-]+): ([^\r]*)", head.decode()))
        return self.answer(int(headers.pop("Status", "200")[:3]), content, headers.items())

    def lfs(self, path, body):
        folder, _, name = path.rpartition("/")
        files = self.server.large_files
        if self.command == "PUT":
            files[name] = body
            return self.answer(200)
        if self.command == "GET":
            return self.answer(200, files[name])
        request = json.loads(body)
        for item in request["objects"]:
            href = f"{self.server.url}{folder}/{item['oid']}"
            if request["operation"] == "upload" or item["oid"] in files:
                item["actions"] = {request["operation"]: {"href": href}}
            else:
                item["error"] = {"code": 404, "message": "Not Found"}
        kind = ("Content-Type", "application/vnd.git-lfs+json")
        return self.answer(200, json.dumps({"objects": request["objects"]}).encode(), [kind])
