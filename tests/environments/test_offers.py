"""The question about the hosts that a build has reached."""

import msgspec

from forgebot.features.network import offers
from forgebot.model.run_options import ResumePoint
from forgebot.runs import inbox
from forgebot.services.questions import service
from forgebot.store.tables import RunRow, ThreadRow
from tests.questions.conftest import office, open_office, receiver, receivers, talk  # noqa: F401
from tests.sealing.test_grants import configure, in_force, sealed  # noqa: F401


async def offer(thread, *hosts):
    def act(tx):
        row = tx.get_one(ThreadRow, thread.thread_id)
        point = msgspec.json.encode(ResumePoint(run_id="run", place=inbox.place_of(row)))
        who = {"requester_id": "1", "requester": "alice", "opened_at": 0}
        where = {"thread_id": row.id, "forge": row.forge, "repo_id": row.repo_id}
        offers.offer(thread.gateway, tx, RunRow(id="run", sequel=point, **who, **where), hosts)
        return list(service.open_in(tx, row.id))

    return await thread.db.write(act)


async def answer(thread, question, choice):
    await thread.db.write(
        lambda tx: service.choose(thread.gateway, tx, question.id, choice, "", "alice")
    )


async def test_a_repository_is_asked_once_about_each_closed_public_host(sealed):  # noqa: F811
    configure(sealed, network=["listed.test"])
    reached = ("b.test", "a.test", "listed.test", "127.0.0.1:5432", "(other hosts)")
    [question] = await offer(sealed, *reached)
    assert question.detail.startswith("`a.test`, `b.test`\n")
    assert not question.pauses_agent
    first_thread = sealed.thread_id

    await sealed.begin()
    assert sealed.thread_id != first_thread
    assert await offer(sealed, *reached) == []
    await answer(sealed, question, "Yes")
    assert sorted(await in_force(sealed)) == ["a.test", "b.test"]

    [question] = await offer(sealed, "a.test", "c.test")
    assert question.detail.startswith("`c.test`\n")
    await answer(sealed, question, "No")
    assert await offer(sealed, "c.test") == []
    assert "c.test" not in await in_force(sealed)
    configure(sealed, network_requests=False)
    assert await offer(sealed, "d.test") == []
