"""Which of two gateways makes a round of polls."""

from contextlib import closing
from types import SimpleNamespace
from unittest.mock import AsyncMock

from forgebot.errors import ForgeUnavailable
from forgebot.intake.polling import Poller
from forgebot.store.database import Database
from forgebot.store.tables import ForgeRow


def poller(db):
    forge = AsyncMock(settings=SimpleNamespace(poll_seconds=60))
    forge.clock.return_value, forge.repos.return_value = 0, []
    gate = AsyncMock(**{"resolve_names.return_value": []})
    gateway = SimpleNamespace(db=db, forges={"home": forge}, gates={"home": gate}, mask=str)
    return Poller(gateway, "home"), forge


async def test_a_round_that_fails_is_left_to_another_gateway(tmp_path):
    with closing(Database(tmp_path)) as db:
        await db.write(lambda tx: tx.add(ForgeRow(name="home", first_start=0)))
        (cut_off, its_forge), (other, forge) = poller(db), poller(db)
        for each in (other, cut_off, other):
            await each.cycle()
        assert forge.repos.await_count == 1

        its_forge.clock.side_effect = ForgeUnavailable("no route")
        for each in (cut_off, other, cut_off):
            await each.cycle()
        assert (forge.repos.await_count, its_forge.clock.await_count) == (2, 2)
