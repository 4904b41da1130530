from contextlib import closing
from types import SimpleNamespace

import pytest
from sqlmodel import select

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Webhook
from forgebot.intake import inbound
from forgebot.store.database import Database
from forgebot.store.tables import InboundEventRow
from forgebot.webhook_recorder import Recorder


@pytest.mark.parametrize(("outage", "refusals"), [(0, 10), (30, 3)])
async def test_an_outage_does_not_use_up_the_tries_for_a_refusal(tmp_path, outage, refusals):
    def stored(session):
        return session.exec(select(InboundEventRow)).one()

    async def is_kept_after(error):
        await inbound._postpone(SimpleNamespace(db=db, mask=str), await db.read(stored), error)
        return (await db.read(stored)).due_at is not None

    with closing(Database(tmp_path)) as db:
        await Recorder(db).store("home", Webhook("issues", b"{}"))
        for _ in range(outage):
            assert await is_kept_after(ForgeUnavailable("down"))
        kept = [await is_kept_after(ForgeError("no", status=403)) for _ in range(refusals)]
        assert kept == [*[True] * (refusals - 1), False]
