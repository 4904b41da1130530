"""Decides which rules take an event. No I/O."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from forgebot.config.rule_checks import WILDCARD_TYPES
from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules.events import Event
from forgebot.reports import names

DEEPEST_CHAIN = 5


def watching(settings: Settings, forge: str, repo_names: Collection[str]) -> list[Rule]:
    """List the rules that listen to a repository on a forge. A renamed one has two names."""
    return [
        rule
        for rule in settings.rules
        if rule.when.source == forge
        and any(fnmatchcase(name.lower(), settings.repo_of(rule)[1]) for name in repo_names)
    ]


def takers(settings: Settings, event: Event, repo_names: Collection[str] = ()) -> list[Rule]:
    """List the rules that take an event. `repo_names` is needed for an event from a forge."""
    if not (happened := event.happened):
        hearing = (rule for rule in settings.rules if _hears(settings, rule, event))
        return [rule for rule in hearing if rule.when.takes(event.type)]
    return [
        rule
        for rule in watching(settings, event.source, repo_names)
        if takes_from_forge(rule, event.type)
        and _is_among(happened.label, rule.when.labels)
        and _is_among(happened.assignee, rule.when.assignees)
    ]


def takes_from_forge(rule: Rule, kind: str) -> bool:
    """Tell whether a rule takes this type of a forge's event. Some count only if it names them."""
    return rule.when.takes(kind) if kind in WILDCARD_TYPES else kind in rule.when.types


def _is_among(name: str, wanted: Collection[str]) -> bool:
    return not (name and wanted) or name.lower() in wanted


def _hears(settings: Settings, rule: Rule, event: Event) -> bool:
    """Tell whether a rule listens to the source of an event that did not come from a forge."""
    when = rule.when
    if when.cron:
        return False
    if when.source in settings.forges:
        # Only the operator can play a forge.
        is_there = not is_elsewhere(settings, rule, event)
        return not event.printed and event.source in ("", when.source) and is_there
    return not (when.source and event.source) or when.source == event.source


def emitted_ref(settings: Settings, rule: Rule, event: Event) -> names.Ref | None:
    """Return the issue that an operator's event names, for a rule that listens to a forge."""
    urls = {forge: table.url for forge, table in settings.forges.items()}
    return names.parse(event.subject, urls) if rule.when.source in urls else None


def is_elsewhere(settings: Settings, rule: Rule, event: Event) -> bool:
    """Tell whether an operator's event names an issue outside the rule's repositories."""
    if not (ref := emitted_ref(settings, rule, event)):
        return False
    return rule not in watching(settings, ref.forge or rule.when.source or "", [ref.repo])


def group_limit(settings: Settings, rule: Rule) -> int | None:
    """Return how many jobs of a rule, or of its group, may be at work at once.

    A group has the least `parallel` of its rules, and a limit of one if none gives any.
    """
    if not rule.group:
        return rule.parallel
    given = [other.parallel for other in settings.rules if other.group == rule.group]
    return min(filter(None, given), default=1)
