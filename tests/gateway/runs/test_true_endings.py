"""What the status comment says while a run works, and when it has ended."""

import pytest

from forgebot.model import effects as fx
from forgebot.model import inputs
from forgebot.model.run_options import RunOptions
from forgebot.model.work import RefusedPush
from forgebot_agents import wire
from tests.support.thread_world import World

pytestmark = pytest.mark.usefixtures("stored")

A, B, C = "a" * 40, "b" * 40, "c" * 40
COMMITS = wire.Leftover("commits", "forgebot/1", 2, "m1")
FILE = wire.Leftover("changed", "@alice.py", 1, "m2")
GREEN = "✅ **Done**"


def begin(world=None, **fields):
    world = world or World()
    world.feed(with_protocol=["first", "second"])
    world.write(**fields)
    world.report(wire.Hello(surveys=True), wire.Prepared(head="c0ffee"))
    world.take()
    return world


def commands(world, kind):
    return [each.command for each in world.all(fx.Instruct) if isinstance(each.command, kind)]


def survey(world, *left, **fields):
    """Answer the last command, which must ask for a survey."""
    order = world.all(fx.Instruct)[-1].command
    order = order.survey if isinstance(order, wire.Finish) else order
    world.report(wire.Surveyed(number=order.number, left=left, **fields))


def push(world, old="", new=A):
    world.feed(inputs.Pushed(session=world.run.session, accepted=(wire.Push("work", old, new),)))


def refuse(world):
    refusal = RefusedPush("refs/heads/main", "it is protected")
    world.feed(inputs.Pushed(session=world.run.session, refused=(refusal,)))


def reminded():
    world = begin()
    world.complete("Fixed.")
    survey(world, COMMITS)
    return world


def test_the_facts_come_from_git_and_the_forge_whatever_the_agent_says():
    world = begin()
    world.complete("I pushed ten commits.")
    survey(world)
    assert commands(world, wire.Finish)[0].survey is None
    world.exit()
    assert world.status().startswith(GREEN)
    assert "- Nothing changed in the code." in world.status()

    begin(world)
    push(world, A, B)
    push(world, B, C)
    world.feed(inputs.PullFound(session=world.run.session, number=2, url="https://f.test/2"))
    world.complete("I changed nothing.")
    [whole] = commands(world, wire.Survey)[-1].pushes
    assert whole == wire.Push("work", A, C)
    survey(world, sizes=(wire.PushSize(whole, 2, 1, 1200, 3),))
    world.exit()
    assert world.status(2).splitlines()[2:4] == [
        "- Pushed 2 commits to `work`, now at cccccccccc: 1 file changed, +1,200 -3.",
        "- Pull request: [#2](<https://f.test/2>).",
    ]


def test_a_request_stays_open_until_the_reminded_agent_has_pushed():
    world = reminded()
    [reminder] = commands(world, wire.Deliver)
    assert "2 unpushed commits on `forgebot/1`" in reminder.prompt.text
    assert (world.said, world.endings) == (["Fixed."], {"m1": "open"})
    push(world)
    world.complete("Pushed now.")
    assert (world.all(fx.Settle)[-1].state, world.all(fx.Settle)[-1].text) == ("done", "Fixed.")
    survey(world)
    world.exit()
    assert world.said == ["Fixed."]
    assert world.status().startswith(GREEN)
    assert "Pushed to `work`" in world.status()


def test_the_agent_is_asked_once_and_what_remains_is_told_once():
    world = reminded()
    world.complete("You said not to push.")
    others = [("commits", "", 1), ("stash", "", 1), ("operation", "rebase", 1), ("changed", "", 9)]
    left = (COMMITS, FILE, *(wire.Leftover(*each, str(each)) for each in others))
    survey(world, *left)
    world.exit()
    assert world.status().startswith("⚠️ **Done**, but **not everything is pushed**.")
    for words in (
        "uncommitted changes to `@alice.py` and 9 more",
        "2 unpushed commits on `forgebot/1`",
        "1 unpushed commit on a detached head",
        "1 stashed change",
        "an unfinished `rebase`",
        "You said not to push.",
    ):
        assert words in world.status()
    assert world.state.last_outcome.words == "But not everything is pushed."

    begin(world).complete()
    survey(world, *left)
    world.exit()
    assert world.status(2).startswith(GREEN)
    assert "from an earlier run: 2 unpushed commits on `forgebot/1`." in world.status(2)
    assert len(commands(world, wire.Deliver)) == 1


