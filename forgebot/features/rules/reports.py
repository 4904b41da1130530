"""Reports on rules and their events, for the API and the page."""

import shlex
import time

import msgspec
from sqlmodel import Session, col, func, select

from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules import timetable, work
from forgebot.features.rules.explaining import explain
from forgebot.features.rules.tables import EventRow, JobRow, RuleRow
from forgebot.gateway import Gateway
from forgebot.reports import Page, Report
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs import inbox
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.lookups import row_with
from forgebot.store.tables import MessageRow, RepoRow, RunRow, ThreadRow

PROBLEMS_SHOWN = 10


def seen(db: Session, settings: Settings, sight: Sight) -> list[Rule]:
    """List the rules in sight. A person sees those that work in just one repository, of theirs."""
    if sight.is_everything or not settings.rules:
        return settings.rules
    own = db.exec(select(RepoRow).where(sight.rows(RepoRow.forge, RepoRow.id)))
    names = {(repo.forge, repo.allowed_as) for repo in own}
    return [rule for rule in settings.rules if settings.repo_of(rule) in names]


def rules(db: Session, gateway: Gateway, sight: Sight = EVERYTHING) -> list[Report]:
    settings, now, rows = gateway.settings, time.time(), timetable.rows(db)
    tally = select(JobRow.rule, JobRow.state, func.count(), func.max(JobRow.error))
    groups = db.exec(tally.group_by(JobRow.rule, JobRow.state))
    counts = {(rule, state): (count, error) for rule, state, count, error in groups}
    asking, found = _open_questions(db, sight), []
    for rule in seen(db, settings, sight):
        row = rows.get(rule.name) or RuleRow(name=rule.name)
        waiting, error = counts.get((rule.name, "waiting"), (0, ""))
        at_work = sum(counts.get((rule.name, s), (0, ""))[0] for s in ("starting", "running"))
        last = db.exec(select(RunRow).where(RunRow.id == row.last_run, sight.runs())).first()
        pause = {"by": row.paused_by, "until": row.paused_until, "reason": gateway.mask(row.reason)}
        live = {
            "prompt": gateway.mask(rule.prompt),
            "command": rule.command and list(map(gateway.mask, rule.command)),
            "paused": pause if timetable.is_paused(row, now) else None,
            "next_at": row.cron_at,
            "waiting": waiting,
            "questions": asking.get(rule.name, []),
            "running": at_work,
            "error": error or None,
            "last_run": last and {"id": last.id, "result": last.result, "at": last.opened_at},
        }
        found.append(explain(settings, rule, now) | live)
    return found


def _open_questions(db: Session, sight: Sight) -> dict[str, list[str]]:
    """List the ids of the open questions that each rule's runs have asked, oldest first."""
    asked = select(QuestionRow.id, RunRow).join(RunRow, col(RunRow.id) == QuestionRow.run_id)
    asked = asked.where(QuestionRow.state == "open", sight.runs()).order_by(
        col(QuestionRow.asked_at)
    )
    found: dict[str, list[str]] = {}
    for question, run in db.exec(asked):
        if run.sequel and (name := work.rule_of(inbox.resume_point_of(run).options)):
            found.setdefault(name, []).append(question)
    return found


def events(db: Session, gateway: Gateway, page: Page, sight: Sight = EVERYTHING) -> Report:
    """List the latest events. They belong to no repository, so only the tokens see any."""
    if not sight.is_everything:
        return {"events": [], "next_page": None}
    kept = select(EventRow).where(EventRow.type != "")
    rows, next_page = page.of(db, kept.order_by(col(EventRow.at).desc(), EventRow.key))
    shown = [
        {
            "source": row.source or "emit",
            "id": gateway.mask(row.key.partition("/")[2]),
            "type": gateway.mask(row.type),
            "subject": gateway.mask(row.subject),
            "at": row.at,
            "rules": msgspec.json.decode(row.rules),
            "runs": _runs_of(db, row),
            "note": row.note or None,
        }
        for row in rows
    ]
    return {"events": shown, "next_page": next_page}


def _runs_of(db: Session, event: EventRow) -> dict[str, str]:
    """Name, for each rule that took an event, the run that has worked on it or does so now."""
    found = {}
    for name in msgspec.json.decode(event.rules, type=list[str]):
        if not (message := row_with(db, MessageRow, key=work.message_key(name, event.key))):
            continue
        run_id = message.run_id
        if message.state == "open":
            state = inbox.state_of(db.get_one(ThreadRow, message.thread_id))
            has_joined = any(each.id == message.id for each in state.joined)
            is_its_run = state.run and (has_joined or state.run.opener == message.id)
            run_id = state.run.id if state.run and is_its_run else None
        if run_id:
            found[name] = run_id
    return found


def problems(db: Session, settings: Settings) -> list[Report]:
    """List the rules whose events are held by an error, or by the rule's removal."""
    tally = select(JobRow.rule, func.count(), func.max(JobRow.error), func.min(JobRow.at))
    found = []
    for name, count, error, at in db.exec(tally.where(JobRow.state == "waiting").group_by("rule")):
        if settings.rule(name) is None:
            drop = f"forgebot rules resume {shlex.quote(name)} --drop"
            error = f"The config lacks it. Put it back, or run `{drop}`."
        if error:
            subject = f"Rule {name} holds {count:,} event{'s' * (count != 1)}"
            found.append({"subject": subject, "text": error, "at": at})
    return found[:PROBLEMS_SHOWN]
