"""After a stop the agent may change nothing, while `teardown` keeps its rights."""

import httpx
import msgspec
import pytest
from starlette.requests import Request

from forgebot.errors import Refusal
from forgebot.proxy import app
from forgebot.proxy.auth import calling_agent
from forgebot.runs import tokens
from forgebot.services.questions.follow_ups import FollowUps
from forgebot.store.tables import SessionRow
from forgebot_agents import wire
from tests.rooms.rig import running


async def test_only_what_begins_after_the_agents_end_is_let_through(tmp_path):
    async with running(tmp_path) as rig:
        agent, gateway = await rig.begin_run(1), rig.gateway
        gateway.plugins.append(FollowUps(gateway))
        internal, bearer = app.create(gateway), f"Bearer {agent.token}"

        def stop(tx):
            row = tx.get_one(SessionRow, "t1-1")
            row.grant = msgspec.json.encode(msgspec.json.decode(row.grant) | {"is_stopped": True})

        def request():
            headers = [(b"authorization", bearer.encode())]
            return Request({"type": "http", "app": internal, "headers": headers})

        async def post(path, body, authorization=bearer):
            transport, headers = httpx.ASGITransport(internal), {"authorization": authorization}
            async with httpx.AsyncClient(transport=transport, base_url="http://rig") as http:
                return await http.post(path, content=msgspec.json.encode(body), headers=headers)

        slow_push = request()
        (await calling_agent(slow_push)).require_not_stopped()
        await gateway.db.write(stop)
        follow_up = {"key": "0" * 32, "delay": "1m", "note": "Go on"}
        for path, body in (("/agent/ask", {"text": "Go on?"}), ("/agent/later", follow_up)):
            assert "has been stopped" in (await post(path, body)).text
        report = [wire.Report(1, wire.TearingDown())]
        assert (await post("/runner/events", report)).status_code == 401
        with pytest.raises(Refusal, match="has been stopped"):
            await (await calling_agent(request())).count_write()

        runner = tokens.issue(gateway.signing_key, "runner", "t1-1")
        (await post("/runner/events", report, f"Bearer {runner}")).raise_for_status()
        await (await calling_agent(request())).count_write()
        with pytest.raises(Refusal, match="has been stopped"):
            (await calling_agent(slow_push)).require_not_stopped()
