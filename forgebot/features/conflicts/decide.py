"""Decides when git is asked about a pull request, and what follows from its answer. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from forgebot.features.conflicts import wording
from forgebot.features.conflicts.state import Finding, Notice, Round, Watch
from forgebot.model.wording import paragraphs

SOON_SECONDS = 5
SETTLE_SECONDS = 10
"""How long a base must have stood still before its pull requests are tried against it."""
LONGEST_SETTLING = 300
UNPOLLED_SECONDS = 60
"""The longest pause between looks on a forge whose polling is off."""


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What a decision needs to know about a pull request's thread, which is at rest."""

    handle: str
    new_id: str
    """An unused id, for a comment or a message."""
    rounds_allowed: int = 0
    is_its_turn: bool = True
    """No other round is under way in the repository, and a slot can be spared."""
    may_run_unattended: bool = True
    was_cancelled: bool = False
    """The last round was dropped or stopped."""


@dataclass(frozen=True)
class Post:
    """Write a new comment on the pull request."""

    key: str
    text: str


@dataclass(frozen=True)
class Edit:
    """Change an earlier comment."""

    key: str
    text: str


@dataclass(frozen=True)
class Resolve:
    """Ask the agent for a round."""

    round: Round
    text: str


Action = Post | Edit | Resolve


def retarget(watch: Watch, base: str, branch: str) -> None:
    """Record a pull request's branches. A finding about other branches says nothing of them."""
    if (base, branch) != (watch.base, watch.branch):
        watch.base, watch.branch, watch.finding = base, branch, None


def is_current(watch: Watch, tips: Mapping[str, str]) -> bool:
    """Tell whether the finding is about the commits that the branches have now."""
    found, now = watch.finding, (tips.get(watch.base, ""), tips.get(watch.branch, ""))
    return found is not None and (found.base_tip, found.head_tip) == now


def observe(watch: Watch, tips: Mapping[str, str], now: float) -> bool:
    """Record where the base is, and return whether git should try the merge now."""
    base_tip = tips.get(watch.base, "")
    if base_tip != watch.seen_base_tip or now < watch.moved_at:  # Or the clock was set back.
        watch.seen_base_tip, watch.moved_at = base_tip, now
    if watch.finding is None or watch.round or base_tip == watch.finding.base_tip:
        watch.moving_since = None
        return not is_current(watch, tips)
    if watch.moving_since is None or watch.moving_since > now:
        watch.moving_since = now
    return now - watch.moved_at >= SETTLE_SECONDS or now - watch.moving_since >= LONGEST_SETTLING


def record(watch: Watch, finding: Finding) -> None:
    watch.finding, watch.moving_since = finding, None


def pause(watch: Watch, last_run_at: float, now: float, poll_seconds: float) -> float:
    """Return the seconds until the next look, which grow while nothing happens."""
    if watch.moving_since is not None:
        return max(watch.moved_at + SETTLE_SECONDS - now, 1)
    quiet = now - max(watch.moved_at, last_run_at)
    return max(min(quiet / 4, poll_seconds or UNPOLLED_SECONDS), SOON_SECONDS)


def has_spare_slot(capacity: int, free: int, waiting: int) -> bool:
    """Tell whether a round leaves a slot for people. A host with one slot lends it when idle."""
    return not waiting and free >= min(capacity, 2)


def act(watch: Watch, situation: Situation) -> list[Action]:
    """Bring the thread up to date with the current finding, and change the watch to match."""
    finding, actions = watch.finding, list[Action]()
    if finding is None or finding.verdict == "no_branch":
        return []
    ended, watch.round = watch.round, None
    if ended and situation.was_cancelled and ended.head_tip != finding.head_tip:
        watch.rounds -= 1  # It was dropped because of someone's push.
    if watch.notice and not _is_same_trouble(watch.notice.finding, finding):
        text = wording.over(watch.base, watch.notice.finding, finding)
        actions.append(Edit(watch.notice.key, text))
        watch.notice, watch.rounds = None, 0
    if finding.verdict == "clean":
        return actions

    has_rounds = finding.can_be_resolved and watch.rounds < situation.rounds_allowed
    will_resolve = has_rounds and situation.may_run_unattended
    text = paragraphs(
        wording.trouble(watch.base, finding), _next_step(finding, situation, has_rounds)
    )
    key = watch.notice.key if watch.notice else f"conflict:{situation.new_id}"
    if watch.notice is None:
        actions.append(Post(key, text))
    elif watch.notice.text != text:
        actions.append(Edit(key, text))
    watch.notice = Notice(key, text, finding)

    if will_resolve and situation.is_its_turn:
        watch.round, watch.rounds = Round(situation.new_id, finding.head_tip), watch.rounds + 1
        actions.append(Resolve(watch.round, wording.request(watch, finding)))
    elif ended and watch.rounds and not will_resolve:
        # An edit notifies nobody, and the agent's answer may have claimed success.
        text = wording.gave_up(watch.base, finding, watch.rounds)
        actions.append(Post(f"conflict:{ended.message_id}:left", text))
    return actions


def _is_same_trouble(told: Finding, found: Finding) -> bool:
    if found.is_new and found != told:
        return False
    return told.verdict == found.verdict or (told.can_be_resolved and found.can_be_resolved)


def _next_step(finding: Finding, situation: Situation, has_rounds: bool) -> str:
    if finding.verdict == "no_base":
        return ""
    if not has_rounds:
        return wording.how_to_ask(situation.handle, finding)
    if not situation.may_run_unattended:
        return wording.unattended(situation.handle, finding)
    return wording.WILL_RESOLVE
