"""Checks a forge: the token, its scopes, the allowed users and the repositories."""

import time
from collections.abc import AsyncIterator, Collection
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import chain, zip_longest

from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError, ForgeError, ForgeUnavailable
from forgebot.forges import checkup
from forgebot.forges.base import Forge
from forgebot.forges.checkup.base import Right
from forgebot.forges.model import Bot, Repo
from forgebot.forges.watcher import CHECK_FAILED
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.shell_advice import as_root
from forgebot.spans import DAY

MOST_REPOS_TRIED = 20
EXPIRY_WARNING_DAYS = 14
# What the bot cannot do without each right, and what stops working then.
_LOSSES: dict[Right, tuple[str, str]] = {
    "issues": ("answer on issues", "mentions there go unanswered"),
    "pulls": ("open pull requests", "its work stays on branches"),
    "checks": ("read checks and their logs", "it cannot tell why CI fails"),
    "statuses": ("set commit statuses", "/deliver cannot report on a commit"),
    "merge": ("merge into the default branch", "a person must merge what /deliver has prepared"),
    "workflows": ("change workflows", "a push that touches .github/workflows is refused"),
}
_MERGE_ADVICE = (
    "If it should merge, allow that in the branch's protection. It joins no merge queue."
)


async def check_forge(forge: Forge, settings: Settings) -> AsyncIterator[Finding]:
    """Check one forge, stopping at a failure on which the later checks depend."""
    check, asking = Check("token", forge.name), checkup.of(forge)
    try:
        try:
            bot = await forge.me()
        except ForgeError as error:
            # The scope that is missing may be the very one that this question needs.
            if error.status == 403 and (missing := await asking.missing_scopes()):
                yield _check_scopes(forge, missing)
                return
            raise
        yield check.ok(f"the bot is @{bot.handle} at {forge.settings.url}")
        if expires_at := await asking.expires_at():
            yield check_expiry(forge.name, expires_at, time.time())
        check = Check("scopes", forge.name)
        yield (scopes := _check_scopes(forge, await asking.missing_scopes()))
        if scopes.state == "broken":
            return
        check = Check("users", forge.name)
        yield await _check_users(forge, bot)
        check = Check("repositories", forge.name)
        async for finding in _check_repos(forge, bot, settings):
            yield finding
    except ForgebotError as error:
        is_refusal = isinstance(error, ForgeError) and error.status in (401, 403)
        # An App may also have a bad key, or be installed nowhere.
        is_refusal |= bool(forge.settings.app_id) and not isinstance(error, ForgeUnavailable)
        reach = f"Check the forge's url, {forge.settings.url}, and that this machine reaches it."
        yield check.broken(str(error), asking.credential_advice() if is_refusal else reach)


def check_expiry(forge: str, expires_at: float, now: float) -> Finding:
    """Tell when a token expires, with a warning if that is soon."""
    check = Check("expiry", forge)
    text = f"the token expires on {datetime.fromtimestamp(expires_at, UTC):%Y-%m-%d %H:%M} UTC"
    if expires_at - now > EXPIRY_WARNING_DAYS * DAY:
        return check.ok(text)
    mend = f"Put a new token in its place, and run `{as_root('forgebot init')}`."
    return check.warning(text, mend)


def _check_scopes(forge: Forge, missing: list[str] | None) -> Finding:
    check, advice = Check("scopes", forge.name), checkup.of(forge).credential_advice()
    holder = "App" if forge.settings.app_id else "token"
    if missing:
        return check.broken(f"the {holder} lacks {', '.join(missing)}", advice)
    if missing is None:
        return check.ok("the forge does not list this token's rights, so they are tried")
    return check.ok(f"the {holder} may read, comment and push")


async def _check_users(forge: Forge, bot: Bot) -> Finding:
    check, settings = Check("users", forge.name), forge.settings
    accounts = {name: await forge.user(name) for name in settings.allowed_users}
    unknown = [name for name, account in accounts.items() if account is None]
    unknown += [team for team in settings.allowed_teams if await forge.team(team) is None]
    if unknown:
        mend = "Correct or remove the name: whoever takes it first would be allowed."
        return check.broken(f"the bot finds no user or team called {', '.join(unknown)}", mend)
    if any(account and account.id == bot.account.id for account in accounts.values()):
        finding = check.warning if len(accounts) > 1 or settings.allowed_teams else check.broken
        mend = "Give the bot an account of its own, and use that account's token."
        return finding(f"the token is {bot.handle}'s own, and the bot never answers itself", mend)
    return check.ok(f"{', '.join([*accounts, *settings.allowed_teams])} may ask")


async def _check_repos(forge: Forge, bot: Bot, settings: Settings) -> AsyncIterator[Finding]:
    """Check that the bot finds the allowed repositories, and try its rights in them."""
    check, patterns = Check("repositories", forge.name), forge.settings.allowed_repos
    asking, seen = checkup.of(forge), await forge.repos()
    matches = {p: [repo for repo in seen if fnmatchcase(repo.name.lower(), p)] for p in patterns}
    # In turns, so that one large owner does not crowd the others out of those that are tried.
    in_turns = filter(None, chain.from_iterable(zip_longest(*matches.values())))
    allowed = list({repo.id: repo for repo in in_turns}.values())
    if unmatched := [pattern for pattern, found in matches.items() if not found]:
        finding = check.warning if allowed else check.broken
        text = f"the bot sees no repository that is {', '.join(unmatched)}"
        yield finding(text, asking.access_advice(bot))
    tried = [repo for repo in allowed[:MOST_REPOS_TRIED] if not await asking.is_read_only(repo)]
    lacks = {repo: await asking.missing_rights(repo) for repo in tried}
    if closed := [repo for repo in tried if "push" in lacks[repo]]:
        may_work = len(closed) < len(tried) or len(allowed) > MOST_REPOS_TRIED
        finding = check.warning if may_work else check.broken
        yield finding(f"the bot may not push to {_named(closed)}", asking.access_advice(bot))
    elif allowed and not tried:
        text = f"nobody may write to {_named(allowed[:MOST_REPOS_TRIED])}"
        yield check.warning(text, "It is archived or a mirror. Correct allowed_repos.")
    elif tried:
        rest = f"; {len(tried)} of {len(allowed)} were tried" if len(tried) < len(allowed) else ""
        yield check.ok(f"the bot works in {_named(tried)}{rest}")

    check = Check("rights", forge.name)
    for right, (act, loss) in _LOSSES.items():
        if where := [repo for repo in tried if right in lacks[repo]]:
            is_needed = any(right in needed_rights(settings, forge.name, r.name) for r in where)
            finding = check.broken if is_needed and len(where) == len(tried) else check.warning
            mend = _MERGE_ADVICE if right == "merge" else asking.rights_advice()
            yield finding(f"the bot may not {act} in {_named(where)}, so {loss}", mend)


def needed_rights(settings: Settings, forge: str, repo_name: str) -> set[Right]:
    """Return the rights without which a mention, or something that the config sets, fails."""
    has_rule = any(r.when.source == forge and r.when.takes(CHECK_FAILED) for r in settings.rules)
    if has_rule or settings.policy(forge, repo_name).ci_fix_rounds:
        return {"issues", "pulls", "checks"}
    return {"issues", "pulls"}


def _named(repos: Collection[Repo]) -> str:
    names = [repo.name for repo in repos]
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
