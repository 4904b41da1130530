"""Work that has waited is checked again, and `/retry` keeps each message's author and agent."""

import msgspec
import pytest
from msgspec.structs import replace

from forgebot.access import basis
from forgebot.access.basis import Basis, Lapse, Present
from forgebot.forges.model import Account, Head, Remark, Subject, Topic
from forgebot.model import effects as fx
from forgebot.model.inputs import Rechecked
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot.model.state import ThreadState
from forgebot_agents import wire
from tests.support.thread_world import ALICE, BOB, ISSUE, PULL, World

DELETED = Lapse("the comment was deleted")
REMOVED = Lapse("bob is no longer an allowed user", is_withdrawal=False)
OPERATOR = {"author": Account("operator:root", "root"), "origin": "operator", "place": None}


def by(author):
    return {"author": author, "bases": (Basis(account=author),)}


def check(world, lapses=None, **fields):
    """Answer the check that is due, and return the ids that it was about."""
    ids = [request.id for request in world.decision.to_check]
    assert ids
    assert world.decision.look_again_at == world.facts.now
    found = {} if fields else dict.fromkeys(ids) | (lapses or {})
    world.feed(Rechecked(session=world.run.session, at=world.facts.now, lapses=found, **fields))
    return ids


def remark(text, kind="comment", name="7", **fields):
    return Remark(kind=kind, id=name, author=ALICE, text=text, url="", created_at=0, **fields)


def present(*comments, body="", is_open=True, commit="abc", **fields):
    head = Head(commit=commit, ref="", base_branch="main", branch="topic", repo_id="1")
    subject = Subject(place=PULL, title="", url="", author=ALICE, is_open=is_open, head=head)
    topic = Topic(subject=subject, body=remark(body, "body"), **fields)
    return Present({ALICE.id: None}, {PULL: topic}, {PULL: comments})


ASKED = basis.of_remark(PULL, remark("@bot do it\n- [ ] soon"))
NOTES = (remark("one", "inline", "8"), remark("two", "inline", "9"))
REVIEW = remark("", "review", "8", notes=NOTES)


@pytest.mark.parametrize(
    ("rests_on", "now", "words"),
    [
        (ASKED, present(remark("@bot do it \r\n- [x] soon\r\n")), None),
        (ASKED, present(remark("@bot do it\n- [ ] soon", name="8")), "comment was deleted"),
        (
            basis.of_remark(PULL, remark("![a](http://h/u/a.png)")),
            present(remark("![a](/u/a.png)")),
            None,
        ),
        (ASKED, present(body="@bot do it\n- [ ] soon"), "comment was deleted"),
        (ASKED, present(remark("never mind")), "edited"),
        (ASKED, present(remark("@bot do not\n- [ ] soon")), "edited"),
        (*basis.whatever_the_words([ASKED]), present(remark("reworded")), None),
        (*basis.whatever_the_words([ASKED]), present(), "comment was deleted"),
        (ASKED, Present({ALICE.id: None}, {PULL: None}), "pull request was deleted"),
        (Basis(account=ALICE), Present({ALICE.id: "not listed"}), "alice is no longer"),
        (basis.of_remark(PULL, remark("@bot go", "body")), present(body="@bot go"), None),
        (basis.of_remark(PULL, remark("@bot go", "body")), present(body=""), "edited"),
        (basis.of_remark(PULL, REVIEW), present(REVIEW), None),
        (basis.of_remark(PULL, REVIEW), present(replace(REVIEW, notes=NOTES[:1])), "edited"),
        (Basis(place=PULL, label="go"), present(labels=("Go",)), None),
        (Basis(place=PULL, label="go"), present(labels=("gone",)), "label"),
        (Basis(place=PULL, assignee="bot"), present(assignees=("Bot",)), None),
        (Basis(place=PULL, assignee="bot"), present(), "assignment"),
        (Basis(place=PULL, commit="abc"), present(), None),
        (Basis(place=PULL, commit="abc"), present(commit="def"), "newer commit"),
        (Basis(place=PULL, commit="abc"), present(is_open=False), "no longer open"),
    ],
)
def test_what_makes_a_basis_lapse(rests_on, now, words):
    lapse = basis.first_lapse([rests_on], now)
    assert words in lapse.reason if words else lapse is None


