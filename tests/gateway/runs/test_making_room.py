"""A repository whose git is silent keeps one slot of a host that other repositories wait for."""

import time

import msgspec
from sqlmodel import select

from forgebot.forges.stalls import Wait
from forgebot.runs import inbox, slow_forge
from forgebot.store.tables import InboxRow, SessionRow, ThreadRow
from tests.rooms.rig import REPO, running


async def test_all_checkouts_but_the_first_give_way_to_another_repository(tmp_path):
    async with running(tmp_path) as rig:
        gateway = rig.gateway
        for number in range(1, 6):
            await rig.begin_run(number)

        def arrange(tx):
            for number in range(1, 5):
                session = tx.get_one(SessionRow, f"t{number}-1")
                session.slot, session.launched = number, True
                state = inbox.state_of(thread := tx.get_one(ThreadRow, f"t{number}"))
                state.run.phase, state.run.opened_at = "starting", number
                state.run.is_setting_up = number == 4
                thread.state, thread.repo_id = msgspec.json.encode(state), REPO

        async def told(request, seconds, waiting_repo):
            def wait(tx):
                thread = tx.get_one(ThreadRow, "t5")
                thread.queue_host, thread.repo_id = "local", waiting_repo

            await gateway.db.write(wait)
            gateway.stalls.repos["home", REPO].open = [Wait(request, time.monotonic() - seconds)]
            await slow_forge.make_room(gateway)
            return await gateway.db.read(lambda db: sorted(db.exec(select(InboxRow.thread_id))))

        await gateway.db.write(arrange)
        fetch = "GET forge/a/b.git/info/refs"
        assert await told(fetch, -3600, "other") == []
        assert await told("GET forge/api/v1/repos/a/b/issues", 60, "other") == []
        assert await told(fetch, 60, REPO) == []
        assert await told(fetch, 60, "other") == ["t2", "t3"]
