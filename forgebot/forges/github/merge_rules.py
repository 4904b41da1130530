"""Reads how a branch may be merged into: from settings, rulesets and classic protection."""

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.code import MergeMethod, MergeRules, escape_path
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.linked import every, one, skip_if_missing


class _Settings(Struct):
    """A repository's settings for merging. A token that may not write is shown none."""

    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True
    delete_branch_on_merge: bool = False


class _RequiredCheck(Struct):
    """A check that a ruleset requires."""

    context: str


class _Parameters(Struct, frozen=True):
    """The parameters of those rules that bear on a merge."""

    allowed_merge_methods: list[str] | None = None
    required_status_checks: tuple[_RequiredCheck, ...] = ()


class _Rule(Struct):
    """One active rule of a ruleset."""

    type: str
    parameters: _Parameters = _Parameters()


class _RequiredChecks(Struct, frozen=True):
    """The checks that classic protection requires."""

    enforcement_level: str = ""
    contexts: tuple[str, ...] = ()


class _Switch(Struct, frozen=True):
    """One setting of classic protection."""

    enabled: bool = False


class _Protection(Struct, frozen=True):
    """A branch's classic protection. Only an administrator is shown more than its checks."""

    enabled: bool = False
    required_status_checks: _RequiredChecks = _RequiredChecks()
    required_linear_history: _Switch = _Switch()


class _Branch(Struct):
    """A branch with its protection."""

    protection: _Protection = _Protection()


async def read(client: GitHubClient, repo_id: str, base: str) -> MergeRules:
    """Combine all that GitHub shows the bot. It has no setting for a preferred method."""
    root, name = repo_path(repo_id), escape_path(base)
    settings = await one(client, root, _Settings)
    rules, protection = list[_Rule](), _Protection()
    with skip_if_missing():
        protection = (await one(client, f"{root}/branches/{name}", _Branch)).protection
    try:
        rules = await every(client, f"{root}/rules/branches/{name}", _Rule)
        if protection.enabled:
            protection = await one(client, f"{root}/branches/{name}/protection", _Protection)
    except ForgeError as error:
        # A free plan's private repository has no rulesets, and the bot is seldom an administrator.
        if error.status not in (403, 404) or isinstance(error, ForgeUnavailable):
            raise
    kinds = {rule.type for rule in rules}
    is_linear = "required_linear_history" in kinds or protection.required_linear_history.enabled
    switches: dict[MergeMethod, bool] = {
        "merge": settings.allow_merge_commit and not is_linear,
        "squash": settings.allow_squash_merge,
        "rebase": settings.allow_rebase_merge,
    }
    limits = [only for rule in rules if (only := rule.parameters.allowed_merge_methods)]
    allowed = tuple(
        method for method, is_on in switches.items() if is_on and all(method in o for o in limits)
    )
    required = [each.context for rule in rules for each in rule.parameters.required_status_checks]
    if protection.required_status_checks.enforcement_level != "off":
        required += protection.required_status_checks.contexts
    return MergeRules(
        allowed=allowed,
        usual=allowed[0] if allowed else "merge",
        required_checks=tuple(dict.fromkeys(required)),
        deletes_branch=settings.delete_branch_on_merge,
        has_queue="merge_queue" in kinds,
    )