def failed_with_commits():
    world = begin()
    world.end("failure")
    survey(world, COMMITS)
    world.exit()
    return world


@pytest.mark.parametrize("first_try", ["failed", "was refused"])
def test_the_next_try_answers_for_what_the_first_has_left(first_try):
    if first_try == "failed":
        world = begin(failed_with_commits())
    else:
        world = reminded()
        world.complete("The branch is protected.")
        survey(world, COMMITS)
        world.exit()
        begin(world, directive="retry")
    world.complete("That is already done.")
    survey(world, COMMITS)
    assert world.run.work.reminder
    world.complete("It is all there.")
    survey(world, COMMITS)
    world.exit()
    assert world.status(2).startswith("⚠️ **Done**, but **not everything is pushed**.")


def test_talk_between_people_does_not_inherit_a_failed_runs_work():
    world = begin(failed_with_commits(), addressed=False)
    world.complete("NOT_ADDRESSED")
    survey(world, COMMITS)
    world.exit()
    assert (world.state.runs, "status:t-2" in world.comments) == (2, False)


def test_an_overflow_during_the_reminder_claims_no_new_conversation():
    world = reminded()
    world.end("overflow")
    survey(world, COMMITS)
    world.exit()
    assert world.status().startswith("⚠️ **Done**")
    assert "began a new" not in world.status()


@pytest.mark.parametrize("ending", ["failure", "crash", "usage_limit", "stall", "lost session"])
def test_trouble_during_the_reminder_neither_repeats_nor_fails_the_request(ending):
    world = reminded()
    if ending != "lost session":
        world.end(ending)
        survey(world, COMMITS)
    world.exit()
    assert (world.run, world.agents, world.said) == (None, ["first"], ["Fixed."])
    assert world.endings == {"m1": "done"}
    assert world.status().startswith("⚠️ **Done**")


def test_a_message_during_the_survey_outdates_it():
    world = begin()
    world.complete("One.")
    world.write()
    survey(world, COMMITS)
    assert world.endings == {"m1": "done", "m2": "open"}
    assert not commands(world, wire.Deliver)
    world.complete("Two.")
    survey(world, COMMITS)
    world.write()
    world.complete("Three, and pushed.")
    survey(world)
    world.exit()
    assert world.said == ["One.", "Two.", "Three, and pushed."]
    assert set(world.endings.values()) == {"done"}
    assert world.status().startswith(GREEN)


def test_work_from_before_a_wait_is_still_told():
    world = begin(World(sequence=["first"]))
    world.end("usage_limit")
    survey(world, COMMITS)
    world.exit()
    world.wait(1000)
    world.report(wire.Hello(surveys=True), wire.Prepared(head="c0ffee"))
    world.end("failure")
    survey(world, COMMITS)
    world.exit()
    assert world.status().startswith("❌ **Failed**")
    assert "2 unpushed commits" in world.status()


def test_an_agent_with_no_protocol_is_not_asked():
    world = begin(agent="plain")
    world.complete()
    assert world.endings == {"m1": "done"}
    survey(world, FILE)
    world.exit()
    assert "not everything is pushed" in world.status()
    assert not commands(world, wire.Deliver)


def test_a_read_only_run_is_not_surveyed():
    world = begin(options=RunOptions(access="read"))
    world.finish()
    assert commands(world, wire.Survey | wire.Finish) == [wire.Finish(reason="done")]
    assert world.status().startswith(GREEN)


def test_it_is_not_green_when_git_could_not_be_asked():
    world = begin()
    world.complete()
    survey(world, detail="git took too long")
    survey(world, detail="not a git repository")
    world.exit()
    assert world.status().startswith("⚠️ **Done**")
    assert "could not be checked** (`not a git repository`)" in world.status()
    assert "Nothing changed" not in world.status()


