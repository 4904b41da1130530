"""Finds the repository events that some plugin wants, and asks the forge for no others."""

from collections.abc import Sequence

import structlog

from forgebot.errors import ForgeError
from forgebot.forges.model import Cursor, Event, Repo, RepoEvent, StateChanged, Webhook
from forgebot.forges.watcher import ACTS, CHECK_FAILED, PollHint, openings
from forgebot.gateway import Gateway
from forgebot.spans import DAY

log = structlog.get_logger()

OVERLAP_SECONDS = 60
CHECKS_WATCHED_SECONDS = DAY
"""How long after a change its checks are asked for. No listing shows that one has ended."""


async def in_webhook(
    gateway: Gateway, forge: str, webhook: Webhook, events: Sequence[Event]
) -> list[RepoEvent | PollHint]:
    """List the events in a webhook, and any hint that the forge must be asked for more."""
    found: list[RepoEvent | PollHint] = []
    for opened in openings(events):
        found += [opened] if opened.type in await wanted_in(gateway, forge, opened.repo) else []
    hint = gateway.forges[forge].watcher.hint(webhook)
    return [*found, hint] if hint else found


async def in_poll(
    gateway: Gateway, forge: str, repo: Repo, events: Sequence[Event], before: Cursor, after: Cursor
) -> list[RepoEvent | PollHint]:
    """List the events and hints in a poll's results.

    Hints are followed later, each by itself, so that one that fails holds up no mention.
    """
    if not (wanted := await wanted_in(gateway, forge, repo)):
        return []
    since = int(max(before.since - OVERLAP_SECONDS, before.floor))
    found: list[RepoEvent | PollHint] = [e for e in openings(events, since) if e.type in wanted]
    for event in events:
        hint = PollHint(place=event.subject.place, acts=ACTS, since=since, polled_at=after.since)
        found += [hint] if isinstance(event, StateChanged) and hint.types & wanted else []
    if CHECK_FAILED in wanted and gateway.forges[forge].watcher.is_due_for_checks(repo):
        since = int(max(before.since - CHECKS_WATCHED_SECONDS, before.floor))
        try:
            found += await gateway.forges[forge].watcher.failures(repo, since)
        except ForgeError as error:
            reason = gateway.mask(str(error))
            log.warning("checks not read", forge=forge, repo=repo.name, error=reason)
    return found


async def may_lead_somewhere(
    gateway: Gateway, forge: str, hint: PollHint, repo: Repo | None
) -> bool:
    """Tell, without asking the forge, whether a plugin may want what a hint points to.

    `repo` is the repository as the hint's webhook shows it, if it does.
    """
    repo = repo or gateway.gates[forge].last_admitted(hint.place.repo_id)
    return repo is None or bool(hint.types & await wanted_in(gateway, forge, repo))


async def follow(gateway: Gateway, forge: str, hint: PollHint) -> list[RepoEvent]:
    """Ask the forge for the events that a hint points to."""
    adapter = gateway.forges[forge]
    repo = await adapter.repo(hint.place.repo_id)
    return await adapter.watcher.follow(repo, hint, await wanted_in(gateway, forge, repo))


async def wanted_in(gateway: Gateway, forge: str, repo: Repo) -> set[str]:
    """List the types of event that any plugin wants from a repository."""
    if await gateway.gates[forge].repo_refusal(repo):
        return set()
    return {kind for plugin in gateway.plugins for kind in await plugin.event_types(forge, repo)}
