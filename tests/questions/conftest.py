"""A gateway within the test, with a real database and channels, but no forge or bridge."""

from contextlib import AsyncExitStack, ExitStack

import httpx
import pytest

from forgebot.config.settings import ChannelSettings
from forgebot.gateway import Gateway
from forgebot.services.notify.plugin import Notifications
from forgebot.services.questions.plugin import Questions
from forgebot.web import app
from tests.questions.conversation import Conversation
from tests.support.jobs import run_jobs_of
from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from tests.web import stage

URL = "https://bot.example.org"


class Office:
    def __init__(self, gateway, http):
        self.gateway, self.http = gateway, http

    async def call(self, method, path, body=None, token=stage.ADMIN, **query):
        headers = {"Authorization": f"Bearer {token}"}
        return await self.http.request(method, path, json=body, params=query, headers=headers)

    async def get(self, path, **query):
        return (await self.call("GET", path, **query)).raise_for_status().json()

    async def ask(self, text="Deploy?", options=("Yes", "No"), **more):
        asked = await self.call("POST", "/v1/questions", {"text": text, "options": options, **more})
        return asked.raise_for_status().json()["id"]

    async def tell(self, text, **more):
        told = await self.call("POST", "/v1/notifications", {"text": text, **more})
        return told.raise_for_status().json()["channels"]

    async def question(self, name):
        return await self.get(f"/v1/questions/{name}")

    async def sent(self, receiver, words):
        return (await eventually(lambda: receiver.having(words), words))[0]


@pytest.fixture
def receivers():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Receiver())


@pytest.fixture
def receiver(receivers):
    return receivers()


@pytest.fixture
async def open_office(tmp_path, database_url):
    """Each call is a restart, on the same database."""
    async with AsyncExitStack() as stack:

        async def start(**channels):
            await stack.aclose()
            tables = {name: ChannelSettings.model_validate(t) for name, t in channels.items()}
            settings = stage.settings(tmp_path, public_url=URL, database_url=database_url)
            gateway = Gateway(settings.model_copy(update={"channels": tables}))
            stack.push_async_callback(gateway.close)
            await gateway.open()
            gateway.plugins = [Questions(gateway), notifications := Notifications(gateway)]
            await run_jobs_of(gateway, notifications)
            transport = httpx.ASGITransport(app.create(gateway))
            http = httpx.AsyncClient(transport=transport, base_url=URL)
            return Office(gateway, await stack.enter_async_context(http))

        yield start


@pytest.fixture
async def office(open_office, receiver):
    return await open_office(ops={"url": receiver.url})


@pytest.fixture
async def talk(office, monkeypatch):
    return await Conversation(office, monkeypatch).begin()
