"""Single steps of a job when something has gone wrong, with a gateway in this process."""

import pytest
from msgspec.structs import replace

from forgebot.access.basis import Basis
from forgebot.errors import ForgeError, Refusal
from forgebot.features.review import committing, jobs, reviewing
from forgebot.features.review.state import Job
from forgebot.forges.model import Line
from forgebot.forges.reviews import PostedComment
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.services.findings.model import Finding, Report
from forgebot.store.lookups import rows_with
from forgebot.store.tables import PostRow, ThreadRow
from tests.gateway.intake.test_triggers import team  # noqa: F401


@pytest.fixture
async def step(team):  # noqa: F811
    """Takes one step of a job on a pull request, and returns the comments that it queues."""
    made = await team()
    gateway, scene = made.gateway, made.scene
    pull = made.pull(scene.alice, "topic")
    subject = await scene.forge.subject(pull.place)

    def open_thread(tx):
        return tx.get_one(ThreadRow, inbox.open_thread(tx, "home", scene.repo, subject).thread_id)

    async def take(function, kind, message=(), **more):
        thread = await gateway.db.write(open_thread)
        asked = Message(id="m", author=scene.alice.account, **dict(message))
        job = Job(id="j", kind=kind, message=asked, place=pull.place, began_at=0, **more)
        await gateway.db.write(lambda tx: jobs.save(tx, thread, job))
        outcome = await function(gateway, thread, job)
        await gateway.db.write(lambda tx: outcome(tx, job))
        return await gateway.db.read(lambda db: [row.text for row in rows_with(db, PostRow)])

    take.scene, take.pull, take.head, take.forge = scene, pull, subject.head, gateway.forges["home"]
    return take


async def test_a_push_that_is_tried_again_needs_its_authors_right_again(step):
    no_longer_allowed = Basis(account=step.scene.bob.account, place=step.pull.place)
    message = {"bases": (no_longer_allowed,)}
    with pytest.raises(Refusal, match=step.scene.bob.login):
        await step(committing.remember, "remember", message, text="Tabs.", commit="1" * 40)


async def test_a_discussion_that_cannot_be_resolved_does_not_double_the_review(step, monkeypatch):
    async def refuse(*given):
        raise ForgeError("no", status=400)

    monkeypatch.setattr(type(step.forge.reviews), "resolve", refuse)
    posted = PostedComment(id="1", url="", line=Line(path="a.txt", number=1))
    fixed = replace(Finding(id="F1", severity="major", title="Gone"), posted=posted)
    report = Report(commit=step.head.commit, fixed=(fixed,))
    assert await step(reviewing.post, "review", report=report) == []


async def test_an_operators_review_is_told_why_there_is_none(step):
    step.scene.site.set_open(step.scene.alice, step.pull, False)
    with pytest.raises(Refusal, match="not open"):
        await step(reviewing.begin, "review", {"origin": "operator", "directive": "review"})
