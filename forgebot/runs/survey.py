"""Gathers the facts for one decision."""

from collections import defaultdict

from sqlmodel import Session, col, func, select

from forgebot import clock
from forgebot.access.gate import known_bot
from forgebot.config.settings import DEFAULT_SOCKET, Policy
from forgebot.gateway import Gateway
from forgebot.runs import capacity, inbox
from forgebot.runs.facts import Cooldown, Facts, Spending
from forgebot.runs.machine.limits import start_of_day
from forgebot.runs.state import ThreadState
from forgebot.store import flags
from forgebot.store.lookups import rows_with
from forgebot.store.tables import AttemptRow, CooldownRow, RunRow, SessionRow, ThreadRow


def survey(
    gateway: Gateway, db: Session, thread: ThreadRow, state: ThreadState, now: float
) -> Facts:
    policy = gateway.policy(db, thread.forge, thread.repo_id)
    host, free = _choose_host(gateway, db, state, policy)
    ahead = capacity.waiting_before(db, host, thread, max(free, 0) + 1)
    cooldowns = rows_with(db, CooldownRow, host=host)
    users_today, repo_today = _spending(db, thread, policy, now)
    socket = gateway.hosts[host].settings.socket
    bot = known_bot(db, thread.forge)
    return Facts(
        now=now,
        epoch=clock.epoch(),
        thread_id=thread.id,
        home=inbox.place_of(thread),
        handle=bot.handle if bot else "bot",
        policy=policy,
        steers={name: profile.steers for name, profile in gateway.profiles.items()},
        host=host,
        join_options=() if socket == DEFAULT_SOCKET else ("-s", str(socket)),
        has_slot=ahead < free,
        contended=ahead > max(free, 0),
        hold=_hold(gateway, db, host),
        cooldowns={row.agent: Cooldown(row.until, row.ending, row.strikes) for row in cooldowns},
        users_today=users_today,
        repo_today=repo_today,
        standings=list(filter(None, (layer.standing(db, thread) for layer in gateway.layers))),
        more_commands={k: v for layer in gateway.layers for k, v in layer.commands.items()},
    )


def _choose_host(
    gateway: Gateway, db: Session, state: ThreadState, policy: Policy
) -> tuple[str, int]:
    """A thread stays with its workspace. A new one goes where there is most room."""
    names = policy.hosts or list(gateway.hosts)
    session = db.get(SessionRow, state.run.session) if state.run and state.run.session else None
    if session and session.host in gateway.hosts:
        names = [session.host]
    elif state.host in names:
        names = [state.host]
    hosts = gateway.hosts
    free = {n: hosts[n].settings.capacity - len(capacity.taken_slots(db, n)) for n in names}
    return max(free.items(), key=lambda item: (not hosts[item[0]].trouble, item[1]))


def _hold(gateway: Gateway, db: Session, host: str) -> str | None:
    if flags.is_paused(db):
        return "The operator has paused the gateway; it starts when that ends."
    return gateway.hosts[host].trouble or gateway.hosts[host].shortage


def _spending(
    db: Session, thread: ThreadRow, policy: Policy, now: float
) -> tuple[dict[str, Spending], Spending]:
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
