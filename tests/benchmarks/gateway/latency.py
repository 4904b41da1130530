"""From a webhook to its first effects, beside one comment posted straight to the same Gitea."""

import queue
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx

from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.rig import ms_since
from tests.support.forge_site import fresh
from tests.support.waiting import PATIENCE

REACTIONS, STEERS = 15, 41


def eyes(new_rig):
    """Each mention opens a thread and starts a run."""
    rig = new_rig()
    rig.script("echo Done.")
    with watching_reactions(rig.site.url) as (url, reactions), _direct_post(rig) as post:
        rig.forge["url"] = url
        rig.start()

        def react():
            began = rig.deliver(rig.mention(rig.issue()))
            took = ms_since(began, reactions.get(timeout=PATIENCE))
            rig.rest()
            return took

        times = interleaved(REACTIONS, react, post, warm_up=2)
    yield Row("Webhook to eyes reaction | comment POST", "ms", *times, at_most=2)


def steer(new_rig):
    """The agent is `cat`, behind Claude Code's driver."""
    rig = new_rig()
    agent = {"protocol": "claude", "command": ["sh", "-c", 'cat 3>&1 >"$SHARED/input"']}
    rig.config["agents"]["listener"] = agent
    rig.runs["sequence"].append("listener")
    heard, topic = rig.pipe("input"), rig.issue()
    rig.start()

    def tell():
        began = rig.deliver(rig.mention(topic, words := fresh("Also mend test")))
        took = ms_since(began, heard.wait(words))
        rig.rest(live=1)
        return took

    with _direct_post(rig) as post:
        times = interleaved(STEERS, tell, post, warm_up=3)
    yield Row("Webhook to the agent's input | comment POST", "ms", *times, at_most=1)


@contextmanager
def _direct_post(rig):
    url = f"{rig.site.url}/api/v1/repos/{rig.project.name}/issues/{rig.issue().number}/comments"
    headers = {"Authorization": f"token {rig.bot.token}"}

    def post():
        began = time.time()
        client.post(url, json={"body": "Working on it."}).raise_for_status()
        return ms_since(began)

    with httpx.Client(headers=headers, trust_env=False, timeout=PATIENCE) as client:
        yield post


@contextmanager
def watching_reactions(forge_url):
    """A relay that notes when the forge has confirmed a reaction. Its delay counts against us."""
    forge, times = urlsplit(forge_url), queue.Queue()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection((forge.hostname, forge.port)) as far:
                other = {self.request: far, far: self.request}
                for end in other:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := (end := select.select(other, [], [])[0][0]).recv(2**16):
                    if end is far and b'"content":"eyes"' in data:
                        times.put(time.time())
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", times
        finally:
            server.shutdown()
