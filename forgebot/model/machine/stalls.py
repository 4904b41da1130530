"""Keeps repositories whose checkouts make no progress from holding a host's slots.

Such a repository gets a cooldown on that host, as an agent does after a limit. Its runs then wait
with no slot. One run at a time, of all such repositories together, is let through to try again.
Only a repository's first try need not wait for another's long one.
"""

from dataclasses import replace

from forgebot.model import wording
from forgebot.model.facts import PROBING, STALLED, Cooldown
from forgebot.model.machine.step import Step
from forgebot.model.state import FIRST_PATIENCE_SECONDS, Run
from forgebot.retry import backoff
from forgebot.spans import DAY

FIRST_REST_SECONDS, LONGEST_REST_SECONDS = 10, 600
LONGEST_PROBE_SECONDS = 3 * LONGEST_REST_SECONDS


def must_wait(step: Step, run: Run) -> bool:
    """Make the run wait if its repository rests or it is another's turn to try, and say if so."""
    if not (own := _cooldown(step)):
        return False
    probes = [each for each in step.cooldowns.values() if each.ending == PROBING]
    if own.strikes == 1:  # It may have been a slow moment, and must not cost minutes.
        probes = [each for each in probes if _rest(each.strikes) <= FIRST_PATIENCE_SECONDS]
    # An end that is too far off was worked out before the clock was set back.
    ends = [c.until for c in (own, *probes) if 0 < c.until - step.now <= LONGEST_PROBE_SECONDS]
    if ends:
        run.phase, run.reason, run.not_before = "waiting", wording.STALLED, max(ends)
    return bool(ends)


def begin_checkout(step: Step, run: Run) -> None:
    """Set how long a new session may make no progress, and take the turn to try if one is needed.

    The patience grows with each stall, so that a forge that is only slow gets through in the end.
    """
    run.patience = FIRST_PATIENCE_SECONDS
    if own := _cooldown(step):
        longer = min(_rest(own.strikes), run.seconds_left / 2)  # The timeout must not come first.
        run.patience, run.is_probe = max(run.patience, longer), True
        turn = replace(own, until=step.now + 3 * run.patience, ending=PROBING)
        step.set_cooldown(step.facts.checkout_key, turn)


def stalled(step: Step, run: Run, detail: str) -> None:
    """Give up a session whose checkout made no progress. The run keeps its requests and time."""
    own = _cooldown(step)
    if run.is_probe or not own:  # Runs that stall together count as one strike.
        strikes = own.strikes + 1 if own else 1
        rest = Cooldown(step.now + _rest(strikes), STALLED, strikes)
        step.set_cooldown(step.facts.checkout_key, rest)
    run.is_probe, run.deadline = False, None
    step.note("session", f"The checkout made no progress, and gave up its slot.\n{detail}".strip())
    step.end_session(run, "The checkout made no progress.")


def checked_out(step: Step, run: Run) -> None:
    """End the repository's cooldown, since a checkout has succeeded."""
    run.is_probe = False
    if step.facts.checkout_key in step.cooldowns:
        step.set_cooldown(step.facts.checkout_key, None)


def end_rest(step: Step) -> None:
    """Let the repository be tried again now, unless that is under way."""
    if (own := _cooldown(step)) and own.ending == STALLED:
        step.set_cooldown(step.facts.checkout_key, replace(own, until=step.now))


def _cooldown(step: Step) -> Cooldown | None:
    own = step.cooldowns.get(step.facts.checkout_key)
    return own if own and step.now - own.until < DAY else None


def _rest(strikes: int) -> float:
    return backoff(strikes, FIRST_REST_SECONDS, LONGEST_REST_SECONDS)
