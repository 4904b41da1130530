"""Puts a run's pushes, leftovers, progress and cost into words.

Names and reasons come from the agent's side, so they are shown as code, which mentions nobody.
"""

import textwrap
from collections.abc import Collection, Iterator, Sequence

from forgebot.model.state import Run
from forgebot.model.wording import code, fenced
from forgebot.model.work import Activity, RefusedPush, Work
from forgebot_agents import wire

NAMES_SHOWN = 8
ITEMS_SHOWN = 20
_BOXES = {"completed": "☑️", "in_progress": "▶️", "cancelled": "✖️"}


def caveat(work: Work) -> str:
    """Say in a few words why a run that is done has not delivered everything, if that is so."""
    if work.is_surveyed and work.left:
        return "not everything is pushed"
    return "a push was refused" if work.refused else ""


def is_unchecked(run: Run) -> bool:
    """Tell whether someone has worked in the thread's workspace since git was last asked."""
    return _could_change(run) and not run.work.is_surveyed


def _could_change(run: Run) -> bool:
    return bool(run.attempts or run.held_by) and not run.options.isolated


def results(run: Run) -> Iterator[str]:
    """Yield a sentence for each thing that a run pushed, opened, was refused or left."""
    work = run.work
    sizes = {size.push: size for size in work.sizes}
    yield from (_pushed(push, sizes.get(push)) for push in work.pushes)
    for number, url in work.pulls.items():
        yield f"Pull request: [#{number}](<{url}>)." if url else f"Pull request: number {number}."
    yield from map(_refused, work.refused)
    if is_unchecked(run):
        why = f" ({code(work.trouble)})" if work.trouble else ""
        yield f"**The workspace could not be checked**{why}, so it may hold unpushed work."
    elif work.left:
        yield from (f"Left in the workspace: {each}." for each in leftovers(work.left))
    elif _could_change(run) and not (work.pushes or work.pulls or work.refused):
        yield "Nothing changed in the code."
    if work.is_surveyed:
        earlier = leftovers(work.left_earlier)
        yield from (f"Still in the workspace from an earlier run: {each}." for each in earlier)


def reminder(work: Work) -> str:
    """Write the prompt that asks an agent to finish or explain what it has left."""
    found = [f"{each}." for each in leftovers(work.left)] + list(map(_refused, work.refused))
    lead = "Before this run ends: git shows work that has not reached the forge."
    return "\n- ".join([lead, *found]) + (
        "\n\nIf it is part of the task, commit and push it now, and open a pull request if one is "
        "due. Delete scratch files that you made. If it should stay as it is, because you were "
        "asked not to push, wait for an answer or were refused, leave it and say why. Your answer "
        "has been passed on already, so reply with a sentence or two about this alone."
    )


def leftovers(left: Sequence[wire.Leftover]) -> Iterator[str]:
    """Yield a phrase for each kind of work that is not pushed."""
    for kind, lead in (("changed", "uncommitted changes to"), ("untracked", "untracked")):
        if files := [each for each in left if each.kind == kind]:
            names = [code(each.name) for each in files if each.name][:NAMES_SHOWN]
            more = sum(each.count for each in files) - len(names)
            shown = ", ".join(names) + (f" and {more:,} more" if more else "")
            yield f"{lead} {shown if names else _counted(more, 'file')}"
    branches = [each for each in left if each.kind == "commits"]
    for each in branches[:NAMES_SHOWN]:
        where = f"on {code(each.name)}" if each.name else "on a detached head"
        if each.name.endswith("/"):
            where = f"in the submodule {code(each.name[:-1])}"
        yield f"{_counted(each.count, 'unpushed commit')} {where}"
    if len(branches) > NAMES_SHOWN:
        yield "unpushed commits on more branches"
    if stashes := sum(each.count for each in left if each.kind == "stash"):
        yield _counted(stashes, "stashed change")
    yield from (f"an unfinished {code(each.name)}" for each in left if each.kind == "operation")


def _pushed(push: wire.Push, size: wire.PushSize | None) -> str:
    if not push.new:
        return f"Deleted the branch {code(push.branch)}."
    where = f"{code(push.branch)}, now at {push.new[:10]}"
    if size is None or not size.commits:
        return f"Pushed to {where}."
    pushed = f"Pushed {_counted(size.commits, 'commit')} to {where}"
    if not size.files:  # What a merge changes is not counted, so zero may be untrue.
        return f"{pushed}."
    return f"{pushed}: {_counted(size.files, 'file')} changed, +{size.added:,} -{size.removed:,}."


def _refused(push: RefusedPush) -> str:
    where = f" to {code(push.ref.removeprefix('refs/heads/'))}" if push.ref else ""
    return f"A push{where} was refused: {code(push.reason)}."


def folded_messages(work: Work) -> Iterator[str]:
    """Yield the agent's messages that are no comment of their own, each in a folded block."""
    for words in work.last_words:
        yield _folded("The agent's final message", words)
    if work.explanation:
        title = "What the agent said when it was asked to finish"
        yield _folded(title, work.explanation, is_open=bool(caveat(work)))


def _folded(title: str, text: str, *, is_open: bool = False) -> str:
    # In a code block the text cannot pass for the gateway's own, but the forge will not wrap it.
    wrapper = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
    lines = "\n".join(map(wrapper.fill, text.splitlines()))
    tag = "details open" if is_open else "details"
    return f"<{tag}><summary>{title}</summary>\n\n{fenced(lines)}\n\n</details>"


def activity(shown: Activity) -> str:
    """Write the agent's checklist, or else its latest step."""
    items = shown.checklist
    if not items:
        return f"Latest step: {code(shown.step)}" if shown.step else ""
    done = [state == "completed" for state, _ in items]
    # Of a long list, the part around the first open item.
    first = max(0, min([*done, False].index(False) - 3, len(items) - ITEMS_SHOWN))
    part = items[first : first + ITEMS_SHOWN]
    lines = [f"- {_BOXES.get(state, '⬜')} {code(text)}" for state, text in part]
    return "\n".join([f"The agent's checklist, {sum(done)} of {len(items)} done:", "", *lines])


def cost(attempts: Collection[wire.Usage]) -> str:
    """Total the attempts' tokens and money, as far as their agents report them."""
    tokens_in = sum(usage.input_tokens or 0 for usage in attempts)
    tokens_out = sum(usage.output_tokens or 0 for usage in attempts)
    tokens = f"{tokens_in:,} tokens in, {tokens_out:,} out" if tokens_in or tokens_out else ""
    prices = [usage.cost_usd for usage in attempts if usage.cost_usd is not None]
    if not prices:
        return tokens and f"{tokens} · cost not reported"
    money = dollars(sum(prices))
    money += " (estimate)" if any(usage.estimated_usd for usage in attempts) else ""
    money = money if len(prices) == len(attempts) else f"at least {money}"
    return " · ".join(filter(None, [tokens, money]))


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
