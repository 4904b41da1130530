"""Decides what a session checks out, and what it may push."""

import hashlib
from dataclasses import dataclass
from urllib.parse import quote

from msgspec import structs

from forgebot.config.settings import Policy
from forgebot.errors import Refusal
from forgebot.forges.model import Account, Bot, Head, Place, Repo
from forgebot.model.branching import Base, Position
from forgebot.model.grant import ForkBranch, Grant, first_branch
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot_agents.wire import Checkout


@dataclass(frozen=True, kw_only=True)
class Source:
    """What the forge says of a run's repository and pull request, as input to `plan`."""

    forge: str
    forge_url: str
    bot: Bot
    repo: Repo
    number: int
    place: Place
    location: str
    head: Head | None = None
    """The head of the pull request on which the run was asked for."""
    head_holder: Repo | None = None
    """The repository of that head, if the bot may push there."""
    is_open: bool = True
    seen_commit: str | None = None
    home_head: Head | None = None
    """The head of the pull request that the thread began on."""
    requester: Account | None = None
    options: RunOptions = PLAIN
    advice: tuple[str, ...] = ()
    position: Position | None = None
    """Where new work belongs. Without it, that is the thread's first branch, off the default."""


def plan(
    source: Source, policy: Policy, thread_id: str, generation: int, gateway_url: str
) -> tuple[Grant, Checkout]:
    """Decide a session's rights and its checkout. Raises Refusal for a fork with no sandbox."""
    repo, head, proxy = source.repo, source.head, f"{gateway_url}/git/"
    # A companion pull request holds the stranger's code too, so the thread's origin counts.
    foreign = [h for h in (head, source.home_head) if h and h.repo_id != repo.id]
    if foreign and not policy.sandbox:
        raise Refusal("A pull request from a fork runs only in the sandbox, which is off here.")
    position = source.position or Position(
        base=Base(repo.default_branch), branch=first_branch(thread_id, source.number)
    )
    grant, isolated = _grant(source, position, policy, thread_id, proxy), source.options.isolated
    is_doubted = foreign or (source.options.is_review and head and not head.is_branch_of(repo.id))
    if grant.access == "reply" or (isolated and is_doubted):
        grant = structs.replace(grant, shell=policy.sandbox == "sealed", by_stranger=True)
    read_only_head = head if head and not grant.head_branch else None
    if not (source.is_open or isolated):
        read_only_head = None  # It was merged or rejected, so new work starts afresh.
    doubted = foreign[0] if foreign else head if source.options.trust_base_config_only else None
    trusted = doubted.base_branch if doubted else None
    if trusted and not (source.is_open or isolated):
        trusted = position.base.branch  # The pull request's base may have gone with it.
    checkout = Checkout(
        workspace=f"{thread_id}-apart" if isolated else thread_id,
        disposable=isolated,
        generation=generation,
        cache=cache_name(source.forge, repo.id),
        remote=_remote(proxy, repo),
        forge_url=f"{source.forge_url}/",
        proxy_url=proxy,
        forge_ssh_urls=(repo.ssh_url.removesuffix(f"{repo.name}.git"),) if repo.ssh_url else (),
        default_branch=repo.default_branch,
        branch=grant.head_branch or position.branch,
        base_branch=position.base.branch,
        base_named_by=position.base.named_by,
        spare_branches=position.spare_branches,
        is_new_branch=position.is_new,
        ended=tuple(pull.as_ended for pull in position.ended),
        source_ref=read_only_head.ref if read_only_head else None,
        commit=(source.seen_commit or read_only_head.commit) if read_only_head else None,
        trusted_branch=trusted,
        merge_with=source.options.merge_with if isolated else None,
        author_name=source.bot.account.login,
        author_email=source.bot.email,
        co_author=source.bot.co_author(source.requester) if grant.access == "edit" else "",
    )
    return grant, checkout


def cache_name(forge: str, repo_id: str) -> str:
    """Name the folders in which a host keeps a repository's objects and its environment."""
    return f"{forge}-{hashlib.sha256(repo_id.encode()).hexdigest()[:16]}"


def _grant(source: Source, position: Position, policy: Policy, thread_id: str, proxy: str) -> Grant:
    repo, head, options = source.repo, source.head, source.options
    holder = source.head_holder if source.is_open and not options.isolated else None
    branch = head.branch if head and holder and head.branch != holder.default_branch else None
    fork = None
    if branch and holder and holder.id != repo.id:
        remote = _remote(proxy, holder)
        fork = ForkBranch(repo_id=holder.id, repo_name=holder.name, branch=branch, remote=remote)
    return Grant(
        forge=source.forge,
        repo_id=repo.id,
        repo_name=repo.name,
        default_branch=repo.default_branch,
        place=source.place,
        number=source.number,
        head_branch=None if fork else branch,
        fork=fork,
        companion_base=head.base_branch if head and not branch and source.is_open else None,
        read_repos=tuple(policy.read_repos),
        job=None if source.number else f"job-{thread_id}",
        access="none" if options.commands else options.access,
        advice=source.advice,
        requester=source.requester,
        base_branch=position.base.branch,
        branch=position.branch,
    )


def _remote(proxy: str, repo: Repo) -> str:
    return f"{proxy}{quote(repo.name)}.git"
