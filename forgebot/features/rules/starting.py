"""Hands a dispatched job to its thread. One that cannot start waits, with the reason."""

import hashlib
import time
from dataclasses import dataclass

import structlog
from msgspec.structs import replace
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select, update

from forgebot.config.rules import Rule
from forgebot.errors import (
    GONE,
    ConfigError,
    ForgebotError,
    ForgeUnavailable,
    skip_on_status,
)
from forgebot.features.rules import jobs, work
from forgebot.features.rules.events import Event
from forgebot.features.rules.tables import JobRow
from forgebot.forges.model import Place, Repo, Subject, SubjectKind
from forgebot.gateway import Gateway
from forgebot.model.run_options import ResumePoint, RunOptions
from forgebot.reports import names
from forgebot.retry import RetryPolicy
from forgebot.runs import inbox
from forgebot.services.notify import outbox
from forgebot.spans import DAY
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.tables import RepoRow, RunRow, ThreadRow

log = structlog.get_logger()

RETRIES = RetryPolicy(1, 30)
RUNS_SEARCHED = 50
AT_ONCE_SECONDS = 1
"""A job that is handed over within this has not waited, so its event is not checked again."""


@dataclass(frozen=True)
class _Target:
    """The repository in which a job works and its issue or pull request, if it has them."""

    forge: str
    repo: Repo | None
    subject: Subject | None


async def start(gateway: Gateway, job_id: str) -> None:
    """Find a job's repository and prompt, and submit it to its thread or hold it."""
    job = await gateway.db.read(lambda db: db.get(JobRow, int(job_id)))
    if job is None or job.state != "starting":
        return
    rule = gateway.settings.rule(job.rule)
    try:
        if rule is None:
            raise ConfigError("the config no longer has this rule")
        if rule.agent and rule.agent not in gateway.profiles:
            raise ConfigError(f"the agent {rule.agent} is new, so the gateway needs a restart")
        if new := set(rule.channels or ()) - gateway.settings.channels.keys():
            raise ConfigError(f"the channel {min(new)} is new, so the gateway needs a restart")
        event = jobs.event_of(job)
        where = await _locate(gateway, rule, event)
        text = gateway.mask(work.text_for(rule, event, await _skill(gateway, rule, where)))
    except StoreUnavailable:
        raise
    except Exception as error:
        reason = gateway.mask(str(error) or repr(error))
        expected = isinstance(error, ForgebotError)
        log.warning("rule held", rule=job.rule, error=reason, exc_info=not expected)
        away = error if isinstance(error, ForgeUnavailable) else None
        await gateway.db.write(lambda tx: _hold(gateway, tx, job.id, reason, away))
    else:
        await gateway.db.write(lambda tx: _submit(gateway, tx, job.id, rule, where, text))


async def _locate(gateway: Gateway, rule: Rule, event: Event) -> _Target:
    if happened := event.happened:
        forge, subject = event.source, happened.subject
        return _Target(forge, await _allowed(gateway, forge, happened.repo), subject)
    if not gateway.settings.has_repo(rule):
        return _Target("", None, None)
    forge, name = gateway.settings.repo_of(rule)
    ref = names.ref_of(gateway, event.subject)
    if ref and rule.when.source == forge and ref.forge in (None, forge):
        name = ref.repo  # The operator plays the forge.
    repo = await _allowed(gateway, forge, await _named(gateway, forge, name))
    if not (ref and ref.forge in (None, forge) and ref.repo in (name, repo.name.lower())):
        return _Target(forge, repo, None)
    kind: SubjectKind = "pull" if ref.kind == "pull" else "issue"
    place = Place(repo_id=repo.id, kind=kind, number=ref.number)
    with skip_on_status(*GONE):
        return _Target(forge, repo, await gateway.forges[forge].subject(place))
    return _Target(forge, repo, None)


async def _named(gateway: Gateway, forge: str, name: str) -> Repo | None:
    """Find the repository that was allowed under this name, though it may have another by now."""
    if forge not in gateway.forges:
        return None
    known = select(RepoRow.id).where(RepoRow.forge == forge, RepoRow.allowed_as == name)
    adapter = gateway.forges[forge]
    for repo_id in await gateway.db.read(lambda db: db.exec(known).all()):
        with skip_on_status(*GONE):
            return await adapter.repo(repo_id)
    if (repo := await adapter.find_repo(name)) is None:
        raise ConfigError(f"the bot sees no repository {forge}:{name}")
    return repo


async def _allowed(gateway: Gateway, forge: str, repo: Repo | None) -> Repo:
    """Return the repository if the allow-list admits it, and raise `ConfigError` otherwise."""
    if repo is None or forge not in gateway.gates:
        raise ConfigError(f"the gateway was started without the forge {forge}")
    if refusal := await gateway.gates[forge].repo_refusal(repo):
        raise ConfigError(f"{forge}:{repo.name}: {refusal}")
    return repo