def test_a_fresh_mention_and_a_fresh_steer_are_not_checked():
    world = World()
    first = world.write(**by(ALICE))
    assert world.decision.to_check == []
    world.boot()
    world.wait(600)
    second = world.write(**by(BOB))
    assert (world.handed, world.decision.to_check) == ([[first], [second]], [])


@pytest.mark.parametrize(
    ("closed", "opened"),
    [({"hold": "Paused."}, {"hold": None}), ({"has_slot": False}, {"has_slot": True})],
)
def test_one_queued_messages_lapse_spares_its_neighbours(closed, opened):
    world = World()
    world.feed(**closed)
    asked = [world.write(**by(BOB)), world.write(**by(ALICE)), world.write(**by(ALICE))]
    assert world.decision.to_check == []
    world.feed(**opened)
    assert check(world, {asked[0]: REMOVED, asked[2]: DELETED}) == asked
    world.boot()
    assert (world.handed, world.run.requester, world.run.steered_by) == ([[asked[1]]], ALICE, [])
    assert [world.endings[each] for each in asked] == ["cancelled", "open", "cancelled"]
    assert REMOVED.reason in world.status()
    assert DELETED.reason in world.status()
    (told,) = world.said
    assert REMOVED.reason in told
    assert DELETED.reason not in told


def test_a_dropped_messages_agent_does_not_get_its_neighbour():
    world = World()
    world.feed(hold="Paused.")
    dropped, kept = world.write(agent="second", **by(BOB)), world.write(**by(ALICE))
    world.feed(hold=None)
    check(world, {dropped: DELETED})
    world.boot()
    assert (world.handed, world.agents) == ([[kept]], ["first"])
    assert "Cancelled" in world.status()


def test_a_deleted_plain_reply_leaves_no_comment():
    world = World()
    world.begin(**by(ALICE))
    world.finish()
    before = dict(world.comments)
    world.feed(hold="Paused.")
    reply = world.write(addressed=False, **by(ALICE))
    world.feed(hold=None)
    check(world, {reply: DELETED})
    assert (world.run, world.comments, world.endings[reply]) == (None, before, "cancelled")


def test_a_message_behind_a_live_turn_is_checked_when_its_own_comes():
    world = World()
    first = world.begin(agent="plain", **by(ALICE))
    dropped, kept = world.write(**by(BOB)), world.write(**by(ALICE))
    assert world.decision.to_check == []
    world.complete()
    assert world.handed == [[first]]
    check(world, {dropped: REMOVED})
    assert world.handed == [[first], [kept]]


def test_a_run_that_waited_out_a_limit_is_checked():
    world = World(sequence=["first"])
    asked = world.begin(**by(BOB))
    world.end("usage_limit")
    world.exit()
    world.feed(now=world.run.not_before)
    check(world, {asked: REMOVED})
    assert (world.run, world.agents) == (None, ["first"])
    assert f"Since the request was made, {REMOVED.reason}." in world.status()


@pytest.mark.parametrize("when", ["before the launch", "after a long setup", "between turns"])
def test_nothing_is_lost_or_run_while_the_forge_is_away(when):
    world = World()
    if when == "between turns":
        world.begin(agent="plain")
    asked = world.write(has_waited=when == "before the launch", **by(ALICE))
    if when == "between turns":
        world.complete()
    elif when == "after a long setup":
        world.wait(basis.FRESH_SECONDS + 1)
        world.boot()
    check(world, trouble="The forge does not answer.")
    if world.run.session:
        world.exit()
    if world.decision.to_check:
        check(world, trouble="The forge does not answer.")
    assert (world.run.session, world.run.reason) == (None, "The forge does not answer.")
    assert [asked] not in world.handed
    world.feed(now=world.decision.look_again_at)
    check(world)
    world.boot()
    assert world.handed[-1] == [asked]


def test_sequels_and_fix_rounds_rest_on_those_who_asked():
    world = World(ci_fix_rounds=1)
    world.begin(**by(ALICE))
    world.write(**by(BOB))
    askers = (Basis(account=ALICE), Basis(account=BOB))
    assert world.run.resume_point.askers == askers
    world.finish()
    world.write(origin="check", author=Account("check", "checks"))
    assert [request.rests_on for request in world.decision.to_check] == [askers]


