"""The steps of a `/review`. Each does its I/O, and returns what to write in one transaction."""

from collections.abc import Callable
from dataclasses import replace as changed

from msgspec.structs import replace

from forgebot.access import basis
from forgebot.errors import ForgeError, ForgeUnavailable, Refusal
from forgebot.features.review import jobs, wording
from forgebot.features.review.state import OWNER, Job
from forgebot.forges import review_text
from forgebot.gateway import Gateway
from forgebot.model.effects import Settle
from forgebot.model.inputs import Message
from forgebot.model.wording import block, code, paragraphs
from forgebot.runs import inbox
from forgebot.services.findings import coverage, ledger, prompts, records
from forgebot.services.findings.answers import Unreadable
from forgebot.services.findings.model import Covered
from forgebot.services.findings.reviewer import Reviewer
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

Outcome = Callable[[Transaction, Job], None]
"""Writes a step's result. It is given the job as it is by then."""


async def begin(gateway: Gateway, thread: ThreadRow, job: Job) -> Outcome:
    """Gather what the reviewer is told, and start its run."""
    subject = await gateway.forges[thread.forge].subject(job.place)
    if not (subject.is_open and subject.head):
        if job.is_automatic:
            return lambda tx, job: jobs.end(tx, thread, job)
        raise Refusal(wording.CLOSED)
    # A stranger's code is taken as the requester saw it.
    seen = None if subject.head.is_branch_of(job.place.repo_id) else job.message.head
    head = job.head or (replace(subject.head, commit=seen.commit) if seen else subject.head)
    reviewer = Reviewer(gateway, thread, job.place)
    covered = await gateway.db.read(lambda db: records.covered(db, thread.id, job.place))
    briefing = await reviewer.brief(head, Covered() if job.text else covered)
    if briefing.selection.is_empty and job.is_automatic:
        return lambda tx, job: jobs.end(tx, thread, job)
    if briefing.selection.is_empty and briefing.selection.scope.since:
        briefing = await reviewer.brief(head, Covered())  # A second opinion is wanted.
    if briefing.selection.is_empty:
        reasons = " or ".join(dict.fromkeys(briefing.selection.scope.skipped.values()))
        why = f"every changed file is {reasons}" if reasons else "it changes no file"
        return lambda tx, job: jobs.end(tx, thread, job, f"Nothing was reviewed, since {why}.")
    scope = replace(briefing.selection.scope, focus=job.text)
    briefing = changed(briefing, selection=changed(briefing.selection, scope=scope))
    prompt = prompts.review(briefing, wording.LEAD)
    if job.flaw:
        prompt = prompts.again(prompt, job.answer, job.flaw)

    def start(tx: Transaction, job: Job) -> None:
        job.stage, job.head, job.scope = "running", head, scope
        jobs.save(tx, thread, job)
        key = f"review/{job.id}{'/again' * bool(job.flaw)}"
        inbox.add_message(tx, thread.id, key, _request(job), prompt)

    return start


def _request(job: Job) -> Message:
    asked = job.message
    return Message(
        id=inbox.new_id(),
        author=asked.author,
        origin="step",
        place=job.place,
        agent=asked.agent,
        tuning=asked.tuning,
        head=job.head,
        options=replace(prompts.REVIEWING, owner=OWNER + job.id, quiet=True, embedded=True),
        bases=basis.whatever_the_words(asked.bases) if job.flaw else asked.bases,
        has_waited=job.has_waited,
    )


def run_ended(tx: Transaction, thread: ThreadRow, job: Job, result: Settle) -> None:
    """Take the result of a review's run."""
    assert job.head
    summary, _, detail = result.text.partition("\n")
    if result.state == "failed" and result.run_id:
        jobs.fail(tx, thread, job, paragraphs(summary, block(detail) if detail.strip() else ""))
    elif result.state != "done":
        jobs.end(tx, thread, job)  # The thread has been told why it was refused or cancelled.
    elif result.commit not in (None, job.head.commit):
        jobs.fail(tx, thread, job, "The reviewer was given another commit than was asked for.")
    else:
        job.stage, job.answer = "answered", result.text
        jobs.save(tx, thread, job)


async def examine(gateway: Gateway, thread: ThreadRow, job: Job) -> Outcome:
    """Check the reviewer's answer against the diff and file its findings, or ask once more."""
    assert job.head
    reviewer = Reviewer(gateway, thread, job.place)
    try:
        examined = await reviewer.examine(job.head, job.answer)
    except Unreadable as error:
        flaw = str(error)
        if job.flaw:
            said = block(job.answer) if job.answer.strip() else ""
            reason = f"The reviewer's answer cannot be used, after two tries. {flaw}"
            raise Refusal(paragraphs(reason, said)) from None
        return lambda tx, job: jobs.save(tx, thread, replace(job, stage="new", flaw=flaw))
    resolved, view = await reviewer.resolved(), examined.view

    def file(tx: Transaction, job: Job) -> None:
        known = records.load(tx, thread.id, job.place)
        job.report, _ = ledger.record(known, examined.answer, view, job.scope, resolved)
        # A review with a focus has not looked for everything.
        seen = None if job.text else coverage.covered_by(view.commit, view.files, job.report.unread)
        records.save(tx, thread.id, job.place, known, seen)
        job.stage = "posting"
        jobs.save(tx, thread, job)

    return file


async def post(gateway: Gateway, thread: ThreadRow, job: Job) -> Outcome:
    """Post the review. If the forge refuses one, a comment says the same."""
    assert job.report
    reviewer, text = Reviewer(gateway, thread, job.place), ""
    try:
        await reviewer.post(job.id, job.report)
    except ForgeError as error:
        if isinstance(error, ForgeUnavailable):
            raise
        review = await reviewer.written(job.id, job.report)
        limit = gateway.forges[thread.forge].max_comment_characters
        whole = review_text.summary(review, review.comments, limit).removesuffix(review.marker())
        text = f"{whole}The forge refused this as a review: {code(str(error)[:300])}"
    return lambda tx, job: jobs.end(tx, thread, job, text)


async def close(gateway: Gateway, thread: ThreadRow, job: Job) -> Outcome:
    """Take back the request for the bot's review, since a forge may take no second one before."""
    others = await gateway.db.read(lambda db: jobs.open_in(db, thread.id))
    if not any(each.kind == "review" and each.is_stoppable for each in others):
        bot = await gateway.gates[thread.forge].bot()
        await gateway.forges[thread.forge].reviews.clear_request(job.place, bot.account)
    return lambda tx, job: jobs.save(tx, thread, replace(job, stage="ended"))
