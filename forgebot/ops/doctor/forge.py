"""Checks a forge: the token, its scopes, the allowed users and the repositories."""

from collections.abc import AsyncIterator
from fnmatch import fnmatchcase

from forgebot.errors import ForgebotError, ForgeError
from forgebot.forges import checkup
from forgebot.forges.base import Forge
from forgebot.forges.model import Bot
from forgebot.ops.doctor.findings import Check, Finding

MOST_REPOS_TRIED = 20


async def check_forge(forge: Forge) -> AsyncIterator[Finding]:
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
        check = Check("scopes", forge.name)
        yield (scopes := _check_scopes(forge, await asking.missing_scopes()))
        if scopes.state == "broken":
            return
        check = Check("users", forge.name)
        yield await _check_users(forge, bot)
        check = Check("repositories", forge.name)
        yield await _check_repos(forge, bot)
    except ForgebotError as error:
        is_refusal = isinstance(error, ForgeError) and error.status in (401, 403)
        reach = f"Check the forge's url, {forge.settings.url}, and that this machine reaches it."
        yield check.broken(str(error), asking.token_advice if is_refusal else reach)


def _check_scopes(forge: Forge, missing: list[str] | None) -> Finding:
    check, advice = Check("scopes", forge.name), checkup.of(forge).token_advice
    if missing:
        return check.broken(f"the token lacks {', '.join(missing)}", advice)
    if missing is None:
        return check.warning("the forge does not show this token's rights", advice)
    return check.ok("the token has all that it needs")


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


async def _check_repos(forge: Forge, bot: Bot) -> Finding:
    check, patterns = Check("repositories", forge.name), forge.settings.allowed_repos
    mend = f"Give {bot.account.login} write access on the forge, or correct allowed_repos."
    seen = await forge.repos()
    matches = {p: [repo for repo in seen if fnmatchcase(repo.name.lower(), p)] for p in patterns}
    allowed = list({repo.id: repo for found in matches.values() for repo in found}.values())
    if unmatched := [pattern for pattern, found in matches.items() if not found]:
        finding = check.warning if allowed else check.broken
        return finding(f"the bot sees no repository that is {', '.join(unmatched)}", mend)
    tried, asking = allowed[:MOST_REPOS_TRIED], checkup.of(forge)
    if closed := [repo.name for repo in tried if await asking.may_push(repo) is False]:
        finding = check.warning if len(closed) < len(allowed) else check.broken
        return finding(f"the bot may not push to {', '.join(closed)}", mend)
    more = f" and {len(allowed) - 3} more" if allowed[3:] else ""
    return check.ok(f"the bot works in {', '.join(repo.name for repo in allowed[:3])}{more}")
