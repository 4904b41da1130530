"""The promises, checked only against the forge and the agents' own log."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.support.deployment import ENDED


@dataclass(frozen=True)
class Mention:
    word: str
    comment: object
    url: str


def outcomes(mention, comments):
    """`comments` are the bot's, in the mention's thread."""
    answers = [text for text in comments if re.match(rf"did [^\n]*\b{mention.word}\b", text)]
    failures = [text for text in comments if f"(<{mention.url}>)" in text]
    return ["answered"] * len(answers) + ["failed"] * len(failures)


def unfinished(mentions, comments):
    """`comments` holds the bot's, by issue number."""
    for mention in mentions:
        if not outcomes(mention, comments[mention.comment.topic.number]):
            yield f"{mention.word} has no outcome: {mention.url}"
    for number, texts in comments.items():
        for text in texts:
            if "forgebot:status:" in text and not re.search(ENDED, text):
                yield f"#{number} has a status that is not final: {text!r}"


def broken(mentions, comments, log):
    yield from unfinished(mentions, comments)
    for mention in mentions:
        if len(found := outcomes(mention, comments[mention.comment.topic.number])) > 1:
            yield f"{mention.word} has more than one outcome: {found}"
    for number, texts in comments.items():
        markers = Counter(text.rpartition("\n")[2] for text in texts)
        yield from (f"#{number} has {m} {n} times" for m, n in markers.items() if n > 1)
        yield from (f"#{number} timed out: {text!r}" for text in texts if "timed out" in text)
    hearings = defaultdict(list)
    for entry in log:
        if entry["event"] == "heard":
            hearings[entry["word"]].append(entry["flagged"])
        elif entry["event"] != "started":
            yield f"an agent {entry['event']}: {entry['thread']}"
    for word, flags in hearings.items():
        if flags not in ([False], [True], [False, True]):
            yield f"{word} was handed to an agent twice: flagged {flags}"
