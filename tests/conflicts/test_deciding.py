"""What follows from git's findings, and when git is asked."""

import itertools

import pytest

from forgebot.access.basis import Basis
from forgebot.features.conflicts import decide
from forgebot.features.conflicts.decide import Edit, Post, Resolve, Situation
from forgebot.features.conflicts.state import Finding, Watch
from tests.support.thread_world import World

IDS = map(str, itertools.count())


def find(watch, verdict, base="b1", head="h1", *, files=("a.py",), is_new=False, **situation):
    found = Finding(
        verdict=verdict,
        base_tip=base,
        head_tip=head,
        files=files,
        file_count=len(files),
        is_new=is_new,
    )
    decide.record(watch, found)
    return decide.act(watch, Situation(handle="bot", new_id=next(IDS), **situation))


def kinds(actions):
    return [type(action) for action in actions]


@pytest.fixture
def watch():
    return Watch(base="main", branch="topic")


def test_each_conflict_is_told_once(watch):
    assert find(watch, "clean") == []
    [told] = find(watch, "conflict", "b2")
    assert isinstance(told, Post)
    assert "conflicts with `main`.\n\n- `a.py`" in told.text
    assert "`@bot resolve the conflict`" in told.text
    assert find(watch, "conflict", "b3") == find(watch, "conflict", "b3", "h2") == []
    [wider] = find(watch, "conflict", "b4", files=("a.py", "`@all"))
    assert wider == Edit(told.key, wider.text)
    assert "- `` `@all ``" in wider.text

    [over] = find(watch, "clean", "b4", "h3")
    assert over == Edit(told.key, over.text)
    assert over.text.startswith("**Resolved.** At h3")
    [again] = find(watch, "conflict", "b5", "h3")
    assert isinstance(again, Post)
    assert again.key != told.key
    # Resolved and broken again between two looks.
    assert kinds(find(watch, "conflict", "b6", "h4", is_new=True)) == [Edit, Post]
    assert find(watch, "conflict", "b6", "h4", is_new=True) == []


def test_rounds_wait_their_turn_and_end_with_the_truth(watch):
    assert kinds(find(watch, "conflict", rounds_allowed=2, is_its_turn=False)) == [Post]
    [first] = find(watch, "conflict", rounds_allowed=2)
    assert "git merge origin/main" in first.text
    _, second = find(watch, "markers", head="h2", rounds_allowed=2)
    assert "markers were committed" in second.text
    notice, last = find(watch, "markers", head="h2", rounds_allowed=2)
    assert "I will" not in notice.text
    assert isinstance(last, Post)
    assert "still there after 2 rounds" in last.text
    assert find(watch, "markers", "b2", "h2", rounds_allowed=2) == []

    assert kinds(find(watch, "clean", "b2", "h3", rounds_allowed=2)) == [Edit]
    assert kinds(find(watch, "conflict", "b3", "h3", rounds_allowed=2)) == [Post, Resolve]


@pytest.mark.parametrize(("head", "then"), [("h1", [Edit, Post]), ("h2", [Resolve])])
def test_only_a_round_that_a_push_made_moot_is_not_counted(watch, head, then):
    find(watch, "conflict", rounds_allowed=1)
    assert kinds(find(watch, "conflict", head=head, rounds_allowed=1, was_cancelled=True)) == then


@pytest.mark.parametrize(
    ("verdict", "situation", "words"),
    [
        ("no_base", {}, "`main`, was deleted"),
        ("rewritten", {}, "`main` was rewritten"),
        ("conflict", {"may_run_unattended": False}, "without a message from a person"),
    ],
)
def test_what_no_round_may_mend_gets_its_reason_once(watch, verdict, situation, words):
    [told] = find(watch, verdict, rounds_allowed=3, **situation)
    assert words in told.text
    assert find(watch, verdict, "b2", rounds_allowed=3, **situation) == []


def test_a_burst_of_pushes_settles_but_not_for_ever(watch):
    def is_tried(base, now):
        return decide.observe(watch, {"main": base, "topic": "h1"}, now)

    assert is_tried("b1", 0)
    find(watch, "clean")
    assert not is_tried("b1", 100)
    assert not any([is_tried("b2", 200), is_tried("b3", 208), is_tried("b3", 216)])
    assert decide.pause(watch, 0, 216, 60) == 2
    assert is_tried("b3", 218)
    find(watch, "clean", "b3")
    assert next(now for now in range(1000, 2000, 5) if is_tried(f"b{now}", now)) == 1300
    # The clock is set back.
    assert [is_tried("b1300", 500), is_tried("b1300", 510)] == [False, True]


def test_looks_grow_rarer_up_to_the_polling_interval(watch):
    assert [decide.pause(watch, 0, now, 0) for now in (0, 100, 9000)] == [5, 25, 60]
    assert [decide.pause(watch, 0, 9000, seconds) for seconds in (0.5, 600)] == [5, 600]


@pytest.mark.parametrize(
    ("capacity", "free", "waiting", "is_spare"),
    [(4, 2, 0, True), (4, 1, 0, False), (4, 4, 1, False), (1, 1, 0, True), (1, 0, 0, False)],
)
def test_a_round_leaves_a_slot_for_people(capacity, free, waiting, is_spare):
    assert decide.has_spare_slot(capacity, free, waiting) is is_spare


def test_a_round_is_rechecked_is_no_sign_of_a_person_and_obeys_a_stop():
    world = World()
    world.begin(bases=(asker := Basis(account=world.message().author),))
    world.finish()
    world.write(origin="conflict")
    [request] = world.state.requests
    assert (request.rests_on, request.checked_at) == ((asker,), 0)
    assert (world.state.unattended, world.state.fix_rounds) == (1, 0)
    world.write(directive="stop")
    world.write(origin="conflict")
    assert not world.state.requests
