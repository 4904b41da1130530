import asyncio
import time

from forgebot.features.rooms.tables import ClaimRow, RoomRow


async def holders(agent):
    return {each["path"]: each["holder"] for each in (await agent.get_room_state())["claims"]}


async def test_a_claim_is_all_or_nothing_and_only_its_holders_to_give_up(ann, bob):
    [lease] = (await ann.claim_files(paths=["src/*.py"], reason="tidying"))["leases"]
    denied = await bob.claim_files(paths=["docs/", "src/test_*"])
    assert (denied["granted"], denied["conflicts"][0]["holder"]) == (False, "Ann")
    assert bob.text.startswith("PREVENTED")
    assert "Bob Two was prevented" in await ann.news()
    assert await holders(bob) == {"src/*.py": "Ann"}
    assert await bob.refused("claim_files", paths=["docs/", "../x"]) == "bad_path"
    for tool in ("release_files", "renew_files"):
        assert await bob.refused(tool, paths=["src/a.py"]) == "not_yours"
        assert await bob.refused(tool, leaseIds=[lease["id"]]) == "not_yours"
    assert await bob.refused("release_files", path="typo") == "bad_input"
    assert await bob.release_files() == {"released": []}
    files = (await bob.check_files(paths=["src/a.py", "src/a.js"]))["files"]
    assert [each["free"] for each in files] == [False, True]
    assert await ann.news() == ""
    assert await ann.refused("release_files", paths=["src/a.py"]) == "not_found"
    assert (await ann.claim_files(paths=["./src/*.py"]))["leases"][0]["id"] == lease["id"]
    assert (await ann.renew_files(ttlSeconds=3000))["leases"][0]["expiresInSeconds"] == 3000
    assert await ann.release_files(paths=["src"]) == {"released": ["src/*.py"]}


async def test_a_shared_claim_keeps_nobody_from_writing(ann, bob):
    assert (await ann.claim_files(paths=["a"], exclusive=False))["granted"]
    assert (await bob.claim_files(paths=["a"], exclusive=False))["granted"]
    assert (await bob.claim_files(paths=["a"]))["granted"]
    assert "Bob Two will change a, shared by Ann" in await ann.news()
    assert not (await ann.claim_files(paths=["a"]))["granted"]


async def test_a_handoff_is_told_once_nothing_is_in_its_way(rig, ann, bob):
    await ann.claim_files(paths=["src/a", "src/b"])
    assert (await bob.request_handoff(path="docs/x"))["status"] == "free"
    first = (await bob.request_handoff(path="src/**", message="mine next"))["handoffId"]
    assert (await bob.request_handoff(path="src/"))["handoffId"] == first
    assert await ann.refused("cancel_handoff", handoffId=first) == "not_yours"
    [asked] = (await ann.release_files(paths=["src/a"]))["interrupts"]
    assert "mine next" in asked["text"]
    await ann.claim_files(paths=["src/c"])
    await ann.release_files(paths=["src/b"])
    assert "is released" not in await bob.news()
    waiting = asyncio.create_task(bob.wait_for_update())
    await rig.until_listening()
    await ann.leave_session()
    assert "src/** is released" in (await waiting)["interrupts"][0]["text"]
    assert await bob.refused("cancel_handoff", handoffId=first) == "not_found"


async def test_a_lease_expires_by_itself_across_a_restart(rig, ann, bob):
    await ann.claim_files(paths=["a"])
    await bob.request_handoff(path="a")
    await ann.renew_files(ttlSeconds=1)
    await rig.start()
    assert "a is released" in (await bob.wait_for_update())["interrupts"][0]["text"]
    assert "has expired" in await ann.news()
    assert await ann.refused("renew_files") == "not_found"


async def test_no_lease_runs_out_during_a_pause(rig, ann, bob):
    [lease] = (await ann.claim_files(paths=["a"]))["leases"]
    room = await rig.direct("pause")

    def an_hour_passes(tx):
        tx.get_one(RoomRow, room["id"]).status_at = time.time() - 3600
        tx.get_one(ClaimRow, lease["id"]).expires_at -= 3600

    await rig.gateway.db.write(an_hour_passes)
    assert await holders(bob) == {"a": "Ann"}
    await rig.direct("resume")
    assert not (await bob.claim_files(paths=["a"]))["granted"]


async def test_the_board(ann, bob):
    async def add(title, **more):
        return (await ann.create_task(title=title, **more))["task"]["id"]

    base = await add("base")
    middle = await add("middle", blockedBy=[base])
    top = await add("top", blockedBy=[middle])
    assert "[blocked by" in ann.text
    for blocker in (base, top):
        assert await ann.refused("update_task", taskId=base, blockedBy=[blocker]) == "cycle"
    assert await ann.refused("create_task", title="x", blockedBy=["task_no"]) == "not_found"
    assert (await bob.claim_next_task())["task"]["id"] == base
    assert await ann.claim_next_task() == {"task": None, "blockedCount": 2}
    assert await ann.refused("update_task", taskId=base, takeOwnership=True) == "not_yours"
    await bob.update_task(taskId=base, status="done")
    assert f"{middle} is unblocked" in await ann.news()
    assert (await bob.claim_next_task())["task"]["owner"] == "Bob Two"
    await bob.leave_session()
    await ann.update_task(taskId=top, blockedBy=[])
    assert [(await ann.claim_next_task())["task"]["id"] for _ in "12"] == [middle, top]
