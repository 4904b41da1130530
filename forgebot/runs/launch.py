"""Starts a run's session on its host. Repeating that never starts a second one."""

import asyncio
import sys
from dataclasses import dataclass, replace

import msgspec
from sqlmodel import Session, col, select, update

from aaau.client import BridgeError, BridgeRefused
from forgebot.access import present
from forgebot.config import agents
from forgebot.config.settings import Policy
from forgebot.errors import ForgeError, ForgeUnavailable, Refusal
from forgebot.forges.base import Forge
from forgebot.forges.model import Account, Head, Repo, Topic
from forgebot.gateway import Gateway
from forgebot.model import folder, wording
from forgebot.model.checkout import Source, plan
from forgebot.model.grant import Grant
from forgebot.model.inputs import Launched, LaunchFailed
from forgebot.model.run_options import UNTUNED, Tuning
from forgebot.model.state import Run, ThreadState
from forgebot.runs import build_rights, inbox, tokens
from forgebot.runs.branches import ThreadBranches
from forgebot.runs.hosts import sessions
from forgebot.store.tables import SessionRow, ThreadRow
from forgebot_agents import wire
from forgebot_agents.profiles import Profile


class _UnknownHost(Exception):
    """The session's host is not in this gateway's config. The thread is then placed anew."""


class _Stalled(Exception):
    """The forge has kept the session waiting for too long, while it holds a slot."""


@dataclass(frozen=True, kw_only=True)
class _Stored:
    """What a launch needs from the database, the plugins' part included."""

    host: str
    policy: Policy
    session_names: list[str]
    advice: tuple[str, ...]
    tool_servers: tuple[str, ...]
    granted_hosts: tuple[str, ...]


async def start(
    gateway: Gateway, thread: ThreadRow, state: ThreadState, run: Run, session: str
) -> Launched | LaunchFailed:
    """Launch a session, and return the input that tells the state machine how that went."""
    try:
        await _start(gateway, thread, state, run, session)
    except _Stalled:
        reason = wording.forge_silent(run.patience)
        return LaunchFailed(session=session, reason=reason, lasting=False, stalled=True)
    except _UnknownHost as error:
        reason, lasting = str(error), False
    except ForgeUnavailable as error:
        reason, lasting = f"The forge does not answer ({error}); it starts when it does.", False
    except (ForgeError, Refusal) as error:
        reason, lasting = str(error), True
    except BridgeRefused as error:
        reason, lasting = f"The bridge refused the session: {error}", error.code != "limit"
    except BridgeError as error:
        reason = wording.BRIDGE_STOPPED if gateway.has_lone_bridge else sessions.trouble(error)
        lasting = False
    else:
        return Launched(session=session)
    return LaunchFailed(session=session, reason=gateway.mask(reason), lasting=lasting)


async def _start(
    gateway: Gateway, thread: ThreadRow, state: ThreadState, run: Run, session: str
) -> None:
    stored = await gateway.db.read(lambda db: _read(gateway, db, thread, run, session))
    policy, advice = stored.policy, stored.advice
    if thread.forge and thread.forge not in gateway.forges:
        raise Refusal("Its forge is no longer configured.")
    if stored.host not in gateway.hosts:
        raise _UnknownHost(wording.host_unknown(stored.host))
    settings, host = agents.on_host(gateway.settings, stored.host), gateway.hosts[stored.host]
    try:
        async with asyncio.timeout(run.patience):
            source, topics = (
                await _source(gateway, thread, state, run) if thread.forge else (None, [])
            )
    except TimeoutError:
        raise _Stalled from None
    url, generation = await host.way_back(), state.generation
    if source:
        requester = await _requester(gateway, state, run)
        source = replace(source, options=run.options, advice=advice, requester=requester)
        grant, checkout = plan(source, policy, thread.id, generation, url)
    else:
        grant, checkout = folder.plan(thread.id, run.place, run.options, advice, generation, url)
    # Where a session was started before, its grant stands.
    first = update(SessionRow).where(col(SessionRow.id) == session, col(SessionRow.grant).is_(None))
    await gateway.db.write(lambda tx: tx.exec(first.values(grant=msgspec.json.encode(grant))))

    envs = [policy.env, *(table.env for table in settings.agents.values())]
    may_ask = policy.sandbox == "sealed" and policy.network_requests and grant.access != "none"
    profiles = {n: _tuned(p, run, n) for n, p in gateway.profiles.items() if host.settings.has(n)}
    rights = build_rights.issue(gateway.signing_key, policy, session, profiles.values())
    launch = wire.Launch(
        session=session,
        thread=thread.ref,
        location=source.location if source else thread.ref,
        gateway=url,
        runner_token=tokens.issue(gateway.signing_key, "runner", session),
        agent_token=tokens.issue(gateway.signing_key, "agent", session),
        checkout=msgspec.structs.replace(checkout, patience_seconds=run.patience),
        agents=profiles,
        env=agents.revealed(policy.env),
        secrets=tuple(agents.secret_values(*envs)),
        setup=tuple(policy.setup) if source else (),
        teardown=tuple(policy.teardown) if source else (),
        sandbox=bool(policy.sandbox),
        sealed=policy.sandbox == "sealed",
        network=tuple(policy.network),
        granted=stored.granted_hosts,
        network_requests=may_ask,
        visible=tuple(policy.visible),
        hidden=tuple(map(str, settings.private_paths())),
        read_only=run.options.access != "edit",
        disk_gb=policy.disk_gb,
        has_budget=policy.max_usd_per_run is not None,
        stall_seconds=policy.stall_minutes * 60,
        abandon_seconds=policy.abandon_minutes * 60,
        tool_servers=stored.tool_servers,
        shell=grant.shell,
        by_stranger=grant.by_stranger,
        may_test=run.options.is_review and grant.shell,
        writing_tools=(*grant.writing_tools, *(["allow"] if may_ask else [])),
        wants_story=True,
        build=rights if source else None,
        likely_agent="" if run.options.commands else run.agent or next(iter(run.sequence), ""),
    )
    await host.bridge.start(
        [str(host.settings.python or sys.executable), "-I", "-m", "forgebot_agents.runner"],
        id=session,
        name=thread.ref,
        aliases=stored.session_names,
        handover=msgspec.json.encode(launch),
        memory_mib=policy.memory_mib,
        processes=policy.processes,
    )
    if source:
        for plugin in gateway.plugins:
            plugin.launched(thread, state, source.repo, topics)


