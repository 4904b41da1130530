"""The library's connection, over an agent that the shared pipes already read and write."""

import asyncio
from collections.abc import Callable

from acp import RequestError
from acp.connection import Connection

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.piped import Json


class Pipes:
    def __init__(self, write: Callable[[Json], None]) -> None:
        self.inbox: asyncio.Queue[Json | None] = asyncio.Queue()
        self._write = write

    async def send(self, message: Json) -> None:
        self._write(message)

    async def receive(self) -> Json | None:
        return await self.inbox.get()

    async def close(self) -> None:
        """The process is not ours to end."""


class Link:
    def __init__(self, write: Callable[[Json], None], permit: bool) -> None:
        self._pipes = Pipes(write)
        self._permit = permit
        self._connection = Connection(self._serve, self._pipes)

    def deliver(self, message: Fields) -> None:
        if "error" in message.raw:
            # The library's reader dies of an error that is not an object.
            error = message["error"]
            text = "\n".join(filter(None, (error["message"].text, error["data"]["details"].text)))
            message.raw["error"] = {"code": error["code"].raw, "message": text or error.text}
        self._pipes.inbox.put_nowait(message.raw)

    async def call(self, method: str, params: Json) -> Fields:
        """Raises RequestError for the agent's refusal, and ConnectionError once it is gone."""
        return Fields(await self._connection.send_request(method, params))

    def hang_up(self) -> None:
        """Fail the calls whose answers are not among the messages delivered so far."""
        self._pipes.inbox.put_nowait(None)

    async def close(self) -> None:
        await self._connection.close()

    async def _serve(self, method: str, params: object, is_notification: bool) -> Json | None:
        if is_notification:
            return None
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        wanted = ("allow_once", "allow_always") if self._permit else ("reject_once",)
        offered = {option["kind"].text: option for option in Fields(params)["options"]}
        for kind in wanted:
            if option := offered.get(kind):
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"].text}}
        return {"outcome": {"outcome": "cancelled"}}
