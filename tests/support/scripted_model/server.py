"""The HTTP server and its log of requests."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.scripted_model.failures import failure
from tests.support.scripted_model.reading import Json, conversation, declared, offered
from tests.support.scripted_model.replies import APIS, TOKENS_IN, plan
from tests.support.scripted_model.script import Script

SIDE_STEP = {"say": "Scripted title"}
CODE_ASSIST_ACCOUNT = {
    "currentTier": {"id": "standard-tier"},
    "cloudaicompanionProject": "scripted",
}


@dataclass(frozen=True)
class Request:
    path: str
    side: bool = True
    """It offered no tools, so it is no part of a turn."""
    step: int | None = None
    latest: str = ""
    """The text since the model's last reply."""
    history: str = field(default="", repr=False)
    tools: list[str] = field(default_factory=list, repr=False)
    body: Json = field(default_factory=dict, repr=False)


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, steps=(), host="127.0.0.1"):
        self.script = Script()
        self.script.add(steps)
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.requests = []
        self.keys = set()
        """The API keys and tokens that came with the requests."""
        self.closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def add(self, *steps):
        self.script.add(steps)

    def clear(self):
        """Drop the steps that are left, such as a limit that would last for ever."""
        self.script.clear()

    @property
    def turn_requests(self):
        return [request for request in self.requests if not request.side]

    def saw(self, text):
        """The requests of turns that had this text anywhere in their conversation."""
        return [request for request in self.turn_requests if text in request.history]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    @property
    def is_code_assist(self) -> bool:
        """Whether this is the API of a Google sign-in, which wraps Gemini's bodies."""
        return self.path.startswith("/v1internal:")

    def log_message(self, format, *args) -> None:
        """Stay quiet: `requests` is the record."""

    def handle(self) -> None:
        # An interrupted agent hangs up in the middle of a request.
        with suppress(ConnectionError):
            super().handle()

    def send(self, status: int, body: Json | str, headers: Json | None = None) -> None:
        """Send a dict as JSON, or a string as an event stream."""
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        kind = "text/event-stream" if isinstance(body, str) else "application/json"
        self.send_response(status)
        for key, value in {
            "content-type": kind,
            "content-length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        self.server.requests.append(Request(path))
        if self.headers.get("upgrade"):
            self.close_connection = True
        elif path.endswith("/models"):
            self.send(200, {"object": "list", "data": [], "models": []})
        else:
            self.send(404, {"error": {"message": "Not found."}})

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_POST(self) -> None:
        path, script = self.path.partition("?")[0], self.server.script
        sent = map(self.headers.get, ("authorization", "x-api-key", "x-goog-api-key"))
        self.server.keys.update(key.removeprefix("Bearer ") for key in sent if key)
        try:
            body = json.loads(self.rfile.read(max(0, int(self.headers.get("content-length", 0)))))
            body = body["request"] if self.is_code_assist and "request" in body else body
            latest, history = conversation(body)
            tools = list(offered(declared(body)))
        except (ValueError, AttributeError, TypeError):
            self.server.requests.append(Request(path))
            return self.send(
                400,
                {"error": {"message": "Expected a plain JSON request."}},
                {"connection": "close"},
            )
        route = next((route for ending, route in APIS.items() if path.endswith(ending)), None)
        side = not (route and tools)
        index, step, stall = (None, SIDE_STEP, 0.0) if side else script.take(latest, history)
        names = [tool["name"] for tool in tools]
        self.server.requests.append(Request(path, side, index, latest, history, names, body))
        if path.endswith(("/count_tokens", ":countTokens")):
            return self.send(200, {"input_tokens": TOKENS_IN, "totalTokens": TOKENS_IN})
        if path.endswith(":loadCodeAssist"):
            return self.send(200, CODE_ASSIST_ACCOUNT)
        if not route:
            return self.send(404, {"error": {"message": "Not found."}})
        self.server.closed.wait(stall)
        while "hold" in step and not (step["hold"].wait(0.05) or self.server.closed.is_set()):
            pass
        return self.answer(path, route, step, tools, body)

    def answer(self, path, route, step, tools, body):
        api, stream = route
        if "limit" in step:
            status, refusal, headers = failure(api, step["limit"])
            if api == "responses" and step["limit"].get("kind") == "overflow":
                # This API finds out only after it has begun its stream.
                event = {"type": "response.failed", "response": {"status": "failed", **refusal}}
                return self.send(200, f"event: response.failed\ndata: {json.dumps(event)}\n\n")
            return self.send(status, refusal, headers)
        reply = plan(step, tools)
        reply.tokens_in = step.get("tokens_in", TOKENS_IN)
        events = list(stream(reply, body.get("model", "scripted")))
        if self.is_code_assist:
            events = [{"response": event} for event in events]
        if path.endswith(":generateContent"):
            return self.send(200, events[0])
        if api == "anthropic" and not body.get("stream"):
            block = events[1]["content_block"] | (
                {"input": reply.arguments} if reply.tool else {"text": reply.text}
            )
            return self.send(200, events[0]["message"] | events[-2]["delta"] | {"content": [block]})
        frames = [
            (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n"
            for e in events
        ]
        return self.send(200, "".join(frames) + ("data: [DONE]\n\n" if api == "chat" else ""))
