"""What the thread and the agent are told about a conflict."""

import shlex

from forgebot.features.conflicts.state import Finding, Watch
from forgebot.model.prompts import as_data
from forgebot.model.wording import code, paragraphs

WILL_RESOLVE = "I will try to resolve it, by merging the base into this branch."


def trouble(base: str, finding: Finding) -> str:
    """Say what keeps a pull request from being merged."""
    if finding.verdict == "no_base":
        return (
            f"The base of this pull request, {code(base)}, was deleted. Restore that branch, or "
            "give the pull request another base. Its commits are still on its own branch."
        )
    if finding.verdict == "rewritten":
        return (
            f"The history of {code(base)} was rewritten, and this pull request holds commits that "
            "are no longer there. Merging it would bring them back, so I have left it as it is."
        )
    if finding.verdict == "markers":
        return paragraphs(
            f"The conflict with {code(base)} is not resolved: its markers were committed.",
            _files(finding),
        )
    return paragraphs(f"This pull request conflicts with {code(base)}.", _files(finding))


def closed_with_base(base: str) -> str:
    return (
        f"This pull request is closed, and its base, {code(base)}, was deleted. To go on with it, "
        "restore that branch and reopen it, or open another from its branch."
    )


def how_to_ask(handle: str, finding: Finding) -> str:
    if finding.verdict == "rewritten":
        return f"To have its own commits moved, write `@{handle} rebase onto the new base`."
    return f"To have me resolve it, write `@{handle} resolve the conflict`."


def unattended(handle: str, finding: Finding) -> str:
    lead = "I have done all the rounds that I may without a message from a person."
    return f"{lead} {how_to_ask(handle, finding)}"


def gave_up(base: str, finding: Finding, rounds: int) -> str:
    tried = "1 round" if rounds == 1 else f"{rounds} rounds"
    return paragraphs(
        f"The conflict with {code(base)} is still there after {tried}. "
        "A person needs to look at this.",
        _files(finding),
    )


def over(base: str, earlier: Finding, now: Finding) -> str:
    """Word what a notice becomes once its trouble has ended."""
    was = {
        "no_base": "The base of this pull request had been deleted.",
        "rewritten": "The base of this pull request had been rewritten.",
    }.get(earlier.verdict) or paragraphs("There was a conflict.", _files(earlier))
    if now.verdict != "clean":
        return paragraphs("**Outdated.** See my later comment.", was)
    lead = f"**Resolved.** At {now.head_tip[:10]}, this merges cleanly into {code(base)}."
    return paragraphs(lead, was)


def request(watch: Watch, finding: Finding) -> str:
    """Write the message that asks the agent for a round."""
    how = (
        f"Run `git fetch origin` and `git merge {shlex.quote(f'origin/{watch.base}')}` on its "
        "branch, and resolve each conflict so that both sides' intent is kept."
        if finding.verdict == "conflict"
        else "Conflict markers were committed on its branch. Resolve them in a new commit."
    )
    return paragraphs(
        f"Your pull request {watch.url} has a conflict with its base, {code(watch.base)}. {how} "
        "Leave no conflict markers, run the tests that this touches, commit and push. Do not "
        "rebase or force-push, since people may have commits there. If the two sides cannot both "
        "be kept, push nothing and say what has to be decided.",
        f"The files:\n{as_data('files', _files(finding))}" if finding.files else "",
    )


def _files(finding: Finding) -> str:
    more = finding.file_count - len(finding.files)
    lines = [f"- {code(path)}" for path in finding.files]
    return "\n".join([*lines, f"- and {more:,} more"] if more > 0 else lines)
