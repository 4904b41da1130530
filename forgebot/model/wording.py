"""The texts that the gateway posts in a thread, other than the status comment."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from forgebot.masking import without_colour
from forgebot.model.command_table import ThreadCommand
from forgebot.model.facts import Cooldown
from forgebot.model.run_options import Tuning

LONGEST_DETAIL = 4000

ENDINGS = {
    "usage_limit": "reached its usage limit",
    "rate_limit": "hit a rate limit",
    "quota": "is out of quota",
    "overload": "found its provider overloaded",
    "login": "needs a new login",
    "unavailable": "is unavailable",
    "launch": "could not be started",
    "lost_conversation": "lost its conversation",
    "overflow": "ran out of room in its model's context",
    "failure": "failed",
    "crash": "crashed",
    "limit": "was stopped at a limit of the host",
    "stall": "stalled, with no output for too long",
}

NO_SLOT = "Every slot on the host is taken; it starts when one is free."
PAUSED = "The operator has paused the gateway; it starts when that ends."
STALLED = (
    "The checkout of this repository makes no progress, so the run has given up its slot. "
    "It is tried again until the repository can be fetched."
)
NOT_ON_HOST = "This host does not have it."
UNPROVEN_EDIT = (
    "That request is in text that was edited, and I cannot tell who made the edit. "
    "Please mention me in a new comment."
)
NOT_FOR_THE_BOT = "The agent took the reply to be for someone else."
STOPPED = "Stopped, and what was queued is dropped."
NOTHING_TO_STOP = "Nothing is running. Plain replies are ignored until the next mention."
NOTHING_TO_RETRY = "There is no earlier request in this thread to repeat."
STILL_AT_WORK = "The last request is still open, so there is nothing to repeat yet."
TRYING_NOW = "Trying the agents again now."
FORGOTTEN = "The conversation and the workspace are forgotten. The next request starts afresh."
REST_IS_NO_TASK = "The words after `/reset` started nothing. For a task, mention me again."
TRYING_CHECKOUT = "The checkout is tried again as soon as it is this repository's turn."
NO_SHELL_NOW = "A run with a checkout of its own has the thread. Ask again when it has ended."
SHELL_OPENING = "A session is opening. The run's status comment says how to join it."


def code(text: str) -> str:
    """Format text as one line of inline code, whatever backticks it holds."""
    text = without_colour(text)  # Removed later, a colour code could join two runs of backticks.
    fence = "`" * (_longest_backticks(text) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def block(text: str) -> str:
    """Put a program's output in a code block, where it cannot render, mention or close anything."""
    text = without_colour(text)
    return fenced("…" + text[-LONGEST_DETAIL:] if len(text) > LONGEST_DETAIL else text)


def clipped(text: str, limit: int) -> str:
    """Remove colour codes from plain text, and drop its middle if it is still too long."""
    text, gap = without_colour(text), " […] "
    half = (limit - len(gap)) // 2
    return text if len(text) <= limit else text[:half] + gap + text[-half:]


