"""The promises, checked only against the forge and the agents' own log."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import permutations

from tests.support.deployment import ENDED

DYING_SECONDS = 5
"""An agent may still read its input for a moment after its runner or bridge was killed."""
TURN_SECONDS = 60
"""Generous, since a turn on a loaded machine may also meet a freeze."""


@dataclass(frozen=True)
class Mention:
    word: str
    comment: object
    url: str


def name(topic):
    return f"{topic.project.name}#{topic.number}"


def idle_seconds(log, sick, since, now):
    """Return how long it is since an agent outside the sick repository last got a mention."""
    heard = (e["at"] for e in log if e["event"] == "heard" and f"/{sick}/" not in e["thread"])
    return now - max([since, *heard])


def outcomes(mention, comments):
    """List a mention's outcomes, given the bot's comments in its thread."""
    answers = [text for text in comments if re.match(rf"did [^\n]*\b{mention.word}\b", text)]
    failures = [text for text in comments if f"(<{mention.url}>)" in text]
    return ["answered"] * len(answers) + ["failed"] * len(failures)


def unfinished(mentions, comments):
    """Yield what has not ended yet. `comments` holds the bot's, by the issue's `name`."""
    for mention in mentions:
        if not outcomes(mention, comments[name(mention.comment.topic)]):
            yield f"{mention.word} has no outcome: {mention.url}"
    for issue, texts in comments.items():
        for text in texts:
            if "forgebot:status:" in text and not re.search(ENDED, text):
                yield f"{issue} has a status that is not final: {text!r}"


def broken(mentions, comments, log, crashes):
    """Yield each broken promise. `crashes` has the start and end of faults that kill agents."""
    yield from unfinished(mentions, comments)
    failed, twice_struck = 0, _struck_after_redelivery(log, crashes)
    for mention in mentions:
        if len(found := outcomes(mention, comments[name(mention.comment.topic)])) > 1:
            yield f"{mention.word} has more than one outcome: {found}"
        failed += "failed" in found and mention.word not in twice_struck
    # A failure is an outcome, but a gateway must not pass by failing what it is given.
    if failed > (len(mentions) // 4 if crashes else 0):
        yield f"{failed} of {len(mentions)} mentions failed"
    for issue, texts in comments.items():
        markers = Counter(text.rpartition("\n")[2] for text in texts)
        yield from (f"{issue} has {m} {n} times" for m, n in markers.items() if n > 1)
        yield from (f"{issue} timed out: {text!r}" for text in texts if "timed out" in text)
    hearings = defaultdict(list)
    for entry in log:
        if entry["event"] == "heard":
            hearings[entry["word"]].append(entry)
        elif entry["event"] == "limited":
            # What it had not finished is rightly handed on, with no flag.
            for word in entry["words"]:
                hearings[word] = [e for e in hearings[word] if e["agent"] != entry["agent"]]
        elif entry["event"] != "started":
            yield f"an agent {entry['event']}: {entry['thread']}"
    for word, heard in hearings.items():
        if not heard:
            if any(
                m.word == word and "answered" in outcomes(m, comments[name(m.comment.topic)])
                for m in mentions
            ):
                yield f"{word} was answered, though its only agent had reached a limit"
            continue
        flags = [entry["flagged"] for entry in heard]
        agents = {entry["agent"] for entry in heard}
        if flags not in ([False], [True], [False, True]) or len(agents) < len(heard):
            yield f"{word} was handed to an agent twice: flagged {flags}"
        elif flags[-1] and not _follows_a_crash(heard, crashes):
            yield f"{word} was redelivered, though no fault had struck its agent"


def _struck_after_redelivery(log, crashes):
    """Return the words whose second agent a fault may have killed, which rightly fails them.

    After a hang, one turn can hold most of a short campaign's mentions.
    """
    struck, first_at = set(), {}
    for entry in log:
        if entry["event"] != "heard":
            continue
        word, at = entry["word"], entry["at"]
        if not entry["flagged"]:
            first_at[word] = at
            continue
        # The first agent may have heard nothing.
        since = first_at.get(word, 0) - DYING_SECONDS
        if any(
            one[0] <= at
            and one[1] >= since
            and two[0] <= at + TURN_SECONDS
            and two[1] >= at - DYING_SECONDS
            for one, two in permutations(crashes, 2)
        ):
            struck.add(word)
    return struck


def _follows_a_crash(heard, crashes):
    """Tell whether a crash explains a redelivery. The first agent may have heard nothing."""
    since = heard[0]["at"] - DYING_SECONDS if len(heard) > 1 else 0
    return any(began <= heard[-1]["at"] and ended >= since for began, ended in crashes)
