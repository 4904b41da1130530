"""Reports on rules and their events, for the API and the page."""

import shlex
import time

import msgspec
from sqlmodel import Session, col, func, select

from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules import timetable
from forgebot.features.rules.explaining import explain
from forgebot.features.rules.tables import EventRow, JobRow, RuleRow
from forgebot.gateway import Gateway
from forgebot.reports import Page, Report
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.store.tables import RepoRow, RunRow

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
    found = []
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
            "running": at_work,
            "error": error or None,
            "last_run": last and {"id": last.id, "result": last.result, "at": last.opened_at},
        }
        found.append(explain(settings, rule, now) | live)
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
            "note": row.note or None,
        }
        for row in rows
    ]
    return {"events": shown, "next_page": next_page}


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
