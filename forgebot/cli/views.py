"""The API's answers, laid out for a terminal."""

import textwrap
import time

from rich.text import Text

from forgebot.cli.output import Json, lines, say, styled, table
from forgebot.reports import words

IDLE_SHOWN, IGNORED_SHOWN = 10, 5
_COLOURS = {
    "running": "cyan",
    "queued": "yellow",
    "waiting": "magenta",
    "done": "green",
    "failed": "red",
    "failure": "red",
}
_ORDER = ("running", "queued", "waiting", "idle")


def status(state: Json, ignored: list[Json]) -> None:
    """Print the output of `forgebot status`."""
    now, counts = time.time(), state["counts"]
    if state["paused"]:
        say(styled("Paused.", "bold yellow"), " No run starts until `forgebot resume`.")
    for problem in state["problems"]:
        say(styled(f"{problem['subject']}:", "bold red"), " ", problem["text"])
    if asked := state["open_questions"]:
        say(styled(f"Open questions: {asked:,}.", "bold magenta"), " See `forgebot inbox`.")
    say(styled(", ".join(f"{count:,} {name}" for name, count in counts.items()), "bold"))
    threads = sorted(state["threads"], key=lambda thread: _ORDER.index(thread["state"]))
    if threads:
        print()
        headings = ["thread", "state", "agent", "last", "changed", "detail"]
        table(headings, (_thread(thread, now) for thread in threads), prose=True)
    if (more := sum(counts.values()) - len(threads)) > 0:
        say(styled(f"--all lists {more:,} more.", "dim"))
    if deliveries := state.get("deliveries"):
        print()
        headings = ["delivery", "stage", "next to act", "for", "usually"]
        table(headings, (_delivery(delivery, now) for delivery in deliveries))
    print()
    agents = filter(words.worth_showing, state["agents"])
    table(["agent", "host", "state"], (_agent(agent, now) for agent in agents), prose=True)
    print()
    table(["host", "slots", "queued", "state"], map(_host, state["hosts"]))
    print()
    forges = (_forge(forge, now) for forge in state["forges"])
    table(["forge", "bot", "last webhook", "last poll", "state"], forges)
    _ignored(ignored, now)


def runs(found: list[Json]) -> None:
    """Print a table of runs."""
    if not found:
        say("No runs.")
        return
    now = time.time()
    rows = (
        [
            run["id"],
            _state(run["state"]),
            run["agent"] or "-",
            run["requester"],
            words.relative(run["opened_at"], now),
            words.took(run, now) or "-",
            words.cost(run) if run["agent"] else "-",
            run["ref"],
        ]
        for run in found
    )
    table(["run", "state", "agent", "asked by", "opened", "took", "cost", "thread"], rows)


def story(run: Json) -> None:
    """Print the output of `forgebot why`: one run's timeline, attempts and sessions."""
    now = time.time()
    if run["id"] is None:
        say("No run was started.")
        _ignored(run["ignored"], now)
        return
    detail = f": {run['detail']}" if run["detail"] else ""
    say(styled(f"Run {run['id']}", "bold"), " ", _state(run["state"]), detail)
    say(f"{run['ref']}: {run['title']}")
    say(f"Asked by {run['requester']} at {words.clock(run['opened_at'])}. {run['url'] or ''}")
    print()
    for entry in words.entries(run["timeline"]):
        label = styled(entry["label"], _COLOURS.get(entry["label"], "bold"))
        at = styled(words.clock(entry["at"], "%H:%M:%S "), "dim")
        say(at, label, f" {entry['lead']}".rstrip())
        if entry["body"]:
            # Indented, so that no text can pass for an entry of its own.
            print(textwrap.indent(lines(entry["body"]), " " * 11))
    if run["attempts"]:
        print()
        headings = ["attempt", "agent", "ending", "took", "tokens", "cost"]
        table(headings, (_attempt(attempt, now) for attempt in run["attempts"]))
    if hosts := run.get("hosts"):
        print()
        table(["host", "traffic"], ([each["host"], words.traffic(each)] for each in hosts))
    for session in run["sessions"]:
        print()
        say(f"{'Join' if session['live'] else 'Replay'} it with: {session['command']}")
    _ignored(run["ignored"], now)


