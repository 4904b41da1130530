"""What a thread does with thanks, a lone "stop", a doubtful `/reset` and other people's talk."""

import pytest

from forgebot.model import effects as fx
from forgebot.model import inputs, prompts
from forgebot.model.command_table import ThreadCommand
from forgebot.model.machine import plain_replies, thread_commands
from tests.support.thread_world import BOB, World


def after_a_run(answer="Fixed.", **policy):
    world = World(**policy)
    world.begin()
    world.finish(answer)
    return world


def test_help_lists_the_plugins_commands_and_no_word_is_claimed_twice():
    world = World()
    world.feed(world.message(directive="help"), plugin_commands=[ThreadCommand("x", "Does X", id)])
    assert "| `@bot /x` | Does X |\n| `@bot /help` |" in world.said[0]
    with pytest.raises(ValueError, match="/stop"):
        thread_commands.table([ThreadCommand("stop", "", id)])


def test_a_reset_among_other_words_asks_and_forgets_nothing():
    world = after_a_run()
    world.write(directive="reset", shares_line=True)
    assert world.said[-1].startswith("Did you mean to reset")
    assert (world.state.generation, world.run) == (0, None)
    assert world.state.conversations


def test_a_task_below_a_reset_is_not_dropped_in_silence():
    world = after_a_run()
    world.write(directive="reset", words_follow=True)
    assert "The words after `/reset` started nothing" in world.said[-1]
    assert (world.state.generation, world.run) == (1, None)


@pytest.mark.parametrize("addressed", [True, False])
def test_a_lone_stop_ends_the_run_and_its_writes(addressed):
    world = World()
    first = world.begin()
    world.write(gist="stop", addressed=addressed)
    assert world.endings[first] == "cancelled"
    assert world.all(fx.EndWrites) == [fx.EndWrites("t-1")]
    assert world.handed == [[first]]


def test_a_stop_that_is_an_answer_or_is_not_for_the_bot_stops_nothing():
    world = World(replies="mentions")
    first = world.begin()
    assert world.endings[world.write(gist="stop", addressed=False)] == "ignored"
    assert world.endings[world.write(gist="stop", plugin_reply="")] == "done"
    assert world.endings[first] == "open"


@pytest.mark.parametrize("gist", ["thanks", "assent"])
@pytest.mark.parametrize("addressed", [True, False])
def test_thanks_start_and_steer_nothing(gist, addressed):
    world = after_a_run()
    world.write(gist=gist, addressed=addressed, remark=("comment", "8"))
    assert (world.run, world.said, world.all(fx.React)) == (None, ["Fixed."], [])
    world.begin()
    assert world.endings[world.write(gist=gist, addressed=addressed)] == "ignored"


def test_an_ok_counts_after_a_question_and_a_first_mention_always_does():
    world = after_a_run("Shall I **backport it?**")
    assert world.endings[world.write(gist="thanks", addressed=False)] == "ignored"
    assert world.endings[world.write(gist="assent", addressed=False)] == "open"
    assert (world := World()).write(gist="thanks") in world.state.requests[0].texts


@pytest.mark.parametrize(
    "answer",
    [
        "NOT_ADDRESSED",
        "`NOT_ADDRESSED`.",
        "**NOT_ADDRESSED**\n\nThat is a question for Carol.",
        "NOT_ADDRESSED: it is for Carol",
        "This is for Carol.\n\nNOT_ADDRESSED\n",
        "This is for Carol. NOT_ADDRESSED",
    ],
)
def test_a_declined_reply_leaves_no_comment_and_no_trace_in_retry(answer):
    world = after_a_run()
    comments, before = dict(world.comments), world.state
    reply = world.begin(addressed=False)
    quotes = {reply: prompts.Quote("alice", "", "Carol, should we backport this?")}
    assert "NOT_ADDRESSED" in prompts.prompt(world.all(fx.StartAttempt)[-1].brief, quotes).text
    world.finish(answer)
    assert (world.comments, world.run, world.endings[reply]) == (comments, None, "done")
    assert world.state.last_request == before.last_request
    assert world.state.last_outcome == before.last_outcome


@pytest.mark.parametrize("answer", ["Backported.", "I renamed NOT_ADDRESSED to SKIPPED.", ""])
def test_a_reply_that_is_taken_up_gets_its_answer_and_status(answer):
    world = after_a_run()
    world.begin(addressed=False)
    assert "status:t-2" not in world.comments
    world.finish(answer)
    assert world.said[-1] == (answer or "`first` finished without a message.")
    assert "**Done**" in world.status(2)


@pytest.mark.parametrize(
    "happen",
    [
        lambda world: world.wait(plain_replies.QUIET_WORK_SECONDS),
        lambda world: world.write(author=BOB),
        lambda world: world.feed(inputs.Replied(session="t-2", key="k", text="On it.")),
        lambda world: (world.end("failure"), world.exit()),
        lambda world: (world.write(directive="stop"), world.exit()),
        lambda world: (world.end("quota"), world.end("quota"), world.exit()),
    ],
    ids=["long work", "a mention", "a reply", "a failure", "a stop", "a wait"],
)
def test_the_status_is_held_back_only_until_there_is_something_to_know(happen):
    world = after_a_run()
    world.begin(addressed=False)
    assert world.decision.look_again_at == world.facts.now + plain_replies.QUIET_WORK_SECONDS
    happen(world)
    assert "status:t-2" in world.comments


def test_a_reply_that_stays_queued_is_told_of_in_the_end():
    world = after_a_run()
    world.feed(world.message(addressed=False), has_slot=False)
    assert "status:t-2" not in world.comments
    world.wait(plain_replies.QUIET_QUEUE_SECONDS)
    assert "Queued" in world.status(2)


def test_declining_a_steer_never_hides_the_answer_to_a_mention():
    world = World()
    world.begin()
    world.write(author=BOB, addressed=False)
    world.complete("Fixed.\n\nNOT_ADDRESSED")
    assert world.said == ["Fixed."]

    world = World()
    world.begin()
    [first] = world.prompts
    world.write(author=BOB, addressed=False)
    world.complete("Fixed.", [first])
    world.finish("NOT_ADDRESSED")
    assert world.said == ["Fixed."]
    assert "someone else" not in world.status()
