"""Threads whose host this gateway's config does not name."""

import time
from contextlib import AsyncExitStack

import pytest

from forgebot.config.hosts import HostSettings
from forgebot.config.values import Address
from forgebot.gateway import Gateway
from forgebot.model import effects as fx
from forgebot.runs import launch
from forgebot.runs.effect_writer import EffectWriter
from forgebot.runs.gather_facts import gather_facts
from forgebot.store.host_tables import HostRow
from tests.support.thread_world import World
from tests.web import stage

FAR = HostSettings().model_copy(update={"url": Address("127.0.0.1", 1)})


@pytest.fixture
async def gateway_with(tmp_path, database_url):
    async with AsyncExitStack() as stack:

        def make(**hosts):
            settings = stage.settings(tmp_path, database_url=database_url)
            hosts = {n: h.model_copy(update={"socket": tmp_path / n}) for n, h in hosts.items()}
            gateway = Gateway(settings.model_copy(update={"hosts": hosts}))
            stack.push_async_callback(gateway.close)
            return gateway

        yield make


async def sited(gateway, world):
    """The facts about hosts, as that gateway finds them."""
    thread = stage.thread(1, id="t")[0]
    facts = await gateway.db.read(
        lambda db: gather_facts(gateway, db, thread, world.state, [], time.time())
    )
    return {name: getattr(facts, name) for name in ("host", "hold", "departure", "is_renamed")}


def at_home_on(host):
    world = World()
    world.feed(host=host)
    world.begin()
    world.finish()
    return world


@pytest.mark.parametrize(("main", "is_kept"), [(HostSettings(), True), (FAR, False)])
async def test_a_renamed_local_host_keeps_its_conversations(gateway_with, main, is_kept):
    world = at_home_on("local")
    world.feed(**await sited(gateway_with(main=main), world))
    world.begin()
    assert world.state.host == "main"
    assert world.all(fx.StartAttempt)[-1].conversation == ("first-talk" if is_kept else None)
    assert ("can no longer take it" not in world.said[-1]) == is_kept


@pytest.mark.both_databases
async def test_a_thread_waits_for_a_host_that_another_gateway_has_seen(gateway_with, database_url):
    gateway, world = gateway_with(local=HostSettings()), at_home_on("box")

    async def site_after(**row):
        await gateway.db.write(lambda tx: tx.merge(HostRow(name="box", **row)))
        facts = await sited(gateway, world)
        return facts["host"], bool(facts["hold"]), facts["is_renamed"]

    if database_url is None:  # There is no other gateway.
        assert await site_after(seen_at=time.time()) == ("local", False, True)
        return
    assert await site_after(seen_at=time.time()) == ("box", True, False)
    assert await site_after(seen_at=time.time(), draining=True) == ("local", False, False)
    assert await site_after(seen_at=time.time() - 3600) == ("local", False, True)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_session_on_a_host_unknown_here_is_neither_failed_nor_rehomed(gateway_with):
    gateway, world = gateway_with(local=HostSettings()), World()
    world.feed(host="box")
    world.write()
    run, thread = world.run, stage.thread(1, id="t")[0]

    def claim(tx):
        tx.add(row := stage.thread(1, id="t")[0])
        ledger = EffectWriter(tx, row, world.facts.now)
        for effect in world.all(fx.RecordRun) + world.all(fx.ClaimSlot):
            tx.flush()
            ledger.apply(effect)

    await gateway.db.write(claim)
    failure = await launch.start(gateway, thread, world.state, run, run.session)
    assert (failure.lasting, "box is not in this gateway's" in failure.reason) == (False, True)

    world.feed(**await sited(gateway, world))
    world.boot()
    assert (world.state.host, world.agents) == ("box", ["first"])