def _read(gateway: Gateway, db: Session, thread: ThreadRow, run: Run, session: str) -> _Stored:
    plugins = gateway.plugins
    return _Stored(
        host=db.get_one(SessionRow, session).host,
        policy=gateway.policy(db, thread.forge, thread.repo_id),
        session_names=inbox.session_names(db, thread.id),
        advice=tuple(line for p in plugins for line in p.prompt_lines(db, thread, run.options)),
        tool_servers=tuple(name for p in plugins for name in p.tool_servers(db, thread)),
        granted_hosts=tuple(host for p in plugins for host in p.granted_hosts(db, thread)),
    )


async def _requester(gateway: Gateway, state: ThreadState, run: Run) -> Account | None:
    """Find who asked for a run. An answer or a reminder carries on another run, and its person."""
    if run.requester.is_on_forge:
        return run.requester
    if not (earlier := [request.follows.run_id for request in state.joined if request.follows]):
        return None
    grants = select(SessionRow.grant).where(col(SessionRow.run_id) == earlier[0])
    stored = await gateway.db.read(lambda db: next(filter(None, db.exec(grants).all()), None))
    return msgspec.json.decode(stored, type=Grant).requester if stored else None


def _tuned(profile: Profile, run: Run, agent: str) -> Profile:
    """Give a profile the model and effort that the run picked. They are fixed for a session."""
    tuning = run.tunings.get(agent, UNTUNED).over(Tuning(profile.model, profile.effort))
    return msgspec.structs.replace(profile, model=tuning.model, effort=tuning.effort)


async def _source(
    gateway: Gateway, thread: ThreadRow, state: ThreadState, run: Run
) -> tuple[Source, list[Topic]]:
    """Ask the forge for the current state of the run's repository and pull requests."""
    forge, gate = gateway.forges[thread.forge], gateway.gates[thread.forge]
    repo = await present.allowed_repo(forge, gate, thread.repo_id)
    home = inbox.place_of(thread)
    reader = forge.for_a_moment(repo)
    pulls = {
        place: await reader.topic(place) for place in {run.place, home} if place.kind == "pull"
    }
    subject = pulls[run.place].subject if run.place in pulls else None
    head = subject.head if subject else None
    seen = [r.head for r in state.joined if r.head and r.place.conversation == run.place]
    branches = ThreadBranches(gateway, thread, repo)
    source = Source(
        forge=thread.forge,
        forge_url=forge.settings.url,
        bot=await gate.bot(),
        repo=repo,
        number=thread.number,
        place=run.place,
        location=subject.url if subject else thread.url or repo.url,
        head=head,
        head_holder=await head_holder(forge, repo, head) if head else None,
        is_open=subject.is_open if subject else True,
        seen_commit=seen[-1].commit if seen else None,
        home_head=pulls[home].subject.head if home in pulls else None,
        position=await branches.for_run(state, run, subject),
    )
    return source, [*pulls.values(), *filter(None, [branches.issue])]


async def head_holder(forge: Forge, repo: Repo, head: Head) -> Repo | None:
    """Find the repository of a pull request's branch, if the bot may push there."""
    if head.repo_id == repo.id:
        return repo
    if not (head.repo_id and head.maintainers_may_push):
        return None
    try:
        return await forge.repo(head.repo_id, fresh=True)
    except ForgeUnavailable:
        raise
    except ForgeError:
        return None  # A private fork.