async def _skill(gateway: Gateway, rule: Rule, where: _Target) -> str | None:
    """Read a rule's skill from the default branch, since a checkout may be a pull request's."""
    if not (rule.skill and (repo := where.repo)):
        return None
    content = await gateway.forges[where.forge].file(repo.id, rule.skill, repo.default_branch)
    if content is None:
        raise ConfigError(f"{repo.name} has no file {rule.skill} on {repo.default_branch}")
    return content.decode("utf-8-sig", errors="replace").replace("\0", "")


def _submit(
    gateway: Gateway, tx: Transaction, job_id: int, rule: Rule, where: _Target, text: str
) -> None:
    """Turn a job into a message in its thread, opening that thread if need be."""
    job = tx.get(JobRow, job_id)
    if job is None or job.state != "starting":
        return
    event, subject = jobs.event_of(job), where.subject
    # A command stays on the default branch: a pull request must not choose what it runs.
    if where.repo and subject and subject.place.exists and not rule.command:
        alias = inbox.alias_of(tx, where.forge, subject.place)
        alias = alias or inbox.open_thread(tx, where.forge, where.repo, subject)
        alias.closed_at = None if subject.is_open else alias.closed_at or time.time()
        thread, place, head = tx.get_one(ThreadRow, alias.thread_id), subject.place, subject.head
    else:
        shown = replace(event, subject=gateway.mask(event.subject))
        name = jobs.thread_name(gateway.settings, rule, shown)
        title = shown.subject if where.repo and shown.subject else rule.name
        thread = inbox.job_thread(tx, where.forge, where.repo, name, title)
        place, head = None, None
    options = work.options_for(rule, event, by_stranger=job.by_stranger)
    earlier = _last_run(tx, thread, options) if rule.resume else None
    key, author = work.message_key(rule.name, f"{event.source}/{event.id}"), f"rule {rule.name}"
    agent = rule.agent or (earlier.agent if earlier else None)
    if inbox.submit(
        tx,
        thread.id,
        key,
        author,
        text,
        options,
        place=place,
        agent=agent,
        head=head,
        follows=earlier,
        bases=work.bases_for(event, options),
        has_waited=job.tries > 0 or time.time() - job.at > AT_ONCE_SECONDS,
    ):
        job.state, job.thread_id, job.event, job.error = "running", thread.id, None, ""
    else:
        tx.delete(job)
        tx.wake(jobs.DISPATCH)
    held = update(JobRow).where(_in_line_with(job), col(JobRow.error) != "")
    tx.exec(held.values(error="", tries=0))


def _in_line_with(job: JobRow) -> ColumnElement[bool]:
    """Select the jobs of the same rule and repository, which keep their order."""
    return (col(JobRow.rule) == job.rule) & (col(JobRow.repo) == job.repo)


def _last_run(db: Session, thread: ThreadRow, options: RunOptions) -> ResumePoint | None:
    """Find the rule's latest conversation in the thread that had the same rights.

    A conversation that holds a stranger's text must not gain any.
    """
    ended = select(RunRow).where(RunRow.thread_id == thread.id, col(RunRow.ended_at) > 0)
    latest = db.exec(ended.order_by(col(RunRow.opened_at).desc()).limit(RUNS_SEARCHED))
    for point in map(inbox.resume_point_of, latest if options.isolated else ()):
        is_alike = point.options.owner == options.owner and point.options.access == options.access
        if is_alike and point.conversation:
            return point
    return None


def _hold(
    gateway: Gateway, tx: Transaction, job_id: int, reason: str, away: ForgeUnavailable | None
) -> None:
    """Delay a job that cannot start, and its rule's other jobs in that repository."""
    if (job := tx.get(JobRow, job_id)) is None:
        return
    now, tries, job.state = time.time(), job.tries + 1, "waiting"
    due_at = RETRIES.next_try(now, tries, retry_after=away.retry_after if away else 0)
    later = update(JobRow).where(_in_line_with(job), col(JobRow.state) == "waiting")
    tx.exec(later.values(due_at=due_at, tries=tries, error=reason))
    tx.wake(jobs.DISPATCH)
    if not away and (rule := gateway.settings.rule(job.rule)):
        digest = hashlib.sha256(reason.encode()).hexdigest()[:16]
        key, title = f"rule/{rule.name}/{digest}/{now // DAY:.0f}", f"Rule {rule.name} cannot start"
        outbox.send(gateway, tx, key, title, f"{reason}. Its events are kept.", rule.channels)
