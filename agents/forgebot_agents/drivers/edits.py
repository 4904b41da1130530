"""Writes an agent's edit to a file as a diff, for the transcript.

Each diff is the file's path on one line, and then its hunks. Most agents name only the text that
they replace, so a hunk begins with a bare `@@`, without line numbers.
"""

import difflib
import itertools
from collections.abc import Iterable, Iterator

from forgebot_agents.drivers.fields import Fields

CONTEXT = 3
MOST_COMPARED = 2000
"""Comparing more lines could hold up the runner, so they are shown as all removed and all added."""


def of_call(tool: str, arguments: Fields) -> str:
    """Return the diff of a call to one of Claude Code's or pi's editing tools, or else ""."""
    path = arguments["file_path"].text or arguments["path"].text
    if tool.lower() == "write":
        return diff(path, [("", arguments["content"].text)])
    if tool.lower() not in ("edit", "multiedit"):
        return ""
    replacements = (
        (
            each["old_string"].text or each["oldText"].text,
            each["new_string"].text or each["newText"].text,
        )
        for each in (arguments, *arguments["edits"])
    )
    return diff(path, replacements)


def of_codex_item(item: Fields) -> Iterator[str]:
    """Yield a diff for each file of a `fileChange`. A new or deleted file comes as its content."""
    for change in item["changes"]:
        path, text, kind = change["path"].text, change["diff"].text, change["kind"]["type"].text
        if kind in ("add", "delete"):
            yield diff(path, [("", text) if kind == "add" else (text, "")])
        elif text:
            yield f"{_one_line(path)}\n{text}"


def of_acp_update(update: Fields) -> Iterator[str]:
    """Yield a diff for each such part of a tool call's content."""
    for part in update["content"]:
        if part["type"].text == "diff":
            yield diff(part["path"].text, [(part["oldText"].text, part["newText"].text)])


def of_opencode_write(arguments: Fields) -> str:
    """Return the diff of a call that writes a whole file, for which OpenCode sends none."""
    path = arguments["filePath"].text
    return diff(path, [("", arguments["content"].text)]) if path else ""


def diff(path: str, replacements: Iterable[tuple[str, str]]) -> str:
    """Return the diff of replacing each old text by its new one, or "" if that changes nothing."""
    lines = [line for old, new in replacements for line in _hunks(_lines(old), _lines(new))]
    return "\n".join([_one_line(path), *lines]) if lines else ""


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    # Some agents send the whole file twice, so what its ends share is left out first.
    start = max(_shared(old, new) - CONTEXT, 0)
    old, new = old[start:], new[start:]
    end = max(_shared(old[::-1], new[::-1]) - CONTEXT, 0)
    old, new = old[: len(old) - end], new[: len(new) - end]
    if max(len(old), len(new)) > MOST_COMPARED:
        yield from ("@@", *(f"-{line}" for line in old), *(f"+{line}" for line in new))
        return
    for line in itertools.islice(difflib.unified_diff(old, new, n=CONTEXT, lineterm=""), 2, None):
        yield "@@" if line.startswith("@@") else line


def _shared(first: list[str], second: list[str]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _one_line(path: str) -> str:
    return " ".join(path.splitlines())
