"""The bot's pull requests are followed to their end on every forge, and cost nothing at rest."""

from functools import partial

import pytest

from forgebot.config.settings import Settings
from forgebot.errors import ForgeUnavailable
from forgebot.features.outcomes import looking, records
from forgebot.features.outcomes.plugin import Outcomes
from forgebot.features.outcomes.reports import Period
from forgebot.features.outcomes.tables import PullRow
from forgebot.forges.model import StateChanged
from forgebot.gateway import Gateway
from forgebot.reports.sight import EVERYTHING
from forgebot.runs import inbox
from tests.forges.suite.test_code import patiently
from tests.web import stage


@pytest.fixture
async def gateway(site, scene, tmp_path, monkeypatch):
    table = site.config(scene.bot, allowed_users=[scene.alice.login], allowed_repos=["*"])
    config = {"server": {"data_dir": str(tmp_path)}, "forges": {"home": table}}
    made = Gateway(Settings.model_validate(config))
    monkeypatch.setattr(made.db, "_wake", lambda *_, **__: None)
    yield made
    await made.close()


async def test_closed_reopened_and_merged(site, scene, gateway, monkeypatch):
    pull, plugin, code = scene.pull(), Outcomes(gateway), gateway.forges["home"].code
    subject, asked, failures = await scene.forge.subject(pull.place), [], []
    read = partial(type(code).pull, code)

    async def counted(_, place):
        asked.append(place)
        if failures:
            raise failures.pop()
        return await read(place)

    monkeypatch.setattr(type(code), "pull", counted)

    def adopt(tx):
        alias = inbox.open_thread(tx, "home", scene.repo, subject)
        alias.opened_by_bot = True
        tx.add_all(stage.run(f"{alias.thread_id}-1", ("claude", 1, 1, 0.5), at=1))
        records.enrol(gateway, tx, alias.thread_id)
        # As an earlier release leaves one that has since been deleted.
        where = {"forge": "home", "repo_id": scene.repo.id, "thread_id": alias.thread_id}
        return PullRow(**where, number=999, due_at=0)

    async def after(events):
        """Return the counts, and how many requests these events have led to."""
        asked.clear()
        for event in events:
            await plugin.on_forge_event("home", event, polled=True)
        await looking.look(gateway, "home")
        now = await scene.forge.clock()
        report = await gateway.db.read(lambda db: Period(db, EVERYTHING, now, 366).summary("agent"))
        totals.append(total := report["total"])
        return total["opened"], total["merged"], total["closed"], len(asked)

    deleted, totals = await gateway.db.write(adopt), []
    still_open = StateChanged(repo=scene.repo, subject=subject)
    assert (await after([still_open]))[1:] == (0, 0, 0)

    site.set_open(scene.alice, pull, False)
    closing = await scene.poll()
    assert await after(closing) == (1, 0, 1, 1)
    assert await after([still_open]) == (1, 0, 1, 1), "a late event is not believed"
    assert await after([]) == (1, 0, 1, 0)

    site.set_open(scene.alice, pull, True)
    assert await after(await scene.poll()) == (1, 0, 0, 1)

    usual = (await code.merge_rules(scene.repo.id, "main")).usual
    await patiently(partial(code.merge, pull.place, subject.head.commit, usual))
    merging = await scene.poll()
    failures.append(ForgeUnavailable("It is away."))
    assert await after(merging) == (1, 0, 0, 1)
    await gateway.db.write(plugin.jobs()[0].reset)
    assert await after([]) == (1, 1, 0, 1)
    assert await after([*closing, still_open, *merging]) == (1, 1, 0, 0)
    merged = await read(pull.place)
    assert merged.opened_at <= merged.closed_at <= await scene.forge.clock() + 1
    assert totals[-1]["seconds_to_merge"] == round(merged.closed_at - merged.opened_at)
    assert (totals[-1]["rounds_per_merge"], totals[-1]["cost_per_merge_usd"]) == (1, 0.5)

    await gateway.db.write(lambda tx: tx.add(deleted))
    assert [(await after([]))[1:], (await after([]))[1:]] == [(1, 0, 1), (1, 0, 0)]
