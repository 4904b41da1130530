"""One thread's state machine, with the world around it played by hand."""

import itertools
from dataclasses import replace

import msgspec

from forgebot.config.settings import Policy
from forgebot.forges.model import Account, Place
from forgebot.model import effects as fx
from forgebot.model import inputs
from forgebot.model.facts import Facts
from forgebot.model.machine import decide
from forgebot.model.state import ThreadState
from forgebot_agents import wire

ALICE, BOB = Account("1", "alice"), Account("2", "bob")
ISSUE = Place(repo_id="1", kind="issue", number=1)
PULL = Place(repo_id="1", kind="pull", number=2)
NOON = 1_800_014_400


class World:
    def __init__(self, **policy):
        self.facts = Facts(
            now=NOON,
            thread_id="t",
            home=ISSUE,
            handle="bot",
            policy=Policy(**{"sequence": ["first", "second"], **policy}),
            steers={"first": True, "second": True, "plain": False},
            host="local",
        )
        self.state = ThreadState()
        self.effects, self.comments, self.endings = [], {}, {}
        self._ids = itertools.count(1)

    def feed(self, *given, **facts):
        self.facts = replace(self.facts, **facts)
        self.decision = decide(self.state, given, self.facts)
        # Through JSON, as between any two real decisions.
        self.state = msgspec.json.decode(msgspec.json.encode(self.decision.state), type=ThreadState)
        cooldowns = dict(self.facts.cooldowns)
        for effect in self.decision.effects:
            self.effects.append(effect)
            match effect:
                case fx.Say():
                    self.comments[effect.key] = effect
                case fx.Settle():
                    self.endings[effect.message_id] = effect.state
                case fx.SetCooldown():
                    cooldowns[effect.agent] = effect.cooldown
        self.facts = replace(self.facts, cooldowns={a: c for a, c in cooldowns.items() if c})

    def message(self, **fields):
        fields = {"author": ALICE, "place": ISSUE, **fields}
        return inputs.Message(id=f"m{next(self._ids)}", **fields)

    def write(self, **fields):
        self.feed(message := self.message(**fields))
        return message.id

    def wait(self, seconds):
        self.feed(now=self.facts.now + seconds)

    def report(self, *events, typist=None):
        self.feed(
            *(inputs.Reported(session=self.run.session, event=e, typist=typist) for e in events)
        )

    def boot(self):
        self.report(wire.Hello(), wire.Prepared(head="c0ffee"))

    def begin(self, **fields):
        message = self.write(**fields)
        self.boot()
        self.take()
        return message

    def take(self):
        agent = self.run.attempt.agent
        taken = [wire.Taken(attempt=self.run.attempts, prompt=p) for p in self.prompts]
        self.report(wire.Conversing(agent=agent, conversation=f"{agent}-talk"), *taken)

    def complete(self, answer="Done.", prompts=None):
        prompts = tuple(prompts or self.prompts)
        self.report(wire.TurnCompleted(attempt=self.run.attempts, prompts=prompts, answer=answer))

    def end(self, ending, detail="", **fields):
        attempt = self.run.attempts
        self.report(wire.AttemptEnded(attempt=attempt, ending=ending, detail=detail, **fields))

    def exit(self, **fields):
        self.feed(inputs.SessionEnded(session=self.run.session, **fields))

    def finish(self, answer="Done."):
        self.complete(answer)
        self.exit()

    @property
    def run(self):
        return self.state.run

    @property
    def prompts(self):
        return list(dict.fromkeys(request.prompt for request in self.state.in_flight))

    def all(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    @property
    def handed(self):
        """The messages in each prompt so far."""
        briefs = (effect.brief for effect in self.all(fx.StartAttempt | fx.Steer))
        return [[text for e in brief.excerpts for text in e.texts] for brief in briefs]

    @property
    def agents(self):
        return [start.agent for start in self.all(fx.StartAttempt)]

    def status(self, run=1):
        return self.comments[f"status:t-{run}"].text

    @property
    def said(self):
        return [say.text for key, say in self.comments.items() if not key.startswith("status:")]
