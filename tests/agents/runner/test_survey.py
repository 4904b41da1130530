"""What a real runner reports of a real workspace."""

import asyncio

from forgebot.model.work_wording import leftovers
from forgebot_agents import wire
from forgebot_agents.runner import steps
from tests.agents.runner.fake_gateway import AGENT_TOKEN
from tests.agents.runner.rig import BRANCH, Origin
from tests.agents.runner.test_contents import add_submodules


def survey(run, *pushes):
    number = len(run.all(wire.Surveyed)) + 1
    run.send(wire.Survey(number=number, pushes=pushes))
    return run.event(wire.Surveyed, number)


def left(surveyed):
    assert not surveyed.detail
    return {(each.kind, each.name, each.count) for each in surveyed.left}


def test_every_kind_of_leftover_is_found_but_not_what_the_hooks_made(world):
    world.origin.commit({"lib/a": "a\n", "lock": "1\n"})
    setup = "mkdir -p deps; echo 2 >lock; test -e lib/built || touch lib/built"
    hooks = {"setup": ("sh", "-c", setup), "teardown": ("touch", "lib/report")}
    run = world.start(**hooks)
    run.ask("touch deps/cache")
    assert run.all(wire.SettingUp)
    assert left(survey(run)) == set()
    run.ask(f"""
        echo a >>code.txt; git stash -q -- code.txt
        git commit -q --allow-empty -m one; git checkout -qb side
        git commit -q --allow-empty -m two
        git checkout -q --detach; git commit -q --allow-empty -m three
        git bisect start; rm README; mkdir new; touch new/file {AGENT_TOKEN} "$(printf 'b\\377')"
    """)
    first = survey(run)
    assert left(first) == {
        ("changed", "README", 1),
        *(("untracked", name, 1) for name in ("new/", "[masked]", "b?")),
        *(("commits", name, count) for name, count in ((BRANCH, 1), ("side", 2), ("", 3))),
        ("stash", "", 1),
        ("operation", "bisection", 1),
    }
    run.finish()

    run = world.start(**hooks)
    run.ask("true")
    assert survey(run).left == first.left
    run.ask("echo more >>new/file; echo 3 >lock")
    assert {each.name for each in set(survey(run).left) - set(first.left)} == {"new/", "lock"}
    run.ask("cd lib; touch $(seq 300)")
    assert sum(count for kind, _, count in left(survey(run)) if kind == "untracked") == 303
    run.ask("echo broken >.git/HEAD")
    run.send(wire.Finish(reason="done", survey=wire.Survey(number=9)))
    assert run.exit_status() == 0
    assert "git status failed" in run.all(wire.Surveyed)[-1].detail


def test_work_in_another_worktree_is_found(world):
    run = world.start()
    run.ask("""
        echo .trees >>.git/info/exclude; git worktree add -q --detach .trees/idle
        git worktree add -qb side .trees/busy; git worktree add -q --detach $TMPDIR/gone
        git worktree lock $TMPDIR/gone
    """)
    assert left(survey(run)) == set()
    run.ask("""
        echo a >>.trees/busy/code.txt
        git -C $TMPDIR/gone commit -q --allow-empty -m one; rm -r $TMPDIR/gone
    """)
    first = survey(run)
    assert left(first) == {("changed", ".trees/busy/", 1), ("commits", "", 1)}
    run.ask("echo b >>.trees/busy/code.txt")
    assert {each.name for each in set(survey(run).left) - set(first.left)} == {".trees/busy/"}
    run.ask("""
        git worktree add -q --detach $TMPDIR/apart; touch $TMPDIR/apart/new
        cd .trees/busy; git commit -qam two
    """)
    found = {
        (kind, name.removesuffix("/").rpartition("/")[2]) for kind, name, _ in left(survey(run))
    }
    assert found == {("changed", "apart"), ("commits", "side"), ("commits", "")}


def test_a_commit_in_a_submodule_is_not_pushed_with_its_parent(world):
    lib = Origin(world, "alice/lib")
    pinned = lib.commit({"version": "1"}, to="gone", onto=lib.commit({"version": "0"}))
    add_submodules(world, pinned, {"our lib": "../lib.git"})
    run = world.start()
    run.ask("git -C 'our lib' branch -rd origin/gone")
    assert left(survey(run)) == set()
    run.ask("""
        git -C 'our lib' commit -q --allow-empty -m Mine
        git commit -qam 'Follow the library'; git push -q origin HEAD
    """)
    [found] = survey(run).left
    assert [*leftovers([found])] == ["1 unpushed commit in the submodule `our lib`"]


def test_pushes_are_measured_and_stay_pushed_after_their_branch_is_deleted(world):
    run = world.start()
    first = run.ask("""
        echo two >code.txt; git commit -qam one; seq 3 >code.txt; printf '\\0' >bin; git add .
        git commit -qm two; git push -q "$(git remote get-url origin)" HEAD; git rev-parse HEAD
    """)
    found = survey(run, push := wire.Push(BRANCH, "", first))
    assert (left(found), found.sizes) == (set(), (wire.PushSize(push, 2, 2, 3, 1),))

    world.origin.commit({"theirs": "many\n" * 50})
    second = run.ask("""
        git pull -q --no-rebase --no-edit origin trunk; echo 4 >>code.txt; git commit -qam three
        git push -q origin HEAD; git rev-parse HEAD
    """)
    push, elsewhere = wire.Push(BRANCH, first, second), wire.Push("other", "", "1" * 40)
    sizes = survey(run, push, elsewhere).sizes
    assert sizes == (wire.PushSize(push, 2, 1, 1, 0), wire.PushSize(elsewhere))
    run.finish()

    world.origin.git("branch", "-D", BRANCH)
    run = world.start()
    run.event(wire.Prepared)
    assert left(survey(run)) == set()


async def test_a_burst_of_steps_is_reported_as_its_first_and_its_last(monkeypatch):
    monkeypatch.setattr(steps, "PAUSE_SECONDS", 0)
    reported = asyncio.Queue()
    latest = steps.LatestStep(reported.put_nowait)
    for text in ("one\nmore", "two", "three"):
        latest.note(text)
    assert [await reported.get(), await reported.get()] == ["one", "three"]
