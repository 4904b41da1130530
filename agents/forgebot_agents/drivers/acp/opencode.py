"""OpenCode's dialect of ACP."""

import asyncio
import json
import secrets
import socket
import time
from contextlib import suppress
from urllib.parse import quote

import httpx

from forgebot_agents.drivers import checklists, limits, usage
from forgebot_agents.drivers.acp.dialect import Call, Dialect
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import OUTPUT_LIMIT, Reporter

POLL_SECONDS = 1
MAX_COMPACTIONS = 2
ASKS_BY_DEFAULT = dict.fromkeys(("external_directory", "doom_loop", "read"), "allow")
NEEDS_A_PERSON = dict.fromkeys(("question", "plan_enter", "plan_exit"), "deny")
# Its `plan` mode is advice to the model, which can still commit.
READ_ONLY = dict.fromkeys(("*", "edit", "bash"), "deny") | dict.fromkeys(
    ("read", "grep", "glob", "list"), "allow"
)


class OpenCode(Dialect):
    """Adds what OpenCode's HTTP server knows to what it says over ACP.

    Over ACP it retries in silence, and reports the tokens of a turn's last request only. The
    server, which it always runs on loopback, has both.
    """

    def __init__(self, setting: Setting, reporter: Reporter) -> None:
        super().__init__(setting, reporter)
        self._password = secrets.token_urlsafe()
        self._port = 0
        self._server: httpx.AsyncClient | None = None
        self._session = ""
        self._messages_in_a_row: set[str] = set()
        """The ids of its messages since its last tool call."""
        self._totals = [usage.RunningTotal(None if setting.conversation else 0) for _ in range(5)]
        self._retry_budget = limits.RetryBudget()

    def arguments(self) -> list[str]:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._port = unused.getsockname()[1]
        return ["acp", "--hostname=127.0.0.1", f"--port={self._port}"]

    def environment(self) -> dict[str, str]:
        # Without a password, any account on the host could give this agent orders.
        login = {"OPENCODE_SERVER_USERNAME": "forgebot", "OPENCODE_SERVER_PASSWORD": self._password}
        permissions = {"OPENCODE_PERMISSION": json.dumps(ASKS_BY_DEFAULT | NEEDS_A_PERSON)}
        return permissions | self.setting.env | self._restrictions() | login

    def _restrictions(self) -> dict[str, str]:
        if not self.setting.read_only:
            return {}
        allowed = [f"{name}_*" for name in self.setting.tool_servers]
        allowed += ["bash", "external_directory"] if self.setting.shell == "open" else []
        return {
            "OPENCODE_PERMISSION": json.dumps(READ_ONLY | dict.fromkeys(allowed, "allow")),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        }

    def interactive(self) -> list[str]:
        options = fill_command(
            ["--auto", "--session={conversation}", "--model={model}"], self.setting
        )
        variables = [f"{name}={value}" for name, value in self._restrictions().items()]
        wrapper = ["env", *variables] if variables else []
        return [*wrapper, *self.setting.profile.command, *options]

    async def prepare(self, call: Call, session: str, opened: Fields) -> None:
        await super().prepare(call, session, opened)
        self._session = session
        way_in = self.setting.way_in
        self._server = httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(uds=way_in(self._port)) if way_in else None,
            base_url=f"http://127.0.0.1:{self._port}/session",
            auth=("forgebot", self._password),
            trust_env=False,
            timeout=30,
        )
        await self.report_usage([])

    def intercept(self, update: Fields) -> bool:
        if update["sessionUpdate"].text == "tool_call":
            self._messages_in_a_row.clear()
        elif update["messageId"]:
            self._messages_in_a_row.add(update["messageId"].text)
        # It sends no `plan`.
        if update["title"].text == "todowrite" and "todos" in update["rawInput"]:
            self.reporter.checklist(checklists.read(update["rawInput"]["todos"], "content"))
        return False

    async def watch(self) -> None:
        seen: set[float | None] = set()
        self._messages_in_a_row.clear()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.report_usage([])
            for status in (await self._get("status")).values():  # Sub-agents' too.
                if status["type"].text == "retry" and status["next"].number not in seen:
                    seen.add(status["next"].number)
                    self._retrying(status)
            if len(self._messages_in_a_row) > MAX_COMPACTIONS and await self._compacts_in_vain():
                self.reporter.end("overflow", "Compacting did not make the conversation fit.")

    async def _compacts_in_vain(self) -> bool:
        """Return whether it only summarises the conversation again and again, without end."""
        # Each round is a request for a summary, the summary, a prompt and the refused reply.
        last = await self._get(self._session, "message", limit=4 * (MAX_COMPACTIONS + 1))
        replies = [one["info"] for one in last if one["info"]["role"].text == "assistant"]
        worked = any(reply["tokens"]["output"] and not reply["summary"] for reply in replies)
        return sum(bool(reply["summary"]) for reply in replies) > MAX_COMPACTIONS and not worked

    def _retrying(self, status: Fields) -> None:
        error, retry_at = status["message"].text, (status["next"].number or 0) / 1000
        delay = max(0, retry_at - time.time())
        if self._retry_budget.exhausted(
            self.reporter.classify(error), status["attempt"].number or 1, delay
        ):
            asked = retry_at if delay > limits.MAX_RETRY_SECONDS else None
            self.reporter.fail(error, reset_at=asked, otherwise="overload")
        else:
            self.reporter.show("notice", f"{error}\nTrying again.")

    async def report_usage(self, replies: list[Fields]) -> None:
        session = await self._get(self._session)
        if not session["tokens"]:
            return
        sessions = [session, *await self._get(self._session, "children")]
        tokens = [part for one in sessions for part in (one["tokens"], one["tokens"]["cache"])]
        readings = (
            usage.total(tokens, ["input", "read", "write"]),
            usage.total(tokens, ["output", "reasoning"]),
            usage.total(sessions, ["cost"]),
            usage.total(tokens, ["read"]),
            usage.total(tokens, ["write"]),
        )
        read, written, cost, cached, stored = map(usage.RunningTotal.growth, self._totals, readings)
        if read or written:
            # A model whose price OpenCode does not know costs 0.
            spent = usage.from_figures(
                read, written, cost or None, model=self.model, cached=cached, cache_written=stored
            )
            self.reporter.spend(spent)

    async def missed_a_steer(self) -> bool:
        last = await self._get(self._session, "message", limit=1)
        return any(message["info"]["role"].text == "user" for message in last)

    async def incomplete(self) -> str:
        last = await self._get(self._session, "message", limit=1)
        return OUTPUT_LIMIT if any(one["info"]["finish"].text == "length" for one in last) else ""

    async def close(self) -> None:
        if self._server:
            await self._server.aclose()

    async def _get(self, *path: str, **query: int) -> Fields:
        """Fetch JSON from OpenCode's server. A failure gives an empty value."""
        assert self._server
        with suppress(httpx.HTTPError, ValueError):
            url = "/".join(quote(part, safe="") for part in path)
            return Fields((await self._server.get(url, params=query)).raise_for_status().json())
        return Fields()
