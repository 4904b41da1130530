"""Whatever happens in whatever order, a thread has one run and every message gets an ending."""

import random
import re
from collections import Counter
from typing import get_args

import pytest

from forgebot.model import effects as fx
from forgebot.model import inputs
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot_agents import wire
from tests.support.thread_world import ALICE, BOB, ISSUE, PULL, World

DIRECTIVES = ["stop", "retry", "reset", "shell", "status"]
TERMS = [
    RunOptions(access="read"),
    RunOptions(fresh=True, quiet=True),
    RunOptions(commands=(("a",), ("b",))),
]


def any_message(dice, world):
    return world.message(
        author=dice.choice([ALICE, BOB]),
        place=dice.choice([ISSUE, PULL]),
        addressed=dice.random() < 0.7,
        agent=dice.choice([None, None, None, "second", "plain"]),
        directive=dice.choice(DIRECTIVES) if dice.random() < 0.2 else None,
        options=dice.choice(TERMS) if dice.random() < 0.2 else PLAIN,
    )


def any_news(dice, world):
    """Also news that is stale, repeated or out of turn."""
    session = dice.choice([world.run.session or "t-0"] * 9 + ["t-1"])
    attempt = world.run.attempts - (dice.random() < 0.1)
    prompts = tuple(prompt for prompt in world.prompts if dice.random() < 0.7)
    events = [
        *[wire.Hello()] * 4,
        *[wire.Prepared(head=None)] * 5,
        *[wire.TurnCompleted(attempt=attempt, prompts=prompts, answer="a")] * 3,
        *[wire.Taken(attempt=attempt, prompt=prompt) for prompt in prompts],
        *[wire.AttemptEnded(attempt=attempt, ending=dice.choice(get_args(wire.Ending)), detail="")]
        * 4,
        wire.Conversing(agent="first", conversation="talk"),
        wire.PreparationFailed(step=dice.choice(["checkout", "setup"]), detail=""),
        wire.Executed(status=dice.choice([0, 0, 1]), seconds=1, detail=""),
        wire.TakenOver(),
        wire.HandedBack(choice=dice.choice(["continue", "finish", "abandoned"])),
    ]
    if not world.run.launched:
        events = [wire.Hello()] * 6  # A runner says nothing before that.
    return dice.choice(
        [
            *(inputs.Reported(session=session, event=event) for event in events),
            inputs.LaunchFailed(session=session, reason="away", lasting=dice.random() < 0.2),
            inputs.SessionEnded(session=session, with_bridge=dice.random() < 0.3),
            inputs.SessionEnded(session=session, killed_by=dice.choice([None, "carol"])),
        ]
    )


def let_it_finish(world):
    """From here on everything works, and nothing but the machine's own timer wakes it."""
    world.feed(has_slot=True, hold=None, contended=False)
    for _ in range(500):
        match world.run and world.run.phase:
            case None:
                return
            case "queued" | "waiting":
                world.feed(now=max(world.facts.now, world.decision.look_again_at))
            case "starting":
                world.boot()
            case "working" if world.run.options.commands:
                world.report(wire.Executed(status=0, seconds=1, detail=""))
            case "working":
                world.complete()
            case "held":
                world.report(wire.HandedBack(choice="continue"))
            case "ending":
                world.exit()
    pytest.fail(f"it never came to rest: {world.state}")


def check_history(effects):
    session = attempt = None
    runs, with_agent, endings = set(), set(), Counter()
    for effect in effects:
        match effect:
            case fx.RecordRun():
                runs.add(effect.run.id)
                assert len(runs) == 1, "two runs at once"
                if effect.ended:
                    runs.clear()
            case fx.ClaimSlot():
                assert session is None, "two sessions at once"
                session = effect.session
            case fx.Release():
                assert (session, attempt) == (effect.session, None)
                session = None
            case fx.StartAttempt() | fx.Steer():
                if isinstance(effect, fx.StartAttempt):
                    assert attempt is None, "two agents at once"
                    attempt, with_agent = effect.attempt, set()
                assert (effect.session, effect.attempt) == (session, attempt)
                texts = {e.texts[0] for e in effect.brief.excerpts if not e.is_retry}
                assert not texts & with_agent, "handed to one agent twice"
                assert not texts & endings.keys(), "handed over after it ended"
                with_agent |= texts
            case fx.EndAttempt():
                attempt = None
            case fx.Settle() if effect.state != "open":
                endings[effect.message_id] += 1
    assert (session, runs) == (None, set())
    assert set(endings.values()) <= {1}


@pytest.mark.parametrize("seed", range(5))
def test_any_order(seed):
    dice, seen = random.Random(seed), Counter()
    for _ in range(60):
        world, messages = World(sequence=dice.sample(["first", "second", "plain"], 2)), []
        for _ in range(dice.randrange(5, 60)):
            batch = [
                any_news(dice, world)
                if world.run and dice.random() < 0.75
                else any_message(dice, world)
                for _ in range(dice.choice([0, 1, 1, 1, 2, 4]))
            ]
            messages += [given.id for given in batch if isinstance(given, inputs.Message)]
            world.feed(
                *batch,
                now=world.facts.now + dice.choice([0, 1, 1, 1, 40, 40, 1000, 20_000]),
                has_slot=dice.random() < 0.8,
                contended=dice.random() < 0.2,
                hold=None if dice.random() < 0.9 else "paused",
            )
            before = world.state
            world.feed()
            assert world.state == before, "reconciling again changed something"
        let_it_finish(world)
        check_history(world.effects)
        seen.update(world.endings[message] for message in messages)
        for run in range(1, world.state.runs + 1):
            assert re.search(r"\*\*(Done|Failed|Cancelled)\*\*", world.status(run))
    assert set(seen) == {"done", "failed", "cancelled", "ignored"}
