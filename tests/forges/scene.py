"""A fresh private repository, its people, and an adapter that hears and polls it."""

import asyncio
import threading
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import msgspec

from forgebot.config.settings import ForgeSettings
from forgebot.forges import connect
from forgebot.forges.model import Cursor, Written
from tests.support.forge_site import Person
from tests.support.waiting import eventually

FILE = "app.py"


class People(NamedTuple):
    alice: Person
    bob: Person
    bot: Person

    @classmethod
    def on(cls, site):
        return cls(site.create_user("alice"), site.create_user("bob"), site.create_bot())


def adapter(table):
    allowed = {"allowed_users": ["alice"], "allowed_repos": ["*"]}
    return connect("home", ForgeSettings.model_validate(allowed | table))


@contextmanager
def serving(answer):
    """Yield the URL of a server. `answer(path, headers, body)` gives (status, headers, body)."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            status, more, content = answer(self.path, headers, body)
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **more}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = respond  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def texts(event):
    """What was said in an event, a review's inline comments included."""
    parts = (event.remark, *event.remark.notes) if isinstance(event, Written) else ()
    return [part.text for part in parts if part.text]


def said(events):
    return [text for event in events for text in texts(event)]


def only(events, text):
    """The event with this text. It may be repeated, but only under one key."""
    found = [event for event in events if text in texts(event)]
    assert len({event.key for event in found}) == 1, f"{text!r} in {said(events)}"
    return found[0]


class Scene:
    """Alice owns the repository. Bob and the bot may write to it."""

    def __init__(self, site, people, stack):
        self.site, self._stack = site, stack
        self.alice, self.bob, self.bot = people
        self.project = site.create_repo(self.alice, self.bob, self.bot, private=True, empty=True)
        self._is_empty = True
        self.forge = self.connect()
        self.webhooks = []
        self.heard = []
        self._read = 0
        self.inbox = stack.enter_context(serving(self._take)) + "/webhooks/home"

    @classmethod
    @asynccontextmanager
    async def on(cls, site, people):
        async with AsyncExitStack() as stack:
            scene = cls(site, people, stack)
            await scene.start()
            yield scene

    def connect(self, bot=None, **settings):
        forge = adapter(self.site.config(bot or self.bot, **settings))
        self._stack.push_async_callback(forge.close)
        return forge

    async def start(self):
        """As the gateway does at its first start."""
        self.repo = await self.forge.repo(self.project.id)
        now = await self.forge.clock()
        self.cursor = Cursor(floor=now, since=now)

    async def tick(self, seconds=1):
        """Wait for the forge's clock, which may count only whole seconds."""
        later = await self.forge.clock() + seconds
        while await self.forge.clock() < later:
            await asyncio.sleep(0.1)

    def issue(self, text=""):
        return self.site.open_issue(self.alice, self.project, text)

    def fill(self):
        """Commits are the slowest thing that a forge does, so even the first is on demand."""
        if self._is_empty:
            self.site.commit(self.project, "README.md", "# Widgets\n")
            self._is_empty = False

    def pull(self, text="", branch="topic"):
        """Bob's, so that Alice may give a verdict. It adds five lines in `FILE`."""
        self.fill()
        self.commit = self.site.commit(self.project, FILE, "1\n2\n3\n4\n5\n", new_branch=branch)
        return self.site.open_pull(self.bob, self.project, branch, text)

    def _take(self, path, headers, body):
        self.webhooks.append((headers, body))
        return 202, {}, b""

    def listen(self, **options):
        self.site.add_webhook(self.project, self.inbox, **options)

    async def hear_until(self, is_wanted):
        """The first event by webhook that `is_wanted`. `heard` has them all."""
        while not (found := [event for event in self.heard if is_wanted(event)]):
            await eventually(lambda: len(self.webhooks) > self._read, f"more than {self.heard}")
            self._read += 1
            self.heard += await self.forge.read(self.forge.verify(*self.webhooks[self._read - 1]))
        return found[0]

    async def hear(self, text):
        return await self.hear_until(lambda event: text in texts(event))

    async def poll(self):
        events, cursor = await self.forge.poll(self.repo, self.cursor)
        self.cursor = msgspec.json.decode(msgspec.json.encode(cursor), type=Cursor)
        return events

    async def both(self, text):
        """The event with this text by webhook and by polling, which must agree on what it is."""
        floor = self.cursor.floor
        heard = await self.hear(text)
        events, _ = await self.forge.poll(self.repo, Cursor(floor=floor, since=floor))
        polled = only(events, text)
        assert heard.key == polled.key
        assert heard.subject.place == polled.subject.place
        assert heard.remark.author == polled.remark.author
        assert heard.repo.id == polled.repo.id == self.project.id
        return heard, polled

    def watch(self, on_answer):
        """Call `on_answer(response)` after each of the adapter's requests."""

        async def hook(response):
            on_answer(response)

        self.forge.client.http.event_hooks["response"].append(hook)
