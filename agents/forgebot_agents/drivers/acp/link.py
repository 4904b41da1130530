"""JSON-RPC with an ACP agent.

The protocol's own library builds all of its schema when imported, which doubles a runner's memory.
So only the tests use it, to check what is written here.
"""

import asyncio
import itertools
from collections.abc import Callable

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.piped import Json

METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}


class Refusal(Exception):
    """The agent answered a call with an error."""

    def __init__(self, error: Fields) -> None:
        texts = filter(None, (error["message"].text, error["data"]["details"].text))
        super().__init__("\n".join(texts) or error.text)
        self.code = error["code"]


class Link:
    def __init__(self, write: Callable[[Json], None], permit: bool) -> None:
        self._write, self._permit = write, permit
        self._ids = itertools.count()
        self._calls: dict[float | None, asyncio.Future[Fields]] = {}
        self._hung_up = False

    def call(self, method: str, params: Json) -> asyncio.Future[Fields]:
        """Fails with Refusal, or with ConnectionError once the agent is gone."""
        reply: asyncio.Future[Fields] = asyncio.get_running_loop().create_future()
        if self._hung_up:
            reply.set_exception(ConnectionError())
        else:
            self._calls[number := next(self._ids)] = reply
            self._send(id=number, method=method, params=params)
        return reply

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def deliver(self, message: Fields) -> None:
        if method := message["method"].text:
            if "id" in message.raw:
                self._send(id=message["id"].raw, **self._serve(method, message["params"]))
        elif message.raw.keys() & {"result", "error"}:
            reply = self._calls.pop(message["id"].number, None)
            if reply is None or reply.cancelled():
                return
            if message["error"].raw is None:
                reply.set_result(message["result"])
            else:
                reply.set_exception(Refusal(message["error"]))

    def hang_up(self) -> None:
        self._hung_up = True
        while self._calls:
            if not (reply := self._calls.popitem()[1]).cancelled():
                reply.set_exception(ConnectionError())

    def _send(self, **message: object) -> None:
        self._write({"jsonrpc": "2.0", **message})

    def _serve(self, method: str, params: Fields) -> Json:
        if method != "session/request_permission":
            return {"error": METHOD_NOT_FOUND}
        wanted = ("allow_once", "allow_always") if self._permit else ("reject_once",)
        offered = {option["kind"].text: option["optionId"].text for option in params["options"]}
        for kind in wanted:
            if kind in offered:
                return {"result": {"outcome": {"outcome": "selected", "optionId": offered[kind]}}}
        return {"result": {"outcome": {"outcome": "cancelled"}}}
