"""Questions, answers by every route, edits and delays, in seeded random orders."""

import random
import re
from collections import Counter
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from forgebot.intake import positions
from forgebot.services.questions import matching, replies, service
from forgebot.services.questions.askers import AGENT
from tests.questions.conversation import APPROVAL, DELIVERY, ROOM, YES_NO

STEPS = 120
KINDS = [(AGENT, YES_NO), (AGENT, YES_NO), (AGENT, ()), (DELIVERY, APPROVAL), (ROOM, APPROVAL)]


class Misrouted(AssertionError):
    pass


@dataclass
class Sent:
    event: object
    shown: set
    """The questions that stood on its page when the comment was first written, or that it names."""
    meant: str | None = None
    is_explicit: bool = False
    was_open: bool = False


class Trial:
    def __init__(self, talk, seed, seen):
        self.talk, self.random, self.seen = talk, random.Random(seed), seen
        self.options, self.places, self.under_way, self.chatter = {}, {}, [], []

    async def run(self):
        await self.talk.begin()
        moves = {self.ask: 3, self.talk.flush: 3, self.reply: 6, self.arrive: 6, self.outside: 2}
        moves |= {self.chat: 1, self.edit: 1, self.wait: 1, self.close: 0.3}
        for move in self.random.choices(list(moves), moves.values(), k=STEPS):
            await move()
        while self.under_way:
            await self.arrive()

    async def open(self):
        talk = self.talk
        return [q.id for q in await talk.db.read(lambda db: service.open_in(db, talk.thread_id))]

    def somewhere(self):
        return self.random.choice([self.talk.issue, self.talk.issue, self.talk.pull])

    def person(self):
        return self.random.choice(["alice", "bob", "carol"])

    def standing_on(self, place):
        return {q for q, at in self.places.items() if at == place and self.talk.comment_of(q)}

    async def ask(self):
        if len(await self.open()) < 3:
            (asker, options), place = self.random.choice(KINDS), self.somewhere()
            title = f"Do thing {len(self.options)}?"
            name = await self.talk.ask(title, options, asker, place, posted=False)
            self.options[name], self.places[name] = options, place

    def words_for(self, question):
        options = self.options[question]
        if options == APPROVAL and self.random.random() < 0.4:
            return "@bot /approve"
        return self.random.choice(options or ["Yes", "the blue one"])

    async def reply(self):
        """To one of the latest questions, open or not, and now and then on the wrong page."""
        if not (recent := list(self.options)[-3:]):
            return
        meant, is_astray = self.random.choice(recent), self.random.random() < 0.2
        place = self.somewhere() if is_astray else self.places[meant]
        text, shown = self.words_for(meant), self.standing_on(place)
        style = self.random.choice(["bare", "bare", "bare", "id", "quote", "title"])
        if style == "id":
            text = f"{text} {meant}" if text.startswith("@") else f"{meant}: {text}"
        elif style != "bare" and self.talk.comment_of(meant):
            quote = self.talk.quote(meant)
            text = (quote if style == "quote" else quote.partition("\n")[0] + "\n\n") + text
        else:
            style = "bare"
        was_open = meant in shown and meant in await self.open()
        shown |= {meant} if style in ("id", "quote") else set()
        event = self.talk.write(self.person(), text, place)
        self.under_way.append(Sent(event, shown, meant, style != "bare", was_open))

    async def chat(self):
        place = self.somewhere()
        event = self.talk.write(self.person(), "@dave have a look", place)
        self.chatter.append(Sent(event, self.standing_on(place)))
        await self.talk.receive(event)

    async def edit(self):
        if self.chatter:
            old = self.chatter.pop(self.random.randrange(len(self.chatter)))
            text = self.random.choice(["@bot Yes", "@bot /approve", "@bot Approve"])
            self.under_way.append(Sent(self.talk.edit(old.event, text), old.shown))
            self.seen["edit"] += 1

    async def wait(self):
        self.talk.now += self.random.choice([30, 300, 3000])

    async def close(self):
        if names := await self.open():
            await self.talk.office.call("POST", f"/v1/questions/{names[0]}/resolve")

    async def outside(self):
        if not self.options:
            return
        meant, before = self.random.choice(list(self.options)[-3:]), set(await self.open())
        route = self.random.choice(["api", "inbox", "link"])
        await self.talk.answer_outside(route, meant, self.random.choice(self.options[meant] or "x"))
        assert before - set(await self.open()) == before & {meant}
        self.seen[route] += meant in before

    async def arrive(self):
        """Webhooks and polls bring replies late, and in any order."""
        if not self.under_way:
            return
        sent = self.under_way.pop(self.random.randrange(len(self.under_way)))
        outcome = await self.talk.receive(sent.event)
        assert len(outcome.answered) <= 1
        assert outcome.answered or outcome.told or outcome.passed_on
        self.seen["asked which"] += "Which question" in outcome.told
        self.seen["told who"] += "already answered by" in outcome.told
        for question in outcome.answered:
            self.seen["named" if sent.is_explicit else "bare"] += 1
            if question not in sent.shown:
                raise Misrouted(f"its author had not been shown {question}: {sent}")
            if question != sent.meant and (sent.is_explicit or await self.was_undecided(sent)):
                raise Misrouted(f"it answered {question}: {sent}")

    async def was_undecided(self, sent):
        """The question that it means was open, with no answer in the thread above the reply."""
        replied_at = sent.was_open and (await self.talk.row(sent.meant)).replied_at
        return sent.was_open and not (replied_at and replied_at < sent.event.remark.created_at)


async def test_no_answer_reaches_a_question_that_its_author_had_not_been_shown(talk):
    seen = Counter()
    for seed in range(8):
        await Trial(talk, seed, seen).run()
    routes = ("api", "inbox", "link", "bare", "named", "edit", "asked which", "told who")
    assert min(seen[route] for route in routes) >= 5, seen


def _ignore_order(patch):
    real = positions._position

    def as_if_just_written(reply, *more):
        return real(replace(reply, id="999999", created_at=4e9), *more)

    patch.setattr(positions, "_position", as_if_just_written)


def _ignore_place(patch):
    def is_posted(question, how, _):
        return matching.post_key(question.id) in how.position.after

    patch.setattr(matching, "_was_in_view", is_posted)


def _forget_ended(patch):
    patch.setattr(matching, "_may_seem_open", lambda *_: False)


def _ignore_quotes(patch):
    real = replies.read

    def unquoted(text, *more, **options):
        return real(re.sub(r"(?m)^>.*", "", text), *more, **options)

    patch.setattr(replies, "read", unquoted)


@pytest.mark.parametrize("damage", [_ignore_order, _ignore_place, _forget_ended, _ignore_quotes])
async def test_the_trials_notice_a_broken_rule(talk, monkeypatch, damage):
    async def trials():
        for seed in range(8):
            await Trial(talk, seed, Counter()).run()

    damage(monkeypatch)
    with pytest.raises(Misrouted):
        await trials()
