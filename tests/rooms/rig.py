"""A gateway within the test, with a real database and both listeners, but no forge or bridge."""

import asyncio
import json
import re
import socket
import time
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import msgspec
import pytest
import uvicorn

from forgebot.config.settings import Policy
from forgebot.features.rooms import keys
from forgebot.features.rooms.calls import Calls, ToolCaller
from forgebot.features.rooms.plugin import Rooms
from forgebot.features.rooms.results import RoomError
from forgebot.gateway import Gateway
from forgebot.model import effects as fx
from forgebot.model.grant import Grant
from forgebot.model.run_options import PLAIN
from forgebot.model.state import Outcome, Run, ThreadState
from forgebot.proxy import app as proxy
from forgebot.runs import inbox, tokens
from forgebot.services.questions.plugin import Questions
from forgebot.store.tables import MessageRow, RepoRow, SessionRow, ThreadRow
from forgebot.web import app as web
from tests.support.jobs import run_jobs_of
from tests.support.thread_world import ALICE
from tests.web import stage
from tests.web.conftest import Listener

REPO = "Alice/Widgets"
_SERVING = {"lifespan": "off", "ws": "none", "timeout_keep_alive": 75}


def data_of(text):
    return json.loads(re.search(r"^```json\n(.*)\n```", text, re.MULTILINE)[1])


async def _never():
    await asyncio.Future()


class Agent:
    """`await agent.claim_files(paths=[...])` calls that tool, and gives its data."""

    def __init__(self, rig, **who):
        self.rig, self.caller, self.text = rig, ToolCaller(_never, **who), ""

    def __getattr__(self, tool):
        async def call(**given):
            self.text = str(await self.rig.calls.call(self.caller, tool, given))
            return data_of(self.text)

        return call

    async def refused(self, tool, **given):
        """The error's code. Every error must name a next step."""
        with pytest.raises(RoomError) as caught:
            await getattr(self, tool)(**given)
        self.text = str(caught.value)
        assert re.search(r"\nNext: \S.*$", self.text)
        return caught.value.code

    async def news(self):
        found = await self.read_messages(unreadOnly=True, limit=200)
        return "\n".join(message["text"] for message in found["messages"])


class Rig:
    def __init__(self, folder, database_url=None, **policy):
        self.database_url = database_url
        self.folder, self.policy, self.ports = folder, policy, [0, 0]
        self._stack = AsyncExitStack()

    async def start(self):
        """Again, it is a restart."""
        await self.stop()
        settings = stage.settings(self.folder, database_url=self.database_url)
        settings = settings.model_copy(update={"runs": Policy(**self.policy)})
        self.gateway = gateway = Gateway(settings)
        self._stack.push_async_callback(gateway.close)
        await gateway.open()
        self.plugin, self.calls = Rooms(gateway), Calls(gateway)
        gateway.plugins = [Questions(gateway), self.plugin]
        await run_jobs_of(gateway, self.plugin)
        self.apps = web.create(gateway), proxy.create(gateway)
        headers = {"Authorization": f"Bearer {stage.ADMIN}"}
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(self.apps[0]), base_url="http://rig", headers=headers
        )
        await self._stack.enter_async_context(self.http)
        return self

    async def listen(self):
        """On the same ports as before a restart."""
        sockets = [socket.create_server(("127.0.0.1", port)) for port in self.ports]
        self.ports = [each.getsockname()[1] for each in sockets]
        self.url, self.internal_url = (f"http://127.0.0.1:{port}" for port in self.ports)
        configs = (uvicorn.Config(a, log_config=None, **_SERVING) for a in self.apps)
        listeners = list(map(Listener, configs))
        serving = asyncio.gather(*(a.serve([b]) for a, b in zip(listeners, sockets, strict=True)))

        @self._stack.push_async_callback
        async def stop():
            self.gateway.closing = True
            self.gateway.db.rouse_all()
            for listener in listeners:
                listener.should_exit = True
            await serving

    async def stop(self):
        await self._stack.aclose()

    async def api(self, method, path, body=None, **query):
        response = await self.http.request(method, f"/v1{path}", json=body, params=query)
        assert response.is_success, response.text
        return response.json()

    async def create(self, name="team", **more):
        return (await self.api("POST", "/rooms", {"name": name, **more}))["session_id"]

    async def direct(self, verb, body=None, room="team", **query):
        return await self.api("POST", f"/rooms/{room}/{verb}", body, **query)

    def stranger(self):
        return Agent(self, key=keys.new("member"))

    async def join(self, secret, name, **more):
        agent = self.stranger()
        agent.name = (await agent.join_session(sessionId=secret, agentName=name, **more))["you"][
            "name"
        ]
        return agent

    async def until_listening(self, count=1, room="team"):
        async with asyncio.timeout(60):
            while True:
                members = (await self.api("GET", f"/rooms/{room}"))["participants"]
                if sum(member["status"] == "listening" for member in members) == count:
                    return

    async def begin_run(self, number, turn=1, options=PLAIN):
        """The rows of a run that has just been given a session."""
        run_id, thread_id = f"t{number}-{turn}", f"t{number}"

        def begin(tx):
            tx.merge(RepoRow(forge="home", id=REPO, name=REPO, allowed_as=REPO))
            if turn == 1:
                tx.add_all(stage.thread(number))
            thread = tx.get_one(ThreadRow, thread_id)
            place = inbox.place_of(thread)
            given = {"opener": "m", "requester": ALICE, "sequence": ["claude"], "generation": 0}
            given |= {"opened_at": time.time(), "seconds_left": 60, "options": options}
            run = Run(id=run_id, place=place, session=run_id, **given)
            thread.state, thread.run = msgspec.json.encode(ThreadState(run=run)), run_id
            sequel = msgspec.json.encode(run.resume_point)
            tx.add_all(stage.run(run_id, ended_at=None, result=None, sequel=sequel))
            names = {"repo_id": REPO, "repo_name": REPO, "default_branch": "main"}
            grant = msgspec.json.encode(Grant(forge="home", place=place, number=number, **names))
            ids = {"id": run_id, "run_id": run_id, "thread_id": thread_id}
            tx.add(SessionRow(**ids, host="local", slot=None, grant=grant))
            self.plugin.decided(tx, thread, [fx.RecordRun(run, ended=False)])

        await self.gateway.db.write(begin)
        agent = Agent(self, run_id=run_id)
        agent.token = tokens.issue(self.gateway.signing_key, "agent", run_id)
        return agent

    async def end_run(self, number):
        def end(tx):
            thread = tx.get_one(ThreadRow, f"t{number}")
            run = inbox.state_of(thread).run
            run.outcome, thread.state = Outcome("done"), msgspec.json.encode(ThreadState())
            self.plugin.decided(tx, thread, [fx.RecordRun(run, ended=True)])

        await self.gateway.db.write(end)

    async def told(self, number):
        """What has been put into that thread."""
        rows = await self.gateway.db.read(
            lambda db: db.exec(MessageRow.__table__.select().order_by("at")).all()
        )
        return [row.text for row in rows if row.thread_id == f"t{number}"]


@asynccontextmanager
async def running(folder, **policy):
    rig = Rig(folder, **policy)
    try:
        yield await rig.start()
    finally:
        await rig.stop()
