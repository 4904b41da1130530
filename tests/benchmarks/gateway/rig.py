"""An installation to which the benchmark itself delivers webhooks, so that it can time them."""

import hmac
import json
import os
import select
import time
from contextlib import suppress

from tests.support.deployment import Deployment
from tests.support.forge_site import WEBHOOK_SECRET
from tests.support.waiting import PATIENCE, until

HOOK = "/webhooks/home"
HEADERS = {"Content-Type": "application/json", "X-Gitea-Event-Type": "issue_comment"}


def signature(body):
    return hmac.digest(WEBHOOK_SECRET.encode(), body, "sha256").hex()


def ms_since(began, now=None):
    return ((now or time.time()) - began) * 1000


class Rig(Deployment):
    def start(self):
        return super().start(webhook=False)

    def issue(self):
        return self.site.open_issue(self.alice, self.project, "It does not work.")

    def mention(self, topic, text="Please fix the failing test."):
        """Writes it on the forge. Returns the payload of its webhook, made of the forge's JSON."""
        return self.webhook_of(self.tell(topic, text))

    def webhook_of(self, written):
        topic, comment = written.topic, written.extra
        repo = f"/repos/{topic.project.name}"
        return {
            "action": "created",
            "issue": self.site.gitea.api("GET", f"{repo}/issues/{topic.number}"),
            "comment": comment,
            "repository": self.site.gitea.api("GET", repo),
            "sender": comment["user"],
            "is_pull": topic.kind == "pull",
        }

    def deliver(self, payload):
        """Returns the time at which it was sent."""
        body = json.dumps(payload, indent=2).encode()
        headers = HEADERS | {"X-Gitea-Signature": signature(body)}
        began = time.time()
        assert self.http.post(HOOK, content=body, headers=headers).status_code == 202
        return began

    def count(self, rows):
        with self.database() as db:
            return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def rest(self, live=0):
        """Waits until the gateway owes nothing, so that its work slows no other measurement."""
        owed = ("deliveries", "inbox", "posts WHERE due_at >= 0")
        slots = "sessions WHERE host IN ('local', 'a', 'b', 'c') AND slot >= 0"
        until(lambda: not any(map(self.count, owed)) and self.count(slots) == live, "rest")

    def pipe(self, name):
        return self._stack.enter_context(Pipe(self.shared / name))


class Pipe:
    """A named pipe, through which an agent shows the moment at which something reached it."""

    def __init__(self, path):
        os.mkfifo(path)
        self._fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._fd)

    def wait(self, text):
        """Returns the time at which the text arrived."""
        seen = b""
        while text.encode() not in seen:
            assert select.select([self._fd], [], [], PATIENCE)[0], f"{text!r} did not arrive"
            with suppress(BlockingIOError):
                seen += os.read(self._fd, 2**16)
        return time.time()
