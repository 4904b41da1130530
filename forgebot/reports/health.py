"""Reports how the agents, hosts and forges are doing, and what has gone wrong."""

import time
from collections.abc import Collection, Iterator
from functools import partial

from sqlmodel import Session, col, func, or_, select

from forgebot.access.gate import known_bot
from forgebot.gateway import Gateway
from forgebot.model import wording
from forgebot.model.facts import CHECKOUT
from forgebot.reports import Report, runs, threads, words
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs import stall_notices
from forgebot.runs.hosts import capacity
from forgebot.spans import DAY
from forgebot.store import flags
from forgebot.store.host_tables import host_row
from forgebot.store.tables import (
    CooldownRow,
    ForgeRow,
    InboundEventRow,
    PostRow,
    RepoRow,
    ThreadRow,
)

PROBLEMS_OF_A_KIND = 10
RECENT_SECONDS = DAY
MENDED_SECONDS = 3600


def overall(db: Session, gateway: Gateway) -> Report:
    """Report the gateway's state, as the overview and `/v1/state` show it."""
    return {
        "seq": runs.latest_seq(db),
        "paused": flags.is_paused(db),
        "counts": threads.counts(db),
        "agents": _agents(db, gateway),
        "hosts": _hosts(db, gateway),
        "forges": [_forge(db, gateway, name) for name in gateway.forges],
        "problems": _problems(db, gateway),
        **{key: value for plugin in gateway.plugins for key, value in plugin.report(db).items()},
    }


def within(db: Session, gateway: Gateway, sight: Sight) -> Report:
    """Report the part of the gateway's state that concerns a person's repositories.

    Agents, hosts and forges are shared with other repositories, so nothing is said of them.
    """
    bot = known_bot(db, sight.forge)
    return {
        "seq": runs.latest_seq(db),
        "paused": flags.is_paused(db),
        "counts": threads.counts(db, sight=sight),
        "agents": [],
        "hosts": [],
        "forges": [{"name": sight.forge, "handle": bot and bot.handle}],
        "problems": _problems_of_repos(db, gateway, sight) + _problems_of_posts(db, gateway, sight),
    }


def _agents(db: Session, gateway: Gateway) -> list[Report]:
    """List each agent on each host, with its runs and its cooldown."""
    resting = db.exec(select(CooldownRow).where(CooldownRow.until > time.time()))
    cooldowns = {(row.host, row.agent): row for row in resting}
    at_work = select(ThreadRow.host, ThreadRow.agent, func.count())
    at_work = at_work.where(ThreadRow.status == "running")
    at_work = at_work.group_by(col(ThreadRow.host), col(ThreadRow.agent))
    running = {(host, agent): count for host, agent, count in db.exec(at_work)}
    settings = gateway.settings
    overrides = (t for t in settings.repos.values() if "sequence" in t.model_fields_set)
    chosen = [name for table in (settings.runs, *overrides) for name in table.sequence]
    chosen += settings.agents
    found = []
    for host in gateway.hosts:
        for name in dict.fromkeys([*chosen, *gateway.profiles]):
            if not gateway.hosts[host].settings.has(name):
                continue
            cooldown = cooldowns.get((host, name))
            agent = {
                "name": name,
                "host": host,
                "configured": name in chosen,
                "running": running.get((host, name), 0),
                "cooldown_until": cooldown and cooldown.until,
                "reason": cooldown and cooldown.ending,
                "detail": cooldown and wording.ENDINGS.get(cooldown.ending, cooldown.ending),
            }
            found.append(agent)
    return found


def _hosts(db: Session, gateway: Gateway) -> list[Report]:
    return [
        {
            "name": name,
            "capacity": host.settings.capacity,
            "used": len(capacity.taken_slots(db, name)),
            "queued": capacity.waiting(db, name),
            "trouble": host.trouble and gateway.mask(host.trouble),
            "shortage": host.shortage and gateway.mask(host.shortage),
            "draining": (row := host_row(db, name)).draining,
            "lost": row.absence == "lost",
        }
        for name, host in gateway.hosts.items()
    ]


