"""Fills a gateway with something for each of the page's forms to act on."""

import asyncio
import time

from forgebot.config.rules import Rule
from forgebot.config.settings import ChannelSettings
from forgebot.features.rooms import keys
from forgebot.features.rooms.calls import Calls, ToolCaller
from forgebot.services.questions import links
from tests.web import stage


class Scene:
    def __init__(self, web):
        self.web, self.gateway, self._calls = web, web.gateway, Calls(web.gateway)
        rule = {"name": "nightly", "when": {"cron": "0 0 29 2 *"}, "prompt": "Tidy."}
        more = {
            "rules": [Rule.model_validate(rule | {"repo": "home:alice/widgets"})],
            "channels": {"ops": ChannelSettings.model_validate({"url": "json://127.0.0.1:9"})},
        }
        self.gateway.settings = self.gateway.settings.model_copy(update=more)

    async def api(self, method, path, body=None, **query):
        headers = {"Authorization": f"Bearer {stage.ADMIN}"}
        sent = self.web.http.request(method, f"/v1{path}", json=body, params=query, headers=headers)
        return (await sent).raise_for_status().json()

    async def ask(self, text, *options):
        return (await self.api("POST", "/questions", {"text": text, "options": options}))["id"]

    async def ask_to_merge(self, number, title):
        write = self.gateway.db.write
        return await write(lambda tx: stage.merge_question(self.gateway, tx, number, title))

    async def question(self, name):
        return await self.api("GET", f"/questions/{name}")

    def link(self, name):
        return "/answer/" + links.issue(self.gateway, name, "ops", time.time()).rpartition("/")[2]

    async def open_room(self):
        self.room = await self.api("POST", "/rooms", {"name": "team"})

    async def join(self, name):
        """Returns a function by which that member calls a tool."""
        caller = ToolCaller(asyncio.Event().wait, key=keys.new("member"))

        async def call(tool, **given):
            return (await self._calls.call(caller, tool, given)).data

        await call("join_session", sessionId=self.room["session_id"], agentName=name)
        return call
