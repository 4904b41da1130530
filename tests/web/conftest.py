import asyncio
import re
import socket
from contextlib import AsyncExitStack, contextmanager

import httpx
import pytest
import uvicorn

from forgebot.app import plugins
from forgebot.config.settings import Settings
from forgebot.gateway import Gateway
from forgebot.web import app
from tests.web import stage


class Listener(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield


class Web:
    """The public listener on a real database. It has no workers, so rows stay as written."""

    def __init__(self, gateway, application, http):
        self.gateway, self.app, self.http = gateway, application, http

    async def add(self, *groups):
        def change(tx):
            tx.add_all(row for group in groups for row in group)
            tx.announce("moments")

        await self.gateway.db.write(change)

    async def ask(self, method, path, token=stage.ADMIN, **query):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return await self.http.request(method, path, params=query or None, headers=headers)

    async def get(self, path, **query):
        return (await self.ask("GET", path, stage.VIEWER, **query)).raise_for_status().json()

    async def sign_in(self, token=stage.ADMIN):
        """Returns the token that its forms carry."""
        page = await self.http.post("/login", data={"token": token}, follow_redirects=True)
        return re.search(r'name="csrf" value="(\w+)"', page.text)[1]


@pytest.fixture
async def serve(tmp_path, database_url):
    async with AsyncExitStack() as stack:

        async def start(tables=None, **server):
            settings = stage.settings(tmp_path, database_url=database_url, **server)
            if tables:
                read = Settings.model_validate(tables)
                settings = settings.model_copy(update={key: getattr(read, key) for key in tables})
            gateway = Gateway(settings)
            stack.push_async_callback(gateway.close)
            await gateway.open()
            gateway.plugins = plugins.assemble(gateway)
            application = app.create(gateway)
            config = uvicorn.Config(application, lifespan="off", ws="none", log_config=None)
            port = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            # Or each answer waits 40 ms for an acknowledgement.
            port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            listener = Listener(config)
            serving = asyncio.create_task(listener.serve([port]))

            @stack.push_async_callback
            async def stop():
                listener.should_exit = gateway.closing = True
                gateway.db.rouse_all()
                await serving

            url = f"http://127.0.0.1:{port.getsockname()[1]}"
            http = httpx.AsyncClient(base_url=url, timeout=60, trust_env=False, verify=False)
            return Web(gateway, application, await stack.enter_async_context(http))

        yield start


@pytest.fixture
async def web(serve):
    return await serve()
