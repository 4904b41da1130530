"""Gathers the facts for one decision."""

from collections import defaultdict
from collections.abc import Sequence

from sqlmodel import Session, col, func, select

from forgebot.access.gate import known_bot
from forgebot.config.settings import Policy
from forgebot.gateway import Gateway
from forgebot.model import wording
from forgebot.model.facts import AgentMenu, Cooldown, Facts, Spending
from forgebot.model.inputs import Input
from forgebot.model.machine.limits import start_of_day
from forgebot.model.run_options import Tuning
from forgebot.model.state import ThreadState
from forgebot.runs import inbox
from forgebot.runs.hosts import host_facts
from forgebot.store import flags
from forgebot.store.lookups import rows_with
from forgebot.store.tables import AttemptRow, CooldownRow, RunRow, ThreadRow
from forgebot_agents.profiles import Profile


def gather_facts(
    gateway: Gateway,
    db: Session,
    thread: ThreadRow,
    state: ThreadState,
    inputs: Sequence[Input],
    now: float,
) -> Facts:
    """Read from the database and the settings what the state machine needs to know."""
    policy = gateway.policy(db, thread.forge, thread.repo_id)
    site = host_facts.find(gateway, db, thread, state, inputs, policy, now)
    host = site.host
    cooldowns = rows_with(db, CooldownRow, host=host.name)
    users_today, repo_today = _spending(db, thread, policy, now)
    bot = known_bot(db, thread.forge)
    return Facts(
        now=now,
        thread_id=thread.id,
        forge=thread.forge,
        home=inbox.place_of(thread),
        handle=bot.handle if bot else "bot",
        policy=policy,
        steers={name: profile.steers for name, profile in gateway.profiles.items()},
        menus={name: _menu(profile) for name, profile in gateway.profiles.items()},
        with_protocol=[
            name
            for name, profile in gateway.profiles.items()
            if profile.protocol not in ("command", "terminal")
        ],
        public_url=gateway.settings.server.public_url,
        host=host.name,
        join_options=host.settings.join_options,
        lacking=[name for name in gateway.profiles if not host.settings.has(name)],
        silence=site.silence,
        departure=site.departure,
        is_renamed=site.is_renamed,
        lines=site.lines,
        has_slot=site.ahead < host.free,
        contended=site.ahead > host.free,
        hold=wording.PAUSED if flags.is_paused(db) else host.hold,
        cooldowns={row.agent: Cooldown(row.until, row.ending, row.strikes) for row in cooldowns},
        users_today=users_today,
        repo_today=repo_today,
        plugin_statuses=list(
            filter(None, (plugin.thread_status(db, thread) for plugin in gateway.plugins))
        ),
        plugin_lines=tuple(
            line
            for plugin in gateway.plugins
            for line in (plugin.status_lines(db, thread, state.run.id) if state.run else ())
        ),
        plugin_commands=[command for plugin in gateway.plugins for command in plugin.commands()],
    )


def _menu(profile: Profile) -> AgentMenu:
    models = dict.fromkeys(filter(None, [*profile.models, profile.model]))
    configured = Tuning(profile.model, profile.effort)
    return AgentMenu(list(models), profile.efforts, configured, profile.kept_settings)


def _spending(
    db: Session, thread: ThreadRow, policy: Policy, now: float
) -> tuple[dict[str, Spending], Spending]:
    """Total today's runs and cost for each user and for the repository, if any cap is set."""
    per_user = policy.daily_runs_per_user or policy.daily_usd_per_user
    if not (per_user or policy.daily_runs_per_repo or policy.daily_usd_per_repo):
        return {}, Spending()
    runs = func.count(col(RunRow.id).distinct())
    usd = func.coalesce(func.sum(AttemptRow.cost_usd), 0)
    today = (
        select(RunRow.requester_id, RunRow.repo_id, runs, usd)
        .outerjoin(AttemptRow, col(AttemptRow.run_id) == RunRow.id)
        .where(RunRow.forge == thread.forge, col(RunRow.started_at) >= start_of_day(now))
        .where(RunRow.has_agent)
        .group_by(RunRow.requester_id, RunRow.repo_id)
    )
    users: dict[str, Spending] = defaultdict(Spending)
    repo = Spending()
    for user_id, repo_id, count, cost in db.exec(today):
        users[user_id] = Spending(users[user_id].runs + count, users[user_id].usd + (cost or 0))
        if repo_id == thread.repo_id:
            repo = Spending(repo.runs + count, repo.usd + (cost or 0))
    return users, repo