def _forge(db: Session, gateway: Gateway, name: str) -> Report:
    settings, row, bot = gateway.settings.forges[name], db.get(ForgeRow, name), known_bot(db, name)
    is_due = col(InboundEventRow.due_at) >= 0
    unread = select(func.count()).where(InboundEventRow.forge == name, is_due)
    return {
        "name": name,
        "kind": settings.kind,
        "url": settings.url,
        "handle": bot and bot.handle,
        "webhooks": settings.webhook_secret is not None,
        "polls": settings.poll_seconds > 0,
        "delivered_at": row and row.delivered_at,
        "polled_at": row and row.polled_at,
        "unread_deliveries": db.exec(unread).one(),
        "error": gateway.mask(row.error) if row and row.error else None,
    }


def _add(
    found: list[Report],
    gateway: Gateway,
    subject: str,
    text: str,
    at: float | None = None,
    run: str | None = None,
) -> None:
    found.append({"subject": subject, "text": gateway.mask(text), "at": at, "run": run})


def _problems(db: Session, gateway: Gateway) -> list[Report]:
    """List what an operator should look into, from the core and from every plugin."""
    found: list[Report] = []
    add = partial(_add, found, gateway)
    if fault := gateway.soundness.last_fault():
        add("The database is gone or damaged", f"{fault}. Stop the gateway, and restore a backup.")
    for name, host in gateway.hosts.items():
        for reason in filter(None, (host.trouble, host.shortage)):
            is_lost = host_row(db, name).absence == "lost"
            add(f"Host {name} {'is lost' if is_lost else 'takes no runs'}", reason)
    for problem in (problem for plugin in gateway.plugins for problem in plugin.problems(db)):
        add(**problem)
    if until := _all_resting_until(db, gateway):
        text = f"New runs wait until {words.clock(until)}, unless they pick another agent."
        add("Every agent is resting", text)
    for name, at in _badly_signed(db, gateway):
        text = "If the forge sent it, its secret differs from webhook_secret. Run forgebot doctor."
        add(f"A webhook for {name} had a wrong signature", text, at)
    configured = list(gateway.forges)
    for name, owed in owed_to_lost_forges(db, configured).items():
        add(f"Forge {name} is not in the config", owed)
    failing = select(ForgeRow).where(ForgeRow.error != "", col(ForgeRow.name).in_(configured))
    for forge in db.exec(failing):
        add(f"Forge {forge.name} cannot be asked", forge.error)
    found += _problems_of_repos(db, gateway, EVERYTHING)
    lately = time.time() - RECENT_SECONDS
    event = InboundEventRow
    unread = select(event.forge, event.received_at, event.due_at, event.error)
    is_current = or_(col(event.due_at) >= 0, col(event.received_at) > lately)
    unread = unread.where(event.error != "", is_current).order_by(col(event.id).desc())
    for forge_name, at, due_at, error in db.exec(unread.limit(PROBLEMS_OF_A_KIND)):
        add(f"A webhook from {forge_name} {_fate(due_at)}", error, at)
    return found + _problems_of_posts(db, gateway, EVERYTHING)


def _problems_of_repos(db: Session, gateway: Gateway, sight: Sight) -> list[Report]:
    """List the problems that each concern one repository."""
    found: list[Report] = []
    add = partial(_add, found, gateway)
    for host_name, thread in _stalled_checkouts(db):
        text = "Its runs wait without a slot, and one at a time tries again."
        name = thread.ref.rpartition("#")[0]
        if sight.covers(thread):
            add(f"The checkout of {name} on {host_name} makes no progress", text, run=thread.run)
    for slow in stall_notices.current(db):
        known = db.get(RepoRow, (slow.forge, slow.repo_id))
        text = (
            f"The forge has not answered {slow.request}. This repository's work waits, and holds "
            "up no other."
        )
        if sight.covers_repo(slow.forge, slow.repo_id):
            add(f"{slow.forge}:{known.name if known else slow.repo_id} is slow", text, slow.since)
    unpolled = select(RepoRow).where(RepoRow.error != "", sight.rows(RepoRow.forge, RepoRow.id))
    unpolled = unpolled.where(col(RepoRow.forge).in_(list(gateway.forges)))
    for repo in db.exec(unpolled.limit(PROBLEMS_OF_A_KIND)):
        add(f"{repo.forge}:{repo.name} cannot be polled", repo.error)
    return found