def usage(spent: Json) -> None:
    """Print a table of tokens and cost."""
    rows = [*spent["rows"], {"name": "total", **spent["total"]}]
    table([spent["by"], "runs", "tokens in", "tokens out", "cost"], map(_spending, rows))
    total = spent["total"]
    if total["attempts_without_cost"] or total["attempts_without_tokens"]:
        gaps = "{attempts_without_tokens:,}; no cost: {attempts_without_cost:,}".format_map(total)
        say(styled(f"Attempts that reported no tokens: {gaps}.", "dim"))


def _state(name: str | None) -> Text:
    return styled(name or "-", _COLOURS.get(name or "", ""))


def _thread(thread: Json, now: float) -> list[str | Text]:
    return [
        thread["ref"],
        _state(thread["state"]),
        thread["agent"] or "-",
        _state(thread["last_result"]),
        words.relative(thread["updated_at"], now),
        thread["reason"] or thread["title"],
    ]


def _delivery(delivery: Json, now: float) -> list[str | Text]:
    took, usual = words.span(now - delivery["since"]), delivery["usual_seconds"]
    return [
        delivery["ref"],
        delivery["stage"].replace("_", " "),
        delivery["actor"],
        styled(f"{took}, may be stalled", "red") if delivery["stalled"] else took,
        words.UNKNOWN if usual is None else words.span(usual),
    ]


def _agent(agent: Json, now: float) -> list[str | Text]:
    state = styled(f"{agent['running']} running" if agent["running"] else "available")
    if until := agent["cooldown_until"]:
        state = styled(f"{agent['detail']}; tried again {words.relative(until, now)}", "yellow")
    return [agent["name"], agent["host"], state]


def _host(host: Json) -> list[str | Text]:
    state = styled("takes no runs", "red") if host["trouble"] or host["shortage"] else "ok"
    if host.get("lost") or host.get("draining"):
        state = styled("lost", "red") if host["lost"] else styled("drained", "yellow")
    return [host["name"], f"{host['used']} of {host['capacity']}", str(host["queued"]), state]


def _forge(forge: Json, now: float) -> list[str | Text]:
    return [
        forge["name"],
        f"@{forge['handle']}" if forge["handle"] else words.UNKNOWN,
        words.relative(forge["delivered_at"], now) if forge["webhooks"] else "off",
        words.relative(forge["polled_at"], now) if forge["polls"] else "off",
        styled("failing", "red") if forge["error"] else "ok",
    ]


def _attempt(attempt: Json, now: float) -> list[str]:
    who = [str(attempt["number"]), attempt["agent"], attempt["ending"] or "at work"]
    return [*who, words.took(attempt, now), words.tokens(attempt), words.cost(attempt)]


def _spending(row: Json) -> list[str]:
    floor = "≥ " if row["attempts_without_tokens"] else ""
    counted = (row["input_tokens"], row["output_tokens"])
    tokens = (words.UNKNOWN if count is None else f"{floor}{count:,}" for count in counted)
    return [row["name"], f"{row['runs']:,}", *tokens, words.cost(row)]


def _ignored(mentions: list[Json], now: float) -> None:
    if mentions:
        print()
        rows = (
            [m["ref"], m["author"], words.relative(m["at"], now), m["reason"]] for m in mentions
        )
        table(["ignored mention", "by", "when", "why"], rows, prose=True)


def inbox(found: list[Json]) -> None:
    """Print the open questions, and how to answer them."""
    for each in found:
        question(each)
        print()
    hint = "Answer with `forgebot answer ID CHOICE`, or close with `forgebot resolve ID`."
    say(styled(hint, "dim") if found else "No open questions.")


def question(shown: Json) -> None:
    """Print one question with its options, and its answer if it has ended."""
    say(styled(shown["id"], "magenta"), "  ", styled(shown["title"], "bold"))
    asked = words.relative(shown["asked_at"], time.time())
    origin = shown["ref"] or f"From a {shown['asker']}"
    say(styled(f"  {origin}, asked {asked}", "dim"))
    _indented(shown["detail"])
    for number, option in enumerate(shown["options"], 1):
        say(f"  {number}. {option}")
    if shown["state"] != "open":
        say(f"  {shown['state'].capitalize()} by {shown['ended_by']}")
        _indented("\n".join(filter(None, [shown["answer"], shown["remark"]])))


def _indented(text: str) -> None:
    """Print an asker's text behind a bar, so that it cannot pass for an option."""
    if text:
        print(textwrap.indent(lines(text), "  | ", lambda _: True))
