import asyncio
from contextlib import closing

from sqlmodel import select

from forgebot.forges.model import Webhook
from forgebot.store.database import Database
from forgebot.store.tables import InboundEventRow
from forgebot.webhook_recorder import BURST, Recorder


async def test_reading_gives_way_only_to_a_burst_which_is_stored_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("forgebot.webhook_recorder.GIVE_WAY_SECONDS", 3600)
    payloads = [b"%d" % number for number in range(BURST + 1)]

    async def gives_way_after(some):
        await asyncio.gather(*(recorder.store("home", Webhook("other", each)) for each in some))
        reading = asyncio.create_task(recorder.give_way())
        await asyncio.sleep(0)
        return reading.cancel()

    with closing(Database(tmp_path)) as db:
        recorder = Recorder(db)
        assert not await gives_way_after(payloads[:1])
        assert await gives_way_after(payloads[1:])
        stored = select(InboundEventRow.payload).order_by(InboundEventRow.id)
        assert await db.read(lambda s: s.exec(stored).all()) == payloads
