"""A thread on a forge in memory, with the real intake, posting and questions around it.

Nothing moves by itself: a test says when comments are posted and when replies arrive.
"""

import re
from dataclasses import dataclass
from types import SimpleNamespace

from msgspec.structs import replace
from sqlmodel import select

from forgebot.features.delivery.plugin import Deliveries
from forgebot.forges.model import Account, Bot, Edit, Place, Remark, Repo, Subject, Written
from forgebot.intake.admit import admit
from forgebot.model.inputs import Message
from forgebot.runs import dispatch, inbox
from forgebot.runs.posting import Poster, marker
from forgebot.services.questions import links, service, thread_answers
from forgebot.services.questions.askers import AGENT, Asker
from forgebot.services.questions.plugin import Questions
from forgebot.store.tables import MessageRow, PostRow, ThreadRow
from tests.web import stage

BOT = Bot(account=Account("9", "bot"), handle="bot", email="")
REPO = Repo(id="7", name="alice/widgets", owner_id="1", default_branch="main", url="")
FORGE_CLOCK_LEAD = -5000
ROOM = Asker("room:r:a", pauses_agent=True)
DELIVERY = Asker("delivery:d", is_binding=True)
YES_NO, APPROVAL = ("Yes", "No"), ("Approve", "Reject")


@dataclass
class Outcome:
    answered: dict
    """The questions that a reply has answered, by id."""
    told: str
    passed_on: str | None
    """Its text for the agent, if it went on as an ordinary message."""


class Conversation:
    """It is also the forge, and the gate that allows everyone."""

    max_comment_characters = 65_536

    def __init__(self, office, monkeypatch):
        self.office, self.gateway, self.db = office, office.gateway, office.gateway.db
        self.gateway.forges["home"].remarks = self.remarks
        self.gateway.forges["home"].post = self.post
        self.gateway.forges["home"].edit = self.edit_post
        self.gateway.forges["home"].subject = self.subject
        self.gateway.gates["home"] = self
        self.gateway.plugins = [Deliveries(self.gateway), Questions(self.gateway)]
        self.now, self.comments, self.threads, self.csrf = 1e9, {}, 0, None
        for module in (service, thread_answers):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: self.now))

    async def begin(self):
        """Start a new thread, with an issue and its pull request."""
        self.threads += 2
        self.issue = Place(repo_id=REPO.id, kind="issue", number=self.threads)
        self.pull = Place(repo_id=REPO.id, kind="pull", number=self.threads + 1)
        subject = await self.subject(self.issue)

        def store(tx):
            name = inbox.open_thread(tx, "home", REPO, subject).thread_id
            inbox.join_thread(tx, name, "home", REPO.name, self.pull, opened_by_bot=True)
            return name

        self.thread_id = await self.db.write(store)
        return self

    # The forge and the gate

    async def bot(self):
        return BOT

    async def repo_refusal(self, _):
        return None

    user_refusal = repo_refusal

    def is_named(self, _):
        return True

    def is_automated(self, _):
        return False

    async def subject(self, place):
        return Subject(place=place, title="", url="", author=BOT.account, is_open=True)

    async def remarks(self, place):
        return self.page(place)

    def page(self, place):
        return [remark for where, remark in self.comments.values() if where == place]

    def _add(self, place, author, text, kind="comment"):
        self.now += 2
        name, at = str(len(self.comments) + 1), (self.now + FORGE_CLOCK_LEAD) // 1
        remark = Remark(kind=kind, id=name, author=author, text=text, url="", created_at=at)
        self.comments[name] = place, remark
        return remark

    async def post(self, place, text):
        return self._add(place, BOT.account, text).id

    async def edit_post(self, place, name, text):
        self.comments[name] = place, replace(self.comments[name][1], text=text)

    def comment_of(self, question):
        ending = marker(f"question:{question}")
        return next((r for _, r in self.comments.values() if r.text.endswith(ending)), None)

    def quote(self, question):
        text = self.comment_of(question).text
        return "".join(f"> {line}\n" for line in text.splitlines()) + "\n"

    # The gateway

    async def ask(self, text, options=YES_NO, asker=AGENT, place=None, posted=True):
        def store(tx):
            more = {"thread_id": self.thread_id, "place": place or self.issue}
            more["takes_any_text"] = asker is AGENT
            return service.ask(self.gateway, tx, asker, text, options, **more)[0].id

        self.now += 2
        name = await self.db.write(store)
        if posted:
            await self.flush()
        return name

    async def flush(self):
        await Poster(self.gateway).flush(self.thread_id)

    async def row(self, question):
        return await self.db.read(lambda db: service.find(db, question))

    async def receive(self, event):
        """A reply reaches the gateway, and the plugins read it."""
        await admit(self.gateway, "home", event, polled=False)

        def read(tx):
            before = list(service.open_in(tx, self.thread_id))
            thread = tx.get_one(ThreadRow, self.thread_id)
            outcome = Outcome({}, "", None)
            for message in dispatch.empty_inbox(self.gateway, tx, thread)[0]:
                assert isinstance(message, Message)
                stored = tx.get_one(MessageRow, message.id)
                stored.state = "ignored" if message.plugin_reply is None else "done"
                outcome.passed_on = stored.text if message.plugin_reply is None else None
                note = select(PostRow.text).where(PostRow.key == f"question:which-{message.id}")
                outcome.told = message.plugin_reply or tx.exec(note).first() or ""
            outcome.answered = {q.id: q.answer for q in before if q.state == "answered"}
            return outcome

        self.now += 2
        return await self.db.write(read)

    # People

    def write(self, person, text, place=None, kind="comment"):
        """The comment is on the forge. Its event is returned, and has not arrived."""
        place = place or self.issue
        return self._event(place, self._add(place, Account(person, person), text, kind))

    def edit(self, event, text):
        place, before = self.comments[event.remark.id]
        self.comments[before.id] = place, replace(before, text=text)
        edit = Edit(editor=before.author, previous_text=before.text)
        return self._event(place, self.comments[before.id][1], edit)

    def _event(self, place, remark, edit=None):
        subject = Subject(place=place, title="", url="", author=BOT.account, is_open=True)
        return Written(key=remark.id, repo=REPO, subject=subject, remark=remark, edit=edit)

    async def say(self, person, text, place=None, kind="comment"):
        return await self.receive(self.write(person, text, place, kind))

    async def answer_outside(self, route, question, choice="", text=""):
        """Through the `api`, the `inbox` or a `link`."""
        http, given = self.office.http, {"choice": choice, "text": text}
        self.now += 2
        if route == "api":
            return await self.office.call("POST", f"/v1/questions/{question}/answer", given)
        if route == "link":
            return await http.post(links.issue(self.gateway, question, "ops", 4e9), data=given)
        if not self.csrf:
            page = await http.post("/login", data={"token": stage.ADMIN}, follow_redirects=True)
            self.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        return await http.post(f"/inbox/{question}/answer", data={"csrf": self.csrf, **given})