def _problems_of_posts(db: Session, gateway: Gateway, sight: Sight) -> list[Report]:
    found: list[Report] = []
    add = partial(_add, found, gateway)
    for post in _failed_posts(db, time.time() - RECENT_SECONDS, sight):
        ref = db.get_one(ThreadRow, post.thread_id).ref
        what = "reaction" if post.reacts_to else "comment"
        add(f"A {what} on {ref} {_fate(post.due_at)}", post.error, post.owed_since, post.run_id)
    return found


def _all_resting_until(db: Session, gateway: Gateway) -> float | None:
    """Return when the first agent of the usual sequence is back, if none can work on any host."""
    resting = db.exec(select(CooldownRow).where(CooldownRow.until > time.time()))
    until = {(row.host, row.agent): row.until for row in resting}
    ends = [
        until.get((name, agent), 0)
        for name, host in gateway.hosts.items()
        for agent in gateway.settings.runs.sequence
        if host.settings.has(agent)
    ]
    return min(ends, default=0) or None


def _badly_signed(db: Session, gateway: Gateway) -> Iterator[tuple[str, float]]:
    """Yield each forge with its last refused webhook: for a day, or an hour after a good one."""
    for name, at in list(gateway.recorder.refused_at.items()):
        row = db.get(ForgeRow, name)
        seems_mended = row and (row.delivered_at or 0) > at
        if time.time() - at < (MENDED_SECONDS if seems_mended else RECENT_SECONDS):
            yield name, at


def _stalled_checkouts(db: Session) -> Iterator[tuple[str, ThreadRow]]:
    """Yield the host and one unfinished thread of each repository whose checkout has stalled."""
    unfinished = select(ThreadRow).where(
        col(ThreadRow.status).in_(("running", "queued", "waiting"))
    )
    for row in db.exec(
        select(CooldownRow).where(col(CooldownRow.agent).startswith(CHECKOUT))
    ).all():
        _, forge, repo_id = row.agent.split(":", 2)
        if thread := db.exec(unfinished.filter_by(forge=forge, repo_id=repo_id).limit(1)).first():
            yield row.host, thread


def owed_to_lost_forges(db: Session, configured: Collection[str]) -> dict[str, str]:
    """Describe what waits for each forge that the config no longer names, as after a rename."""
    found = {}
    for name in db.exec(select(ForgeRow.name).where(col(ForgeRow.name).not_in(configured))).all():
        posts = select(func.count()).select_from(PostRow).where(col(PostRow.due_at) >= 0)
        posts = posts.join(ThreadRow, col(ThreadRow.id) == PostRow.thread_id)
        unread = select(func.count()).where(col(InboundEventRow.due_at) >= 0)
        counts = {
            "Posts that are owed": db.exec(posts.where(ThreadRow.forge == name)).one(),
            "Webhooks that are unread": db.exec(unread.where(InboundEventRow.forge == name)).one(),
        }
        if owed := [f"{what}: {count}." for what, count in counts.items() if count]:
            found[name] = " ".join([*owed, f"They wait until a forge is called {name} again."])
    return found


def _failed_posts(db: Session, lately: float, sight: Sight) -> list[PostRow]:
    """List the posts that are delayed by an error, and those given up since `lately`."""
    # An index serves `>`, but not `!=`.
    failed = select(PostRow).where(PostRow.error > "", sight.of_thread(PostRow.thread_id))
    failed = failed.limit(PROBLEMS_OF_A_KIND)
    delayed = failed.where(col(PostRow.due_at) >= 0).order_by(col(PostRow.due_at))
    given_up = failed.where(col(PostRow.due_at).is_(None), PostRow.owed_since > lately)
    return [*db.exec(delayed), *db.exec(given_up.order_by(col(PostRow.owed_since).desc()))]


def _fate(due_at: float | None) -> str:
    return "was given up" if due_at is None else "is delayed"
