"""Writes the standing advice for a conversation: ours, the operator's and the repository's."""

from collections.abc import Callable, Mapping

from forgebot.config.repo_file import DECISIONS, FILE
from forgebot.context.compose import Marks, cut, digest
from forgebot.context.gather import Instructions
from forgebot.intake.cleaning import visible
from forgebot.model.run_options import Access

LONGEST_INSTRUCTIONS = 20_000
MISTAKES_SHOWN = 10

_EDITING = """\
How to work:
- If you are only asked a question, answer it and change nothing.
- Follow the project's conventions, and its pull request template if you open one.
- Run the project's own checks on what you change, and say if you could not.
- Commit and push before you end. Work that is not pushed reaches nobody."""
_READING = "Judge by the project's own conventions."


def compose(
    access: Access,
    configured: str,
    found: Instructions,
    seen: Mapping[str, str],
    mask: Callable[[str], str],
) -> tuple[str, Marks]:
    """Return the advice that the conversation lacks or that has changed, and its marks."""
    texts = {"guidance": _EDITING if access == "edit" else _READING}
    sources = {"operator": ("The operator's instructions", configured)}
    if not (found.unread or (found.mistakes and not found.path)):
        sources["repository"] = (
            f"The repository's instructions, from {found.path or FILE}",
            found.text,
        )
    if not found.unread:
        sources["team"] = (f"The team's standing decisions, from {DECISIONS}", found.decisions)
    for name, (title, text) in sources.items():
        if text := mask(visible(text)).strip():
            texts[name] = f"{title}:\n\n{cut(text, LONGEST_INSTRUCTIONS)}"
        elif name in seen:
            texts[name] = f"The {name}'s earlier instructions no longer apply."
    marks = {name: digest(text) for name, text in texts.items()}
    parts = [text for name, text in texts.items() if seen.get(name) != marks[name]]
    parts += [f"Could not read {what}: {reason}." for what, reason in found.unread.items()]
    return "\n\n".join(parts), marks


def complaint(found: Instructions) -> str:
    """Write the comment that tells a thread what is wrong with the repository's file."""
    lines = (" ".join(each.split())[:300] for each in found.mistakes[:MISTAKES_SHOWN])
    listed = "\n".join(f"    {line}" for line in lines)
    if all(each.startswith(DECISIONS) for each in found.mistakes):
        return f"The team's decisions cannot be read. The run goes on without them.\n\n{listed}"
    effect = "" if found.path else ", without instructions from the repository"
    return f"`{FILE}` on the default branch has a mistake. The run goes on{effect}.\n\n{listed}"
