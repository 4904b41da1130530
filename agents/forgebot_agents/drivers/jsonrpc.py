"""JSON-RPC over an agent's pipes, as Codex and the Agent Client Protocol use it.

The ACP library builds all of its schema when imported, which doubles a runner's memory. So only the
tests use it, to check what is written here.
"""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress

from forgebot_agents.drivers.base import Driver
from forgebot_agents.drivers.fields import Fields, Json
from forgebot_agents.drivers.process import AgentProcess

METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}
QUERY_SECONDS = 60


class RpcError(Exception):
    """The agent answered a call with an error."""

    def __init__(self, error: Fields) -> None:
        texts = filter(None, (error["message"].text, error["data"]["details"].text))
        super().__init__("\n".join(texts) or error.text)
        self.code = error["code"]


class JsonRpc:
    """Numbers our requests, matches the replies to them, and answers the agent's own requests.

    `serve` takes a method and its parameters, and returns the result, or None to refuse it.
    """

    def __init__(
        self,
        write: Callable[[Json], None],
        serve: Callable[[str, Fields], Json | None] = lambda method, params: None,
    ) -> None:
        self.pending: dict[float | None, Callable[[Fields], None]] = {}
        """The handler of each request that has no reply yet, by the request's id."""
        self._write, self._serve = write, serve
        self._ids = itertools.count(1)
        self._closed = False

    def request(self, method: str, params: Json, handle: Callable[[Fields], None]) -> None:
        """Send a request. `handle` gets the whole reply, before any later message is read."""
        self.pending[number := next(self._ids)] = handle
        self._send(id=number, method=method, params=params)
        if self._closed:
            self.close()

    def call(self, method: str, params: Json) -> asyncio.Future[Fields]:
        """Send a request and return its result, an RpcError, or ConnectionError after `close`."""
        future: asyncio.Future[Fields] = asyncio.get_running_loop().create_future()

        def settle(reply: Fields) -> None:
            if future.cancelled():
                return
            if reply and reply["error"].raw is None:
                future.set_result(reply["result"])
            else:
                future.set_exception(RpcError(reply["error"]) if reply else ConnectionError())

        self.request(method, params, settle)
        return future

    def notify(self, method: str, **params: object) -> None:
        self._send(method=method, params=params)

    def receive(self, message: Fields) -> str:
        """Handle a reply or a request. For a notification, only return its method."""
        method = message["method"].text
        if method and "id" not in message:
            return method
        if method:
            result = self._serve(method, message["params"])
            answer = {"result": result} if result else {"error": METHOD_NOT_FOUND}
            self._send(id=message["id"].raw, **answer)
        elif ("result" in message or "error" in message) and message["id"].number in self.pending:
            self.pending.pop(message["id"].number)(message)
        return ""

    def close(self) -> None:
        """Give an empty reply to every open and later request, since the agent is gone."""
        self._closed = True
        while self.pending:
            self.pending.popitem()[1](Fields())

    def _send(self, **message: object) -> None:
        self._write({"jsonrpc": "2.0", **message})


async def query(
    driver: Driver,
    command: Sequence[str],
    env: dict[str, str],
    hello: Json,
    method: str,
    **params: object,
) -> Fields:
    """Start an agent only to call one method, and return the result, which is empty on failure."""
    result = Fields()

    def finish(reply: Fields) -> None:
        nonlocal result
        result = reply["result"]
        process.close_input()

    def read(lines: list[str]) -> None:
        for line in lines:
            rpc.receive(Fields.parse(line) or Fields())

    process = AgentProcess(driver.listener, read)
    rpc: JsonRpc = JsonRpc(process.write_json)
    with suppress(OSError, ValueError):
        await process.start(driver.setting, command, env)
        rpc.request("initialize", hello, lambda reply: rpc.request(method, params, finish))
        await asyncio.gather(process.wait(), process.end(QUERY_SECONDS))
    return result