def fenced(text: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}text\n{text.strip()}\n{fence}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty with blank lines."""
    return "\n\n".join(filter(None, parts))


def ends_in_question(text: str) -> bool:
    return text.rstrip("*_) \n").endswith(("?", "？"))


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}{'s' * (amount != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min"), (0 if hours else rest, "s")]
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount) or "0 s"


def moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M UTC")


def resting(agent: str, cooldown: Cooldown) -> str:
    """Say why an agent cannot work, and until when, as words that follow its name."""
    if cooldown.ending == "login":
        return f"{ENDINGS['login']} (the operator runs `forgebot login {agent}`)"
    return f"{ENDINGS[cooldown.ending]} (until {moment(cooldown.until)})"


def unlaunchable(detail: str) -> str:
    cause = without_colour(detail).strip().partition("\n")[0][:200]
    return f"{ENDINGS['launch']} ({code(cause)})" if cause else ENDINGS["launch"]


def no_agent(reasons: Mapping[str, str]) -> str:
    each = "; ".join(f"{agent} {reason}" for agent, reason in reasons.items())
    return f"No agent is available: {each}."


BRIDGE_STOPPED = (
    "The service that runs the agents has stopped, or cannot be reached. The request and its "
    "workspace are kept, and it is taken up when that service is back."
)


def host_silent(host: str, patience: float) -> str:
    return (
        f"The host {host} does not answer. After {duration(patience)} of that it is given up, "
        "and the work goes on from what was pushed, on another host if there is one."
    )


def host_unknown(host: str) -> str:
    return f"The host {host} is not in this gateway's config; it starts when a host can take it."


def moved(old: str, why: str, new: str, *, is_return: bool) -> str:
    way = f"goes on from what was pushed, on {code(new)}"
    if is_return:
        way = (
            f"goes back to {code(new)}. If its earlier workspace is still there, it goes on in "
            "that, with any work left in it, and fetches what was pushed since"
        )
    return (
        f"The host {code(old)} {why}, so this thread {way}. Work that was not pushed from "
        f"{code(old)}, and the agent's conversation, stay behind."
    )


def tuning_words(tuning: Tuning) -> str:
    """Name the model and effort that were picked, or return nothing if neither was."""
    picks = (("model", tuning.model), ("effort", tuning.effort))
    return " and ".join(f"{name} {code(value)}" for name, value in picks if value)


def killed_at(limit: str) -> str:
    return (
        f"The run passed its limit of {limit}, and was stopped. "
        "Ask for less at once, or have the operator raise the limit."
    )


def forge_silent(seconds: float) -> str:
    return f"The forge did not answer within {duration(seconds)}."


def no_answer(agent: str) -> str:
    return f"{code(agent)} finished without a message."


def failure(summary: str, detail: str, urls: Iterable[str], handle: str) -> str:
    links = " and ".join(f"[this](<{url}>)" for url in urls if url) or "this"
    parts = [f"I could not finish {links}. {summary}", block(detail) if detail.strip() else ""]
    return "\n\n".join(filter(None, [*parts, f"`@{handle} /retry` tries again."]))


def unknown_agent(name: str, known: Iterable[str], handle: str) -> str:
    names = ", ".join(map(code, sorted(known)))
    lead = f"There is no agent called {code(name[:80])}." if name else "`--agent` needs a value."
    return (
        f"{lead} The agents are {names}. Write `@{handle}:NAME` to pick one, or just `@{handle}`."
    )


def queue_full(limit: int, handle: str) -> str:
    return (
        f"This thread already has {limit} open messages, so this one was not taken. "
        f"Send it again later, or drop them with `@{handle} /stop`."
    )


def unattended_too_long(limit: int) -> str:
    return (
        f"I have stopped after {limit} rounds with no message from a person. "
        "Mention me to carry on."
    )


def checks_still_fail(rounds: int) -> str:
    tried = "1 round" if rounds == 1 else f"{rounds} rounds"
    return f"The checks still fail after {tried} of fixes. A person needs to look at this."


def overtaken(url: str) -> str:
    return (
        f"[This message]({url}) reached me late, and the thread has been stopped since it was "
        "written, so I did not act on it. If it is still wanted, ask in a new comment."
    )


def stop_before_reset(handle: str) -> str:
    return f"A run is using the workspace. End it with `@{handle} /stop`, then reset."


def reset_or_task(handle: str) -> str:
    """Ask what was meant by a `/reset` that has other words on its line."""
    return (
        "Did you mean to reset this thread, or is that a task? I have done nothing yet.\n\n"
        "- To forget the conversation and the workspace, unpushed work included, write "
        f"`@{handle} /reset` on a line of its own.\n"
        "- If it is a task, send it again with another word first, or with `/reset` in backticks."
    )


def commands(
    handle: str, table: Mapping[str, ThreadCommand[object]], unknown: str | None = None
) -> str:
    """Write the reply to `/help`, or to the `unknown` command."""
    rows = "\n".join(f"| `@{handle} /{word}` | {each.help} |" for word, each in table.items())
    lead = f"I do not know {code('/' + unknown[:80])}.\n\n" if unknown else ""
    return f"""{lead}| Write | Effect |
|---|---|
| `@{handle} <task>` | Starts a run, or steers the one under way |
| `@{handle}:AGENT <task>` | The same, with that agent first |
| `@{handle} --agent=A --model=M --effort=E <task>` | The same, with any of these for this request |
{rows}"""