def test_a_request_that_an_earlier_release_queued_rests_on_its_author():
    world = World()
    world.feed(hold="Paused.")
    world.write()
    stored = msgspec.to_builtins(world.state)
    del stored["requests"][0]["bases"], stored["requests"][0]["checked_at"]
    world.state = msgspec.convert(stored, ThreadState)
    world.feed(hold=None)
    assert world.decision.to_check[0].rests_on == (Basis(account=ALICE),)


@pytest.mark.usefixtures("stored")
def test_after_stop_and_retry_each_message_keeps_its_author_and_agent():
    world = World()
    first, steer = world.begin(**by(ALICE)), world.write(**by(BOB))
    other = world.write(agent="second", **by(BOB))
    for run in (1, 2):
        world.write(directive="stop", **OPERATOR)
        assert "Dropped: the message from `bob` for `second`" in world.status(run)
        world.exit()
        world.effects.clear()
        world.write(directive="retry", **OPERATOR)
        check(world)
        world.boot()
    world.finish()
    check(world)
    world.boot()
    assert (world.handed, world.agents) == ([[first, steer], [other]], ["first", "second"])
    shown = [(n.text, n.quoting) for n in world.all(fx.Note) if n.kind == "message"]
    assert shown == [("From alice:", first), ("From bob:", steer), ("From bob:", other)]


def test_a_retry_lends_no_rights_to_a_removed_users_message():
    world = World()
    world.begin(**by(BOB))
    kept = world.write(**by(ALICE))
    world.write(directive="stop")
    world.exit()
    retry = world.write(directive="retry", **by(ALICE))
    assert basis.rights_only(world.decision.to_check[0].rests_on)[0].account == BOB
    check(world, {retry: REMOVED})
    world.boot()
    assert world.handed[-1] == [kept]


def test_a_retry_gives_each_message_the_rights_that_it_had():
    world, narrow = World(), RunOptions(access="read")
    job = world.begin(options=narrow, origin="job")
    typed, mention = world.write(origin="terminal", place=None), world.write(place=ISSUE)
    world.write(directive="stop")
    world.exit()
    world.write(directive="retry")
    world.report(wire.Hello(), wire.Prepared(head="c0ffee"))
    assert (world.handed[-1], world.run.options) == ([job, typed], narrow)
    world.finish()
    world.boot()
    assert (world.handed[-1], world.run.options) == ([mention], PLAIN)


def shell_after_a_wait(*, with_a_request=False):
    world = World()
    world.feed(has_slot=False)
    asked = world.write(directive="shell", **by(BOB))
    if with_a_request:
        world.write(**by(ALICE))
    world.feed(has_slot=True)
    return world, asked


def shells(world):
    return [each for each in world.all(fx.Instruct) if isinstance(each.command, wire.OpenShell)]


def test_a_shell_that_has_waited_opens_only_after_a_check():
    world, asked = shell_after_a_wait()
    assert check(world) == [asked]
    assert world.decision.to_check == []
    world.wait(basis.FRESH_SECONDS + 1)
    world.boot()
    assert not shells(world)
    assert check(world) == [asked]
    assert (len(shells(world)), world.run.holder) == (1, "bob")


def test_a_fresh_shell_is_not_checked():
    world = World()
    world.write(directive="shell", **by(BOB))
    assert world.decision.to_check == []
    world.boot()
    assert world.run.holder == "bob"


def test_a_queued_shell_is_dropped_if_its_author_is_no_longer_allowed():
    world, asked = shell_after_a_wait()
    check(world, {asked: REMOVED})
    assert (world.run, world.state.last_request) == (None, None)
    assert "Cancelled" in world.status()
    assert REMOVED.reason in world.said[-1]


def test_a_dropped_shell_spares_the_request_that_waited_with_it():
    world, asked = shell_after_a_wait(with_a_request=True)
    check(world, {asked: REMOVED})
    world.boot()
    assert (shells(world), len(world.handed), world.run.requester) == ([], 1, ALICE)