def test_a_runner_that_cannot_survey_still_finishes():
    world = World()
    world.feed(with_protocol=["first"])
    world.begin()
    world.finish()
    assert commands(world, wire.Survey | wire.Finish) == [wire.Finish(reason="done")]
    assert world.status().startswith("⚠️ **Done**")


@pytest.mark.parametrize("succeeds_later", [False, True])
def test_a_refused_push_is_named_unless_a_later_one_succeeds(succeeds_later):
    world = begin()
    push(world)
    refuse(world)
    refuse(world)
    if succeeds_later:
        push(world, A, B)
    world.complete()
    survey(world)
    world.exit()
    named = world.status().count("A push to `main` was refused: `it is protected`.")
    assert (named, world.status().startswith(GREEN)) == (not succeeds_later, succeeds_later)


def test_a_refused_tag_stays_named_after_a_branch_is_pushed():
    world = begin()
    refusal = RefusedPush("refs/tags/v1", "a run may not push tags")
    world.feed(inputs.Pushed(session=world.run.session, refused=(refusal,)))
    push(world)
    world.complete("It is released.")
    survey(world)
    world.exit()
    assert world.status().startswith("⚠️ **Done**, but **a push was refused**")
    assert "A push to `refs/tags/v1` was refused" in world.status()


def test_the_final_message_after_a_reply_is_folded_and_inert():
    world = begin()
    world.feed(inputs.Replied(session=world.run.session, key="k", text="On it."))
    world.complete("``\x1b[0m`\n</details> @bob\n" + "words " * 5000 + "END")
    survey(world)
    world.exit()
    assert world.said == ["On it."]
    assert "final message</summary>\n\n````text\n```\n</details> @bob\n" in world.status()
    assert "END\n````\n\n</details>" in world.status()


def test_the_stages_are_told_apart_and_the_run_is_linked():
    world = World()
    world.feed(has_slot=False, public_url="https://bot.test")
    world.write()
    assert "**Queued.**" in world.status()
    world.feed(has_slot=True)
    checking_out = world.status()
    assert "**Checking out**" in checking_out
    world.report(wire.Hello(surveys=True))
    assert world.status() == checking_out
    world.report(wire.SettingUp())
    assert "**Setting up.**" in world.status()
    world.report(wire.Prepared(head="c0ffee"))
    assert "**Running**" in world.status()
    assert "[Run t-1](https://bot.test/runs/t-1)" in world.status()


def test_progress_is_edited_at_most_every_30_seconds():
    world = begin()
    running = world.status()
    for text in ("ls", "echo `@bob`\x1b[31m"):
        world.wait(10)
        world.report(wire.Stepped(attempt=1, text=text))
    assert world.status() == running
    assert world.decision.look_again_at == world.facts.now + 10
    world.wait(10)
    assert "Latest step: `` echo `@bob` ``\n" in world.status()

    items = [
        wire.ChecklistItem(text="Test", state="completed"),
        wire.ChecklistItem(text="Tell\n@bob", state="pending"),
    ]
    world.report(wire.Checklist(attempt=1, items=tuple(items)))
    world.wait(29)
    assert "Latest step" in world.status()
    world.wait(1)
    assert "1 of 2 done:\n\n- ☑️ `Test`\n- ⬜ `Tell @bob`\n" in world.status()
    assert world.decision.look_again_at == world.run.deadline
    world.end("usage_limit")
    assert "checklist" not in world.status()


@pytest.mark.parametrize(
    ("prices", "ending"),
    [
        ((0.25, 1.0), "$1.25"),
        ((0.001, 0.002), "$0.0030"),
        ((None, 1.0), "at least $1.00"),
        ((None, None), "cost not reported"),
    ],
)
def test_the_status_ends_with_the_cost_of_all_attempts(prices, ending):
    world = begin()
    first, second = (wire.Usage(input_tokens=600, output_tokens=5, cost_usd=p) for p in prices)
    world.report(wire.Spent(attempt=1, usage=first))
    world.end("usage_limit")
    world.complete()
    survey(world)
    world.report(wire.Spent(attempt=2, usage=second))
    world.exit()
    assert world.status().endswith(f" · 1,200 tokens in, 10 out · {ending}</sub>")
